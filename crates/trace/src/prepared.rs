//! Most spans arrive once, and whole, so their stored form can be worked out before their commit.

use crate::{Marks, Span, step_values::Sketch};

/// What an update comes to if its span is new.
#[derive(Clone, Debug, PartialEq)]
pub struct Prepared {
    pub span: Span,
    pub marks: Marks,
    pub payload: PackedPayload,
}

/// A payload in the forms that the store needs.
#[derive(Clone, Debug, PartialEq)]
pub struct PackedPayload {
    pub bytes: PackedBytes,
    pub searched_text: String,
    pub sketch: Option<Sketch>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum PackedBytes {
    /// A small payload, compressed together with its span.
    Record(Vec<u8>),
    /// A large one, which its commit cuts into chunks.
    Json(Vec<u8>),
}
