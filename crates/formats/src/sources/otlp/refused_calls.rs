//! A call whose arguments a framework refuses never runs, and so has no span. The next request tells of it.

use serde_json::Value;
use trace::{Kind, SpanUpdate, Status, Time, chat};

use crate::json::{self, Loose};

/// A failed card for each error among the request's newest results. One that a span tells of too is folded later.
pub fn cards(model_call: &SpanUpdate) -> Vec<SpanUpdate> {
    let Some(request) = model_call.input.as_ref().filter(|_| model_call.kind == Some(Kind::Llm)) else {
        return Vec::new();
    };
    let (all, newest) = (chat::listed(request), chat::newest(request));
    // With a user's message after them, the results are an earlier turn's.
    if newest.iter().any(|message| message["role"] == "user") {
        return Vec::new();
    }
    let calls = all[..all.len() - newest.len()].last().map_or(&[][..], |reply| reply["tool_calls"].items());
    let errors = newest.iter().filter(|message| message["is_error"] == true);
    errors.filter_map(|result| card(model_call, calls, result)).collect()
}

fn card(model_call: &SpanUpdate, calls: &[Value], result: &Value) -> Option<SpanUpdate> {
    let call_id = result["tool_call_id"].text()?;
    let function = &calls.iter().find(|call| call["id"] == call_id)?["function"];
    let just_before = model_call.started_at.map(|start| Time::from_micros(start.micros() - 1));
    let id = blake3::hash(format!("{call_id}{function}").as_bytes()).to_hex();
    Some(SpanUpdate {
        parent_id: model_call.parent_id.clone().or(Some(model_call.id.clone())),
        kind: Some(Kind::Tool),
        name: function["name"].text(),
        status: Some(Status::Error),
        started_at: just_before,
        ended_at: just_before,
        agent: model_call.agent.clone(),
        input: Some(json::unpacked(&function["arguments"])),
        error: Some(chat::text(result)),
        call_id: Some(call_id),
        inferred: Some(true),
        ..SpanUpdate::new(&model_call.turn_id, &id[..16])
    })
}
