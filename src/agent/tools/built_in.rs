//! The tools that an agent's `knowledge`, `reasoning` and `state` settings turn on.

use std::path::PathBuf;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Action, Offer, Outcome};
use crate::{agent::state::State, config::Agent};

fn offer(name: &str, description: &str, properties: Value, required: &[&str], action: Action) -> Offer {
    let parameters = json!({"type": "object", "properties": properties, "required": required});
    Offer { name: name.into(), description: description.into(), parameters, needs_approval: false, action }
}

pub(super) fn offers(agent: &Agent, knowledge: Option<PathBuf>) -> Vec<Offer> {
    let (text, mut offers) = (json!({"type": "string"}), Vec::new());
    if let Some(folder) = knowledge {
        let description = "Search the knowledge base. Returns the best passages with their sources.";
        offers.push(offer(
            "search_knowledge",
            description,
            json!({"query": text}),
            &["query"],
            Action::Knowledge(folder),
        ));
    }
    if agent.state {
        let scope = json!({"type": "string", "enum": ["bot", "user", "conversation"]});
        let properties =
            json!({"scope": scope, "key": text, "value": {"description": "Any JSON value. Null removes the key."}});
        offers.push(offer(
            "set_state",
            "Remember a value for later turns.",
            properties,
            &["scope", "key", "value"],
            Action::SetState,
        ));
    }
    if agent.reasoning {
        let confidence = json!({"type": "number", "minimum": 0, "maximum": 1});
        let next_action = json!({"type": "string", "description": "continue, validate, correct or final_answer"});
        let think = json!({"title": text, "reasoning": text, "action": text, "next_action": next_action, "confidence": confidence});
        let analyze = json!({"title": text, "result": text, "reasoning": text, "next_action": next_action, "confidence": confidence});
        offers.push(offer("think", "Think one step through before you act.", think, &["title"], Action::Reason));
        offers.push(offer(
            "analyze",
            "Judge a result, and choose what to do next.",
            analyze,
            &["title"],
            Action::Reason,
        ));
    }
    offers
}

/// The step is its own result: writing it down is the point.
pub(super) fn reason(arguments: &Value) -> Outcome {
    Outcome::of(arguments.clone())
}

pub(super) fn set_state(arguments: &Value) -> Result<Outcome, String> {
    let [scope, key] = ["scope", "key"].map(|name| arguments[name].as_str().unwrap_or_default());
    let state = State::deserialize(json!({scope: {key: arguments["value"]}})).map_err(|error| error.to_string())?;
    Ok(Outcome { state, ..Outcome::of(format!("Saved {scope}.{key}.")) })
}
