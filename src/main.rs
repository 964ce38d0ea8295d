//! agent-steps shows what an AI agent does while it does it. `docs/architecture.md` is the map.
#![recursion_limit = "256"]

mod agent;
mod alerts;
mod api;
mod archive;
mod calls;
mod cli;
mod config;
mod debug;
mod evals;
mod http;
mod journal;
mod live;
mod memory;
mod models;
mod pause;
mod playback;
mod proxy;
mod refusal;
mod store;

/// Taking in spans is mostly small allocations, which the system allocator is slow at.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// How long freed memory is kept for use again. A second, which is the default, makes the peak of ingest a tenth higher.
const PURGE_DELAY_MS: std::ffi::c_long = 30;

fn main() -> std::process::ExitCode {
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, PURGE_DELAY_MS);
    cli::main()
}
