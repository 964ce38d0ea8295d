//! `agent-steps.toml`, parsed into checked types. Every name in a [`Config`] refers to something that exists.

mod check;
mod checked;
mod file;
mod model;
mod problem;
mod source;
pub mod toml_file;

pub use checked::{
    Agent, Alerts, Command, Config, DEMO_KNOWLEDGE, DemoTool, Endpoint, Entry, Judge, Limits, Program, Protocol,
    Provider, Remote, Runner, SCOPES, Takes, Target, Tool, ToolKind, Trigger, WRITABLE_BY_DEFAULT,
};
pub use model::Model;
pub use problem::UnknownName;
pub use source::{FILE_NAME, Source};
