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

fn main() -> std::process::ExitCode {
    cli::main()
}
