//! agent-steps shows what an AI agent does while it does it. This library serves the binary and the browser
//! bundle, and is not a public interface. `docs/architecture.md` is the map.
#![recursion_limit = "256"]

mod calls;
#[allow(dead_code, unused_imports, reason = "the server and the browser each use a part of it")]
mod trace;
#[cfg(feature = "csr")]
mod ui;

#[cfg(feature = "ssr")]
mod agent;
#[cfg(feature = "ssr")]
mod api;
#[cfg(feature = "ssr")]
mod cli;
#[cfg(feature = "ssr")]
mod config;
#[cfg(feature = "ssr")]
mod live;
#[cfg(feature = "ssr")]
mod sources;
#[cfg(feature = "ssr")]
mod store;

#[cfg(feature = "ssr")]
pub use cli::main;

#[cfg(feature = "csr")]
#[wasm_bindgen::prelude::wasm_bindgen]
pub fn start() {
    leptos::mount::mount_to_body(ui::App);
}
