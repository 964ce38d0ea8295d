//! The model calls in a saved test. This is a stored format: add fields with defaults, and remove none.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use trace::{
    message::{Request, Role},
    shown,
};

use super::toml_json::Json;
use crate::{journal::ModelCall, playback::RecordedModelCall, refusal::Refusal};

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct SavedModelCall {
    model: Option<String>,
    /// The number, from 1, of an earlier call. This one has its tools, its messages and its reply, and then `messages`.
    continues: Option<usize>,
    /// As a model span shows them.
    #[serde(default)]
    messages: Vec<Json>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Json>,
    reply: Json,
}

/// A request with its reply as the last message.
struct Exchange {
    messages: Vec<Value>,
    tools: Vec<Value>,
}

fn to_json(values: &[Value]) -> Vec<Json> {
    values.iter().cloned().map(Json).collect()
}

/// A program may not send a reply's reasoning back, and a playback does not compare it.
fn without_reasoning(mut message: Value) -> Value {
    message.as_object_mut().and_then(|fields| fields.shift_remove("reasoning"));
    message
}

pub(super) fn write(calls: &[RecordedModelCall]) -> Vec<SavedModelCall> {
    let mut earlier: Vec<Exchange> = Vec::new();
    let mut saved = Vec::new();
    for RecordedModelCall { asked_model, request, call, .. } in calls {
        let mut messages: Vec<Value> =
            request.messages.iter().flat_map(shown::write_messages).map(without_reasoning).collect();
        let tools: Vec<Value> = request.tools.iter().map(|tool| json!(tool)).collect();
        let reply = without_reasoning(shown::write_message(&call.message));
        let continued = earlier.iter().rposition(|it| it.tools == tools && messages.starts_with(&it.messages));
        saved.push(SavedModelCall {
            model: asked_model.clone(),
            continues: continued.map(|at| at + 1),
            messages: to_json(&messages[continued.map_or(0, |at| earlier[at].messages.len())..]),
            tools: if continued.is_some() { Vec::new() } else { to_json(&tools) },
            reply: Json(reply.clone()),
        });
        messages.push(reply);
        earlier.push(Exchange { messages, tools });
    }
    saved
}

pub(super) fn read(saved: &[SavedModelCall]) -> Result<Vec<RecordedModelCall>, Refusal> {
    let mut calls: Vec<RecordedModelCall> = Vec::new();
    for SavedModelCall { model, continues, messages, tools, reply } in saved {
        let mut request = Request::default();
        if let Some(number) = continues {
            let no_such_call = || Refusal::Invalid(format!("`continues = {number}` names no earlier model call"));
            let earlier = number.checked_sub(1).and_then(|at| calls.get(at)).ok_or_else(no_such_call)?;
            request.clone_from(&earlier.request);
            request.messages.push(earlier.call.message.clone());
        }
        request.messages.extend(messages.iter().map(|message| shown::read_message(&message.0, Role::User)));
        request.tools.extend(tools.iter().filter_map(|tool| shown::read_tool(&tool.0)));
        let call =
            ModelCall::of(model.as_deref().unwrap_or("recording"), shown::read_message(&reply.0, Role::Assistant));
        calls.push(RecordedModelCall { asked_model: model.clone(), request, call, response_id: None });
    }
    Ok(calls)
}
