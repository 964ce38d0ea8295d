//! Claude Code's log events. Its answers, and the arguments of MCP tools, are only there.

use trace::{Kind, SpanUpdate, Status};

use super::{super::time, Raw, content};
use crate::json::Loose;

pub fn tells_of_turn(log: &Raw) -> bool {
    let name = log.get(&["event.name"]).as_str().unwrap_or(&log.name);
    ["api_request", "tool_result", "assistant_response"].iter().any(|event| name.ends_with(event))
}

/// The card for an event that tells more than the spans do. The log's span is the one that it happened in.
pub fn card(log: &Raw) -> Option<SpanUpdate> {
    let id = blake3::hash(format!("{}{}", log.start_ns, log.attributes).as_bytes()).to_hex();
    let card = SpanUpdate {
        parent_id: Some(log.span_id.clone()),
        status: Some(Status::Ok),
        started_at: Some(time(log.start_ns)),
        ended_at: Some(time(log.start_ns)),
        inferred: Some(true),
        ..SpanUpdate::new(&log.trace_id, &id[..16])
    };
    match log.get(&["event.name"]).as_str()? {
        "assistant_response" => Some(SpanUpdate {
            kind: Some(Kind::Message),
            name: Some("message".into()),
            // A sub-agent speaks to its caller, and not to the user.
            folded: Some(!log.get(&["agent_id"]).is_null()),
            output: Some(log.get(&["response"]).text().filter(|text| text != "<REDACTED>")?.into()),
            ..card
        }),
        "tool_result" => Some(SpanUpdate {
            kind: Some(Kind::Tool),
            name: log.get(&["tool_name"]).text(),
            call_id: Some(log.get(&["tool_use_id"]).text()?),
            input: Some(content(log, &["tool_input"])?),
            ..card
        }),
        _ => None,
    }
}
