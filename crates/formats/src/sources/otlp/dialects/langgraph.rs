//! The structure of a LangGraph graph, whichever SDK recorded it: the user's nodes, the agents within them and their
//! changes of state show, and LangChain's plumbing is folded.

use std::collections::HashSet;

use serde_json::Value;
use trace::{Kind, Object, Span, SpanUpdate, Status};

use super::{
    super::{messages, usage, wrappers},
    Raw,
};
use crate::json::Loose;

const READY_MADE_AGENT: &str = "langchain_create_agent";
/// From about this many messages on, a model call has more attributes than OpenTelemetry keeps by default.
const LONG_HISTORY: usize = 20;

/// Runs after the dialects, while the input and output are whole. Returns a card for the state that a node changed.
pub fn arrange(raw: &Raw, update: &mut SpanUpdate) -> Option<SpanUpdate> {
    let metadata = &raw.metadata;
    let node = metadata["langgraph_node"].as_str();
    let is_graphs =
        node.is_some() || metadata["ls_integration"] == "langgraph" || metadata["ls_integration"] == READY_MADE_AGENT;
    if is_graphs && node.is_none() {
        let state = update.output.as_ref().filter(|output| output.is_object());
        let has_no_answer =
            state.is_some_and(|it| wrappers::answer(it, update.input.as_ref().unwrap_or(&Value::Null)).is_none());
        update.exit_reason = has_no_answer.then(|| Span::NO_ANSWER.into());
    }
    if !is_graphs || !raw.has_parent() || !matches!(update.kind, Some(Kind::Other | Kind::Agent)) {
        return None;
    }
    let name = update.name.clone().unwrap_or_default();
    // What a node calls inherits its metadata, and gains its namespace.
    let is_inside_node =
        !metadata["checkpoint_ns"].is_null() && metadata["checkpoint_ns"] == metadata["langgraph_checkpoint_ns"];
    let is_node = node == Some(&name) && !is_inside_node;
    let is_graph = !is_node && (node.is_none() || name == "LangGraph" || metadata["lc_agent_name"] == name);

    update.kind = Some(if is_graph { Kind::Agent } else { Kind::Other });
    update.folded = Some(!is_graph && (!is_node || is_ready_made(&name, metadata, update.input.as_ref())));
    update.agent = metadata["lc_agent_name"].text();
    if is_graph {
        let agent = node.filter(|_| name == "LangGraph").map_or(name, Into::into);
        update.name = Some(agent.clone());
        update.agent = Some(agent);
    }
    if !is_node {
        return None;
    }
    let output = update.output.clone()?;
    // OpenInference drops the key where a node changes one text.
    if output.is_string() && raw.has_prefix("openinference.") {
        return Some(SpanUpdate { output: Some(output), ..state_card(update) });
    }
    let mut after = changes(&output);
    take_lost_usage(update, &after);
    // Messages have their own cards.
    let state = update.input.as_ref().unwrap_or(&Value::Null);
    after.retain(|key, value| key != "messages" && state[key] != *value);
    let before: Object = after.keys().filter_map(|key| Some((key.clone(), state.get(key)?.clone()))).collect();
    (!after.is_empty()).then(|| SpanUpdate {
        input: Some(before.into()),
        output: Some(after.into()),
        ..state_card(update)
    })
}

/// These nodes only hold a model call or its tool calls, which read better as iterations.
fn is_ready_made(name: &str, metadata: &Value, state: Option<&Value>) -> bool {
    match name {
        "tools" | "__start__" => true,
        "model" | "model_request" => metadata["ls_integration"] != "langgraph",
        "agent" => state.is_some_and(|state| state.get("remaining_steps").is_some()),
        _ => false,
    }
}

/// A node returns the keys that it changes, or commands that hold them.
fn changes(output: &Value) -> Object {
    let is_command = |value: &Value| value.get("update").is_some() && value.get("goto").is_some();
    match output {
        Value::Array(commands) => commands.iter().filter(|it| is_command(it)).flat_map(changes).collect(),
        command if is_command(command) => changes(&command["update"]),
        _ => output.as_object().cloned().unwrap_or_default(),
    }
}

/// The reply's own counts stand in for those that its model call may have lost. If it has them, they alone count.
fn take_lost_usage(node: &mut SpanUpdate, changes: &Object) {
    let history = node.input.as_ref().map_or(&[][..], |state| state["messages"].items());
    let Some(returned) = changes.get("messages").filter(|_| history.len() >= LONG_HISTORY) else { return };
    let known: HashSet<&str> = history.iter().filter_map(|it| messages::unwrapped(it)["id"].as_str()).collect();
    let is_new = |message: &&Value| message["id"].as_str().is_some_and(|id| !known.contains(id));
    let added: Vec<&Value> = returned.items().iter().map(messages::unwrapped).filter(is_new).collect();
    if let [reply] = added[..] {
        node.model = reply["response_metadata"].field(&["model_name", "model"]).text();
        node.usage = usage::read(&reply["usage_metadata"], node.model.as_deref());
    }
}

fn state_card(node: &SpanUpdate) -> SpanUpdate {
    let id = blake3::hash(format!("state of {}", node.id).as_bytes()).to_hex();
    SpanUpdate {
        parent_id: Some(node.id.clone()),
        kind: Some(Kind::State),
        name: Some("graph".into()),
        status: Some(Status::Ok),
        started_at: node.ended_at,
        ended_at: node.ended_at,
        inferred: Some(true),
        ..SpanUpdate::new(&node.turn_id, &id[..16])
    }
}
