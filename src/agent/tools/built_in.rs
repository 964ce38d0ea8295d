//! The tools that an agent's `knowledge`, `reasoning` and `state` settings turn on.

use serde::Deserialize;
use serde_json::{Value, json};
use trace::message::ToolSpec;

use crate::journal::{Outcome, State};

fn spec(name: &str, description: &str, properties: Value, required: &[&str]) -> ToolSpec {
    let parameters = json!({"type": "object", "properties": properties, "required": required});
    ToolSpec { name: name.into(), description: description.into(), parameters }
}

pub fn search_knowledge_spec() -> ToolSpec {
    let description = "Search the knowledge base. Returns the best passages with their sources.";
    spec("search_knowledge", description, json!({"query": {"type": "string"}}), &["query"])
}

pub fn set_state_spec(scopes: &[String]) -> ToolSpec {
    let properties = json!({
        "scope": {"type": "string", "enum": scopes},
        "key": {"type": "string"},
        "value": {"description": "Any JSON value. Null removes the key."},
    });
    spec("set_state", "Remember a value for later turns.", properties, &["scope", "key", "value"])
}

pub fn reasoning_specs() -> [ToolSpec; 2] {
    let text = json!({"type": "string"});
    let confidence = json!({"type": "number", "minimum": 0, "maximum": 1});
    let next = json!({"type": "string", "description": "continue, validate, correct or final_answer"});
    let think =
        json!({"title": text, "reasoning": text, "action": text, "next_action": next, "confidence": confidence});
    let analyze =
        json!({"title": text, "result": text, "reasoning": text, "next_action": next, "confidence": confidence});
    [
        spec("think", "Think one step through before you act.", think, &["title"]),
        spec("analyze", "Judge a result, and choose what to do next.", analyze, &["title"]),
    ]
}

/// The step is its own result: writing it down is the point.
pub fn reason(arguments: &Value) -> Outcome {
    Outcome::of(arguments.clone())
}

pub fn set_state(arguments: &Value) -> serde_json::Result<Outcome> {
    let [scope, key] = ["scope", "key"].map(|name| arguments[name].as_str().unwrap_or_default());
    let state = State::deserialize(&json!({scope: {key: arguments["value"]}}))?;
    Ok(Outcome { state, ..Outcome::of(format!("Saved {scope}.{key}.")) })
}
