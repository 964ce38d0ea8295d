//! Reads the first version of a journal, from stores and exports alike. There, an entry's kind was told from the
//! name of its step, and history was in the form of Chat Completions, with other providers' fields added.

use serde::Deserialize;
use serde_json::{Value, json};
use trace::{
    Decision, Object, Usage,
    message::{Message, Opaque, Part, Role},
    shown,
};

use super::{
    entry::{Clock, Context, Decided, Entry, ModelCall, Request},
    state::State,
    step::StepId,
};

/// `value` is what the first version kept under that name.
pub fn entry(name: &str, value: &Value) -> serde_json::Result<Entry> {
    let step = StepId::of_span(name);
    let parent = step.parent().unwrap_or_else(StepId::root);
    Ok(match name.rsplit('.').next().unwrap_or(name) {
        "request" => Entry::Request(Box::new(request(value)?)),
        "before" => Entry::Before(context(value)?),
        "after" => Entry::After(context(value)?),
        "llm" => Entry::Model(step, model_call(value)?),
        "started" => Entry::Started(parent),
        "paused" => Entry::Paused(parent),
        "decision" => Entry::Decision(parent, decided(Decision::deserialize(value)?)),
        "timeout" => Entry::Clock(parent, Clock { has_run_out: true, ..Clock::default() }),
        _ if name.starts_with("leg") => Entry::Leg(step, Deserialize::deserialize(value)?),
        _ => Entry::Tool(step, Deserialize::deserialize(value)?),
    })
}

fn request(value: &Value) -> serde_json::Result<Request> {
    let mut fields = Object::deserialize(value)?;
    let recipe = fields.remove("runner").unwrap_or_default();
    fields.insert("recipe".into(), recipe);
    Request::deserialize(&Value::Object(fields))
}

fn context(value: &Value) -> serde_json::Result<Context> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct First {
        agent: String,
        user_id: Option<String>,
        history: Vec<Value>,
        state: State,
        isolated: bool,
    }
    let First { agent, user_id, history, state, isolated } = First::deserialize(value)?;
    let history = history.iter().map(chat_message).collect();
    Ok(Context { agent, user_id, history, state, isolated, ..Context::default() })
}

fn model_call(value: &Value) -> serde_json::Result<ModelCall> {
    #[derive(Deserialize)]
    struct First {
        attempt: u32,
        message: Value,
        reasoning: String,
        model: String,
        usage: Option<Usage>,
        cost_usd: Option<f64>,
        is_demo: bool,
        ttft_ms: Option<f64>,
        finish_reason: Option<String>,
        error: Option<String>,
    }
    let First { attempt, message, reasoning, model, usage, cost_usd, is_demo, ttft_ms, finish_reason, error } =
        First::deserialize(value)?;
    let mut message = chat_message(&message);
    if message.reasoning().is_empty() && !reasoning.is_empty() {
        message.parts.insert(0, Part::Reasoning(reasoning));
    }
    let note =
        matches!(finish_reason.as_deref(), Some("length" | "max_tokens")).then(|| "stopped at its token limit".into());
    Ok(ModelCall {
        attempt,
        message,
        model,
        usage,
        cost_usd,
        is_demo,
        ttft_ms,
        finish_reason,
        note,
        error,
        is_imported: false,
        request_print: None,
    })
}

fn decided(decision: Decision) -> Decided {
    Decided {
        verdict: decision.decision,
        reason: decision.reason,
        shown_name: None,
        shown: decision.original_input.unwrap_or_default(),
        edited: decision.input,
        output: None,
        accepts_masks: false,
        is_unreliable: false,
    }
}

/// A message of the history in that form. Saved tests hold it too.
pub fn chat_message(value: &Value) -> Message {
    let chat = formats::wire::codec("chat").and_then(|codec| codec.read_request(&json!({"messages": [value]})).ok());
    let read = chat.and_then(|mut request| request.messages.pop());
    let mut message = read.unwrap_or_else(|| shown::read_message(value, Role::User));
    let thinking = value["thinking_blocks"].as_array().into_iter().flatten().flat_map(|block| {
        let signed = Opaque { api: "anthropic".into(), model: None, json: block.to_string() };
        [Part::Opaque(signed), Part::Reasoning(block["thinking"].as_str().unwrap_or_default().into())]
    });
    message.parts.splice(0..0, thinking);
    // The first version masked within signed blocks, and providers refuse those.
    message.parts.retain(|part| !matches!(part, Part::Opaque(opaque) if opaque.json.contains(trace::MASK)));
    message
}
