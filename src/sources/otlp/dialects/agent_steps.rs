//! Spans that agent-steps exported.

use super::{super::export::NATIVE, Raw};
use crate::trace::SpanUpdate;

pub fn read(raw: &Raw, update: &mut SpanUpdate) {
    if let Some(native) = raw.get(&[NATIVE]).as_str().and_then(|json| serde_json::from_str::<SpanUpdate>(json).ok()) {
        *update = SpanUpdate {
            turn_id: raw.trace_id.clone(),
            id: raw.span_id.clone(),
            decision: None,
            forked_from: None,
            ..native
        };
    }
}
