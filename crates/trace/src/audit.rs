//! A turn's timestamped event log, read off its spans.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Decision, Head, Kind, Span, Status, Time};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = AuditEntry))]
pub struct Entry {
    pub at: Time,
    /// `started`, `first_token`, `paused`, `decided`, `stopped` or `ended`.
    pub event: String,
    pub span_id: String,
    pub kind: Kind,
    pub name: String,
    pub data: Value,
}

/// The entries of one span. A stable sort by time turns those of all spans into the log.
/// `head` is given for the span that stands for the whole turn.
pub fn entries(span: &Span, decision: Option<&Decision>, head: Option<&Head>) -> Vec<Entry> {
    let entry = |at: Time, event: &str, mut data: Value| {
        if let Value::Object(fields) = &mut data {
            fields.retain(|_, value| !value.is_null());
        }
        Entry { at, event: event.into(), span_id: span.id.clone(), kind: span.kind, name: span.name.clone(), data }
    };
    let [input, output] = [&span.input_preview, &span.output_preview]
        .map(|preview| preview.as_ref().map(|p| p.value().unwrap_or_else(|| p.with_ellipsis().into())));

    let asked = decision.and_then(|decision| decision.original_input.clone()).or(input);
    let key = head.and_then(|head| head.key_name.as_ref());
    let started = json!({"key": key, "input": asked, "agent": span.agent, "reused": span.reused.then_some(true)});

    let mut log = vec![entry(span.started_at, "started", started)];
    log.extend(span.ttft_ms.map(|ms| entry(span.started_at.plus_ms(ms), "first_token", json!({}))));
    if decision.is_some() || span.status == Status::Paused && span.kind.is_tool_call() {
        log.push(entry(span.started_at, "paused", json!({})));
    }
    log.extend(decision.map(|d| {
        let data = json!({
            "decision": d.decision, "reason": d.reason, "original_input": d.original_input, "input": d.input,
            "output": d.output, "key": d.key_name,
        });
        entry(d.at, "decided", data)
    }));
    let stop = head.and_then(|head| head.stopped_by.as_ref());
    log.extend(stop.map(|(at, key)| entry(*at, "stopped", json!({"key": key}))));
    log.extend(span.ended_at.map(|at| {
        let data = json!({
            "status": span.status, "output": output, "error": span.error_preview, "usage": span.usage, "cost_usd": span.cost_usd,
        });
        entry(at, "ended", data)
    }));
    log
}
