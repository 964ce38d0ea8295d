//! `agent-steps.toml`, parsed into checked types. Every name in a [`Config`] refers to something that exists.

mod check;
mod checked;
mod file;
mod model;
mod problem;
mod source;
pub mod toml_file;

pub use checked::{
    Agent, Command, Config, DEMO_KNOWLEDGE, DemoTool, Endpoint, Entry, Limits, Program, Protocol, Provider, Remote,
    Runner, Takes, Target, Tool, ToolKind, Trigger,
};
pub use model::Model;
pub use problem::UnknownName;
pub use source::{FILE_NAME, Source};
