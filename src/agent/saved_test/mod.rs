//! A turn kept as a TOML file, and running that file against today's configuration.

mod judge;
mod save;
mod toml_json;

use std::{path::Path, sync::Arc};

pub use judge::Verdict;
use serde::{Deserialize, Serialize};
use toml_json::Json;
use trace::{Status, chat};

use super::{
    Agents, Refusal,
    journal::{BEFORE, Context, Fired, Journal, Request, TestMode, ToolRecord},
    new_id,
    state::State,
    tools::Outcome,
};
use crate::config::{Problem, Protocol, Runner};

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SavedTest {
    agent: String,
    message: String,
    user_id: Option<String>,
    trigger: Option<Trigger>,
    expect: Expect,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    recorded: Vec<Recorded>,
    state: Option<Json>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    history: Vec<Json>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Trigger {
    name: String,
    event: String,
    payload: Json,
}

/// Whatever is left out is not checked, except that the status is `ok` by default.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Expect {
    status: Option<Status>,
    answer_contains: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    answer_lacks: Vec<String>,
    max_iterations: Option<u64>,
    max_cost_usd: Option<f64>,
    tools_in_order: Option<bool>,
    tools: Option<Vec<ExpectedCall>>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct ExpectedCall {
    name: String,
    /// Only the arguments listed are compared.
    arguments: Option<Json>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Recorded {
    tool: String,
    error: Option<String>,
    direct_message: Option<String>,
    arguments: Option<Json>,
    edited_arguments: Option<Json>,
    result: Option<Json>,
    state: Option<Json>,
}

fn state_in(json: &Option<Json>) -> Result<State, Refusal> {
    let state = json.as_ref().map(|json| State::deserialize(&json.0)).transpose();
    Ok(state.map_err(|error| Refusal::Invalid(format!("`state` is not valid: {error}")))?.unwrap_or_default())
}

impl SavedTest {
    pub fn parse(text: &str, path: &Path) -> Result<Self, Problem> {
        let text = text.trim_start_matches('\u{feff}');
        toml::from_str(text).map_err(|error| Problem::in_toml(error, text, path))
    }

    fn recording(&self) -> Result<Vec<ToolRecord>, Refusal> {
        let record = |call: &Recorded| {
            let json = |field: &Option<Json>| field.as_ref().map(|json| json.0.clone());
            let outcome = Outcome {
                error: call.error.clone(),
                state: state_in(&call.state)?,
                message: call.direct_message.clone(),
                edited_arguments: json(&call.edited_arguments),
                ..Outcome::of(json(&call.result))
            };
            Ok(ToolRecord { name: call.tool.clone(), arguments: json(&call.arguments).unwrap_or_default(), outcome })
        };
        self.recorded.iter().map(record).collect()
    }

    /// Tools answer from the recording unless `real_tools`. A remote agent's tools are its own either way.
    pub async fn run(&self, agents: &Arc<Agents>, real_tools: bool) -> Result<Verdict, Refusal> {
        let config = agents.config();
        let entry = config.entry(Some(&self.agent)).map_err(Refusal::NotFound)?;
        let mode = if real_tools { TestMode::RealTools } else { TestMode::Recorded(self.recording()?) };
        let request = Request {
            user_id: self.user_id.clone(),
            test: Some(mode),
            ..Request::new(entry, new_id(), self.message.clone())
        };
        let run = async |request: Request, context: Option<Context>| {
            let mut journal = Journal::default();
            let entries = context.iter().map(|context| journal.put(&agents.live, BEFORE, context)).collect();
            let turn_id = agents.start(request, journal, entries).await?;
            agents.wait(&turn_id, |status| status != Status::Running).await.map(|()| turn_id)
        };

        let history: Vec<_> = self.history.iter().map(|message| message.0.clone()).collect();
        // Agno keeps a session's history itself, so the only way to give it one is to say it all again.
        if matches!(&entry.runner, Runner::Remote(remote) if remote.protocol == Protocol::Agno) {
            for earlier in history.iter().filter(|message| message["role"] == "user") {
                run(Request { text: chat::text(earlier), ..request.clone() }, None).await?;
            }
        }
        let context = Context { history, state: state_in(&self.state)?, isolated: true, ..Context::default() };
        let fired =
            |it: &Trigger| Fired { name: it.name.clone(), event: it.event.clone(), payload: it.payload.0.clone() };
        let turn_id = run(Request { trigger: self.trigger.as_ref().map(fired), ..request }, Some(context)).await?;
        let (turn, spans) = agents.live.whole(&turn_id, false).await?.ok_or_else(|| Refusal::no_turn(&turn_id))?;
        Ok(judge::judge(&self.expect, &turn, &spans))
    }
}
