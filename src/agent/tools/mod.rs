//! The tools that an agent is offered, and running them.

mod backend;
mod built_in;
mod command;
mod connections;
mod http;
mod knowledge;
mod mcp;
mod offer;
mod output;
mod toolbox;

use backend::Backend;
pub use connections::Connections;
pub use offer::Offer;
pub use output::result_message;
pub use toolbox::Toolbox;

use crate::config::ToolKind;

/// To add a kind of tool, write a file with its [`Backend`] and list it here.
static BACKENDS: &[&dyn Backend] = &[&command::Program, &http::Endpoint, &mcp::OVER_STDIO, &mcp::OVER_HTTP];

/// What the configuration needs to know of them.
pub fn kinds() -> Vec<ToolKind> {
    BACKENDS.iter().map(|backend| backend.kind()).collect()
}
pub use output::image_type;
