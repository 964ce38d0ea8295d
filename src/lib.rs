//! The pages of agent-steps, as a WebAssembly library. `main.rs` is the server, and the two share only `calls`.
#![cfg(feature = "csr")]
#![recursion_limit = "256"]

mod calls;
mod ui;

#[wasm_bindgen::prelude::wasm_bindgen]
pub fn start() {
    leptos::mount::mount_to_body(ui::App);
}
