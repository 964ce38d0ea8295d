//! Google's Agent Development Kit, whose messages are Gemini's.

use serde_json::Value;
use trace::{Kind, SpanUpdate};

use super::{super::contents, Raw, content, fill};
use crate::json::Loose;

/// With content capture off, and on spans of another kind, it writes an empty object.
fn recorded(raw: &Raw, name: &str) -> Option<Value> {
    content(raw, &[name]).filter(|value| *value != Value::Object(trace::Object::new()) && *value != "N/A")
}

pub fn read(raw: &Raw, update: &mut SpanUpdate) {
    if raw.scope != "gcp.vertex.agent" && !raw.has_prefix("gcp.vertex.agent.") {
        return;
    }
    fill(&mut update.conversation_id, || raw.get(&["gcp.vertex.agent.session_id"]).text());
    if let Some(name) = raw.name.strip_prefix("agent_run [").and_then(|rest| rest.strip_suffix(']')) {
        fill(&mut update.kind, || Some(Kind::Agent));
        fill(&mut update.agent, || Some(name.into()));
        fill(&mut update.name, || Some(name.into()));
    } else if raw.name.starts_with("execute_tool (merged") {
        // It repeats the results of parallel calls.
        update.kind = Some(Kind::Other);
        update.folded = Some(true);
    } else if raw.name == "invocation" || raw.name.starts_with("invoke_workflow") {
        // An agent that is another's tool has a runner of its own.
        update.folded = Some(raw.has_parent() && !raw.has_remote_parent);
    } else if raw.name == "call_llm" {
        fill(&mut update.kind, || Some(Kind::Llm));
        contents::fill(
            update,
            || recorded(raw, "gcp.vertex.agent.llm_request"),
            || recorded(raw, "gcp.vertex.agent.llm_response"),
        );
    } else {
        fill(&mut update.input, || recorded(raw, "gcp.vertex.agent.tool_call_args"));
        fill(&mut update.output, || recorded(raw, "gcp.vertex.agent.tool_response"));
    }
}
