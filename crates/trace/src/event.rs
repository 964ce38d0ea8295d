//! What a live reader is told.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Kind, Span, Time, Turn};

/// More text for a running span. It is not stored: the span's output replaces it when the span ends.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Delta {
    pub turn_id: String,
    pub span_id: String,
    pub kind: Kind,
    /// Where `text` goes, in Unicode code points. It replaces whatever stood from there on.
    pub offset: usize,
    pub text: String,
}

impl Delta {
    /// Ignored if earlier text is missing.
    pub fn apply_to(&self, draft: &mut String) {
        let mut starts = draft.char_indices().map(|(at, _)| at).chain([draft.len()]);
        if let Some(start) = starts.nth(self.offset) {
            draft.replace_range(start.., &self.text);
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    Turn(Arc<Turn>),
    Span(Arc<Span>),
    Delta(Arc<Delta>),
    /// The reader missed changes, or turns were deleted: it must load again.
    Reset,
}

/// Requests that brought spans, or were refused.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Arrival {
    pub at: Time,
    pub route: String,
    pub project: Option<String>,
    pub turn_id: Option<String>,
    pub spans: usize,
    pub problem: Option<String>,
}
