//! What every kind of tool can do.

use futures::{FutureExt, future::BoxFuture};
use serde_json::Value;
use trace::message::ToolSpec;

use super::connections::Connections;
use crate::{
    config::{Tool, ToolKind},
    journal::Outcome,
};

/// Each kind has errors of its own. Their text is what the model is told.
pub type Failure = Box<dyn std::error::Error + Send + Sync>;

/// Said of a call that may have had its effect although no result came.
pub const OUTCOME_UNKNOWN: &str =
    "Its outcome is unknown: it may have done its work, so check before calling it again.";

#[derive(Debug, thiserror::Error)]
#[error("This tool's table has a command where it needs a URL, or the other way round.")]
pub struct WrongTarget;

#[derive(Clone, Copy)]
pub struct Configured<'a> {
    /// The name of its table.
    pub name: &'a str,
    pub tool: &'a Tool,
    pub connections: &'a Connections,
}

pub trait Backend: Sync {
    fn kind(&self) -> ToolKind;

    /// The tools that one table stands for. Only a server has more than the one.
    fn list<'a>(&'a self, table: Configured<'a>) -> BoxFuture<'a, Result<Vec<ToolSpec>, Failure>> {
        std::future::ready(Ok(vec![own_spec(table)])).boxed()
    }

    /// `name` is one that `list` gave. Dropping the future must stop the work.
    fn call<'a>(
        &'a self,
        table: Configured<'a>,
        name: &'a str,
        input: &'a Value,
    ) -> BoxFuture<'a, Result<Outcome, Failure>>;
}

pub fn own_spec(Configured { name, tool, .. }: Configured<'_>) -> ToolSpec {
    ToolSpec { name: name.into(), description: tool.description.clone(), parameters: tool.parameters.clone() }
}
