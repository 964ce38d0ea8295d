//! Spans of the first format, in which a pause and a team role were told from notes, names and attributes.

use crate::{Kind, Object, Pause, Span, SpanUpdate, Status, TeamRole};

const LEADS: [&str; 2] = ["orchestrator", "response_generator"];
const UNANSWERABLE_NOTE: &str = "waits in the agent's own program";

/// `attributes` may be empty where only the light part of the span was read.
pub fn stored_span(span: &mut Span, attributes: &Object) {
    span.role = role(span.kind, &span.name);
    if span.status == Status::Paused {
        span.pause = Some(pause(span.note.as_deref(), attributes));
    }
}

pub fn exported_span(span: &mut SpanUpdate) {
    span.role = role(span.kind.unwrap_or_default(), span.name.as_deref().unwrap_or_default());
    if span.status == Some(Status::Paused) {
        span.pause = Some(pause(span.note.as_deref(), span.attributes.as_ref().unwrap_or(&Object::new())));
    }
}

fn role(kind: Kind, name: &str) -> Option<TeamRole> {
    if kind == Kind::Agent && LEADS.contains(&name) { Some(TeamRole::Lead) } else { None }
}

fn pause(note: Option<&str>, attributes: &Object) -> Box<Pause> {
    Box::new(Pause {
        answerable: note != Some(UNANSWERABLE_NOTE),
        editable: attributes.get("editable").is_none_or(|editable| *editable != false),
        schema: attributes.get("parameters").cloned(),
        ..Pause::default()
    })
}
