//! Spans that agent-steps exported.

use trace::SpanUpdate;

use super::{super::export::NATIVE, Raw};

/// Such a span says all there is to say, so no other dialect adds to it.
pub fn read(raw: &Raw) -> Option<SpanUpdate> {
    let native: SpanUpdate = serde_json::from_str(raw.get(&[NATIVE]).as_str()?).ok()?;
    Some(SpanUpdate {
        turn_id: raw.trace_id.clone(),
        id: raw.span_id.clone(),
        decision: None,
        forked_from: None,
        ..native
    })
}
