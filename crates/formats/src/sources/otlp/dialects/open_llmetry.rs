//! OpenLLMetry (Traceloop): its decorators, and the model calls of its older releases.

use serde_json::Value;
use trace::{Kind, SpanUpdate};

use super::{super::messages, Raw, fill, json_content};
use crate::json::Loose;

pub fn read(raw: &Raw, update: &mut SpanUpdate) {
    if let Some(request_type) = raw.get(&["llm.request.type"]).as_str() {
        fill(&mut update.kind, || matches!(request_type, "chat" | "completion").then_some(Kind::Llm));
        fill(&mut update.input, || {
            messages::request(messages::flattened(&raw.attributes, "gen_ai.prompt.", "user"), Vec::new())
        });
        fill(&mut update.output, || {
            messages::reply(messages::flattened(&raw.attributes, "gen_ai.completion.", "assistant"))
        });
    }
    let Some(kind) = raw.get(&["traceloop.span.kind"]).as_str() else { return };
    let kind = match kind {
        "tool" => Kind::Tool,
        "agent" => Kind::Agent,
        _ if !raw.has_parent() => Kind::Handler,
        _ => Kind::Other,
    };
    fill(&mut update.kind, || Some(kind));
    fill(&mut update.name, || raw.get(&["traceloop.entity.name"]).text());
    fill(&mut update.agent, || update.name.clone().filter(|_| kind == Kind::Agent));
    fill(&mut update.folded, || (kind == Kind::Other && raw.scope.contains("langchain")).then_some(true));
    fill(&mut update.input, || json_content(raw, &["traceloop.entity.input"]).map(|call| arguments(call, kind)));
    fill(&mut update.output, || json_content(raw, &["traceloop.entity.output"]));
}

/// A call is written as `{args, kwargs}`. Where one part says it all, that part is the input.
fn arguments(call: Value, kind: Kind) -> Value {
    let named = call["kwargs"].as_object().map_or(0, |named| named.len());
    match (call["args"].items(), named) {
        ([only], 0) => only.clone(),
        ([], 1) if kind != Kind::Tool => {
            call["kwargs"].as_object().and_then(|named| named.values().next().cloned()).unwrap_or_default()
        }
        ([], 1..) => call["kwargs"].clone(),
        _ => call,
    }
}
