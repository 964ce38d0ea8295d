//! Reads a stored span again from its attributes, so that better readers repair old turns.

use serde_json::Value;
use trace::{Kind, SpanUpdate, Status, Turn};

use super::{Raw, SPAN_KINDS, dialects, nanoseconds};
use crate::json::{self, Loose};

/// Raise it when the readers make more of the same attributes.
pub const READER_VERSION: u32 = 3;

/// Whether the span came as OTLP.
pub(super) fn has_otlp_attributes(stored: &SpanUpdate) -> bool {
    stored.attributes.iter().flatten().any(|(key, _)| key.starts_with("otel."))
}

fn event(event: &Value) -> Raw {
    Raw {
        name: event["name"].text().unwrap_or_default(),
        start_ns: json::time(&event["time"]).map_or(0, nanoseconds),
        attributes: event["attributes"].clone(),
        ..Raw::default()
    }
}

/// What today's readers make of a turn that came as OTLP.
pub fn reread_turn(turn: &Turn, spans: &[SpanUpdate]) -> Vec<SpanUpdate> {
    if turn.origin.is_own() || !spans.iter().any(has_otlp_attributes) {
        return Vec::new();
    }
    // In the attributes an id may have been masked, and the turn then has its pseudonym.
    let is_usable = |id: &String| !id.contains(['[', '*', '…']);
    let mut updates: Vec<SpanUpdate> = spans.iter().flat_map(reread).collect();
    for update in &mut updates {
        update.user_id.take_if(|id| turn.user_id.is_some() || !is_usable(id));
        update.conversation_id.take_if(|id| turn.conversation_id.is_some() || !is_usable(id));
        update.release.take_if(|_| turn.release.is_some());
    }
    updates
}

/// Updates that only add or replace. What a person decided, and what came from elsewhere, stays.
pub(super) fn reread(stored: &SpanUpdate) -> Vec<SpanUpdate> {
    let has_ended = matches!(stored.status, Some(Status::Ok | Status::Error));
    let is_changed_here =
        stored.decision.is_some() || stored.repeats.is_some() || stored.proxied.or(stored.inferred).is_some();
    let Some(attributes) = stored.attributes.clone().filter(|_| has_ended && !is_changed_here) else {
        return Vec::new();
    };
    let attributes = Value::Object(attributes);
    let mut raw = Raw {
        trace_id: stored.turn_id.clone(),
        span_id: stored.id.clone(),
        parent_id: stored.parent_id.clone().unwrap_or_default(),
        name: attributes["otel.name"].text().or(stored.name.clone()).unwrap_or_default(),
        start_ns: stored.started_at.map_or(0, nanoseconds),
        end_ns: stored.ended_at.map_or(0, nanoseconds),
        failed: stored.status == Some(Status::Error),
        status_message: stored.error.clone().unwrap_or_default(),
        events: attributes["otel.events"].items().iter().map(event).collect(),
        scope: attributes["otel.scope"].text().unwrap_or_default(),
        kind: SPAN_KINDS.iter().position(|name| attributes["otel.kind"] == *name).unwrap_or(0),
        dropped_attributes: attributes["otel.dropped_attributes"].count().unwrap_or(0),
        attributes,
        ..Raw::default()
    };
    if !raw.has_valid_ids() {
        return Vec::new();
    }
    let (mut update, derived) = dialects::interpret(&mut raw);
    // Log records and the approval API say what a span is when its own attributes do not.
    if update.kind.is_some_and(|kind| matches!(kind, Kind::Other | Kind::Handler))
        && stored.kind.is_some_and(|kind| kind.is_tool_call())
    {
        update.kind = None;
    }
    [update].into_iter().chain(derived).collect()
}
