//! The tools that an agent is offered, and running them.

mod built_in;
mod command;
mod http;
mod knowledge;
mod mcp;
mod outcome;

use std::{path::PathBuf, sync::Arc, time::Duration};

pub use http::request_to;
pub use mcp::McpClients;
pub use outcome::Outcome;
use serde_json::{Value, json};
use trace::{Kind, format, shorten};

use super::{Agents, demo, state::State};
use crate::config::{Agent, Backend, Config, Runner, Tool, did_you_mean};

enum Action {
    Configured(Arc<Tool>),
    Mcp(Arc<Tool>, mcp::Client),
    Knowledge(PathBuf),
    Reason,
    SetState,
}

pub struct Offer {
    pub name: String,
    description: String,
    pub parameters: Value,
    pub needs_approval: bool,
    action: Action,
}

pub struct Toolbox(Vec<Offer>);

impl Toolbox {
    /// Tools come from today's configuration, by name. Also returns each MCP server that failed, and why.
    pub async fn open(agents: &Agents, config: &Config, agent: &Agent) -> (Self, Vec<(String, String)>) {
        let (mut offers, mut problems) = (Vec::new(), Vec::new());
        for (name, tool) in agent.tools.iter().filter_map(|name| config.tools.get_key_value(name)) {
            let offer = |name: &str, description: &str, parameters: Value, action| Offer {
                name: name.into(),
                description: description.into(),
                parameters,
                needs_approval: tool.approve,
                action,
            };
            if !matches!(tool.backend, Backend::McpCommand(_) | Backend::McpHttp(_)) {
                offers.push(offer(name, &tool.description, tool.parameters.clone(), Action::Configured(tool.clone())));
                continue;
            }
            match within(tool.timeout.max(mcp::START_TIME), agents.mcp.tools(agents, config, &tool.backend)).await {
                Ok((client, listed)) => offers.extend(listed.iter().map(|it| {
                    let parameters = Value::Object(it.input_schema.as_ref().clone());
                    offer(
                        &it.name,
                        it.description.as_deref().unwrap_or_default(),
                        parameters,
                        Action::Mcp(tool.clone(), client.clone()),
                    )
                })),
                Err(cause) => {
                    problems.push((name.clone(), format!("The MCP server's tools are not available. {cause}")))
                }
            }
        }
        let today = config.entry(Some(&agent.name)).ok().map(|entry| &entry.runner);
        let knowledge = if let Some(Runner::Agent(today)) = today { today.knowledge.clone() } else { None };
        offers.extend(built_in::offers(agent, knowledge));
        // Models refuse two tools of one name.
        let mut names = std::collections::HashSet::new();
        for offer in offers.extract_if(.., |offer| !names.insert(offer.name.clone())) {
            tracing::warn!("{:?} has two tools named {:?}, and is offered only the first", agent.name, offer.name);
        }
        (Self(offers), problems)
    }

    pub fn definitions(&self) -> Vec<Value> {
        let function =
            |it: &Offer| json!({"name": it.name, "description": it.description, "parameters": it.parameters});
        self.0.iter().map(|offer| json!({"type": "function", "function": function(offer)})).collect()
    }

    pub fn find(&self, name: &str) -> Result<&Offer, String> {
        let names = self.0.iter().map(|offer| offer.name.as_str());
        let unknown = || format!("There is no tool named `{}`{}", shorten(name, 80), did_you_mean(name, names));
        self.0.iter().find(|offer| offer.name == name).ok_or_else(unknown)
    }
}

/// A schema that cannot be compiled, as an MCP server may send, checks nothing.
pub fn check_arguments(schema: &Value, arguments: &Value, is_excused: fn(&Value) -> bool) -> Result<(), String> {
    let Ok(validator) = jsonschema::validator_for(schema) else { return Ok(()) };
    let describe = |error: jsonschema::ValidationError| match error.instance_path().as_str().trim_start_matches('/') {
        "" => shorten(&error.to_string(), 200),
        path => format!("`{path}`: {}", shorten(&error.to_string(), 200)),
    };
    let errors = validator.iter_errors(arguments).filter(|error| !is_excused(error.instance()));
    let problems: Vec<String> = errors.take(5).map(describe).collect();
    if problems.is_empty() {
        Ok(())
    } else {
        Err(format!("The arguments do not fit the tool's schema: {}.", problems.join("; ")))
    }
}

/// Dropping the work is what stops it.
async fn within<T>(limit: Duration, work: impl Future<Output = Result<T, String>>) -> Result<T, String> {
    let too_slow =
        |_| format!("It timed out after {} (`timeout_seconds`).", format::duration(Some(limit.as_secs_f64() * 1e3)));
    tokio::time::timeout(limit, work).await.map_err(too_slow)?
}

impl Offer {
    pub fn kind(&self) -> Kind {
        match self.action {
            Action::Knowledge(_) => Kind::Knowledge,
            Action::Reason => Kind::Reasoning,
            _ => Kind::Tool,
        }
    }

    /// Whether it reads or changes anything outside the turn.
    pub fn is_real(&self) -> bool {
        !matches!(self.action, Action::Reason | Action::SetState)
    }

    pub fn check(&self, arguments: &Value) -> Result<(), String> {
        check_arguments(&self.parameters, arguments, |_| false)
    }

    pub async fn run(&self, agents: &Agents, arguments: &Value, state: &State) -> Outcome {
        let outcome = match &self.action {
            Action::Reason => Ok(built_in::reason(arguments)),
            Action::SetState => built_in::set_state(arguments),
            Action::Knowledge(folder) => {
                knowledge::search(folder.clone(), arguments["query"].as_str().unwrap_or_default()).await
            }
            Action::Mcp(tool, client) => {
                let call = async {
                    let client = match client.is_transport_closed() {
                        true => agents.mcp.tools(agents, &agents.config(), &tool.backend).await?.0,
                        false => client.clone(),
                    };
                    mcp::call(&client, &self.name, arguments).await
                };
                within(tool.timeout, call).await
            }
            Action::Configured(tool) => {
                let input = if tool.state {
                    json!({"arguments": arguments, "state": state.to_json()})
                } else {
                    arguments.clone()
                };
                let work = async {
                    match &tool.backend {
                        Backend::Command(command) => command::run(command, &input).await,
                        Backend::Http(endpoint) => http::call(&agents.http()?, endpoint, &input).await,
                        Backend::Demo(tool) => demo::run_tool(*tool, arguments, state).await,
                        Backend::McpCommand(_) | Backend::McpHttp(_) => {
                            Err("An MCP server is not itself a tool.".into())
                        }
                    }
                };
                within(tool.timeout, work).await
            }
        };
        outcome.unwrap_or_else(Outcome::failed)
    }
}
