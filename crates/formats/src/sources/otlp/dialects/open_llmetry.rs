//! OpenLLMetry (Traceloop): its decorators, and the model calls of its older releases.

use serde_json::Value;
use trace::{Kind, SpanUpdate};

use super::{super::messages, Raw, fill, json_content};
use crate::json::{self, Loose};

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
    let side = |name: &str, keys: &[&str]| json_content(raw, &[name]).map(|value| without_callback(value, keys));
    fill(&mut update.input, || side("traceloop.entity.input", &["inputs", "input_str"]));
    fill(&mut update.output, || side("traceloop.entity.output", &["outputs", "output"]));
}

/// Of a LangChain callback it records every argument, and one of `keys` is the value.
fn without_callback(recorded: Value, keys: &[&str]) -> Value {
    let value = recorded.field(keys).present().filter(|_| recorded.get("kwargs").is_some());
    value.map(json::unpacked).unwrap_or(recorded)
}
