//! One tool that a model is offered.

use std::{path::PathBuf, sync::Arc, time::Duration};

use serde_json::{Value, json};
use trace::{Kind, format, message::ToolSpec};

use super::{
    backend::{Backend, Configured, Failure, OUTCOME_UNKNOWN},
    built_in,
    connections::Connections,
    knowledge,
};
use crate::{
    agent::demo,
    config::{DemoTool, Target, Tool},
    journal::{Outcome, State},
};

pub(super) enum Action {
    Configured {
        table_name: String,
        tool: Arc<Tool>,
        backend: &'static dyn Backend,
        /// What the backend calls it, which a model may not accept as a name.
        listed_name: String,
    },
    Demo(Arc<Tool>, DemoTool),
    /// The loop runs it, since its steps are steps of the turn.
    Agent(Arc<Tool>),
    Knowledge(PathBuf),
    Reason,
    SetState,
    /// A trace's tool, of which only the name is known.
    Absent,
}

pub struct Offer {
    pub spec: ToolSpec,
    pub(super) action: Action,
}

#[derive(Debug, thiserror::Error)]
#[error("It timed out after {} (`timeout_seconds`).", format::duration(Some(.0.as_secs_f64() * 1e3)))]
pub(super) struct TimedOut(pub Duration);

impl Offer {
    /// To follow the refusal of these arguments, where the agent's author can lift it.
    pub fn advice_on(&self, arguments: &serde_json::Value) -> &'static str {
        let scopes = self.spec.parameters["properties"]["scope"]["enum"].as_array();
        let is_closed_scope =
            matches!(self.action, Action::SetState) && scopes.is_some_and(|open| !open.contains(&arguments["scope"]));
        if is_closed_scope { " (the agent's `writable_scopes` says which scopes it may write)" } else { "" }
    }

    pub fn kind(&self) -> Kind {
        match self.action {
            Action::Knowledge(_) => Kind::Knowledge,
            Action::Reason => Kind::Reasoning,
            _ => Kind::Tool,
        }
    }

    fn table(&self) -> Option<&Tool> {
        match &self.action {
            Action::Configured { tool, .. } | Action::Demo(tool, _) | Action::Agent(tool) => Some(tool),
            _ => None,
        }
    }

    /// The name of the agent that it gives a task to, if it is one.
    pub fn agent(&self) -> Option<&str> {
        if let Target::Agent(name) = &self.table()?.target { Some(name) } else { None }
    }

    pub fn needs_approval(&self) -> bool {
        self.table().is_some_and(|tool| tool.approve)
    }

    pub fn reads_state(&self) -> bool {
        self.table().is_some_and(|tool| tool.state)
    }

    /// Whether it reads or changes anything outside the turn.
    pub fn is_real(&self) -> bool {
        !matches!(self.action, Action::Reason | Action::SetState | Action::Agent(_))
    }

    /// Whether a wrong argument could do harm.
    pub fn has_effects(&self) -> bool {
        self.table().is_some()
    }

    /// Whether it is a command, an endpoint or a server's tool.
    pub fn leaves_the_server(&self) -> bool {
        matches!(self.action, Action::Configured { .. })
    }

    pub async fn run(&self, connections: &Connections, arguments: &Value, state: &State) -> Outcome {
        let work = async {
            match &self.action {
                Action::Absent | Action::Agent(_) => Ok(Outcome::failed("This tool is not here to be run.")),
                Action::Reason => Ok(built_in::reason(arguments)),
                Action::SetState => built_in::set_state(arguments).map_err(Failure::from),
                Action::Knowledge(folder) => {
                    knowledge::search(folder, arguments["query"].as_str().unwrap_or_default()).await
                }
                Action::Demo(_, tool) => demo::run_tool(*tool, arguments, state).await.map_err(Failure::from),
                Action::Configured { table_name, tool, backend, listed_name } => {
                    let input = if tool.state {
                        json!({"arguments": arguments, "state": state.to_json()})
                    } else {
                        arguments.clone()
                    };
                    backend.call(Configured { name: table_name, tool, connections }, listed_name, &input).await
                }
            }
        };
        let limit = self.table().map_or(Duration::MAX, |tool| tool.timeout);
        match tokio::time::timeout(limit, work).await {
            Ok(outcome) => outcome.unwrap_or_else(Outcome::failed),
            Err(_) => Outcome::failed(format!("{} {OUTCOME_UNKNOWN}", TimedOut(limit))),
        }
    }
}
