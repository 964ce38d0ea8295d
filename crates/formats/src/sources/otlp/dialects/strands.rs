//! Strands tells of a tool call in events, as if its arguments and its result were messages.

use serde_json::Value;
use trace::{SpanUpdate, Status, chat};

use super::{super::logs::Exchange, Raw, content, fill};
use crate::json;

pub fn read(raw: &Raw, update: &mut SpanUpdate) {
    if !raw.scope.starts_with("strands") || raw.get(&["gen_ai.operation.name"]) != "execute_tool" {
        return;
    }
    let Exchange { sent, replies } = Exchange::of(&raw.events);
    let carried = |message: &Value| {
        json::unpacked(message["tool_calls"][0]["function"].get("arguments").unwrap_or(&message["content"]))
    };
    fill(&mut update.input, || content(raw, &["gen_ai.tool.call.arguments"]));
    fill(&mut update.input, || sent.first().map(carried));
    fill(&mut update.output, || replies.first().map(carried));
    if raw.get(&["gen_ai.tool.status"]) == "error" {
        update.status = Some(Status::Error);
        update.error = replies.first().map(chat::text);
    }
}
