//! A version of a system prompt, as the API tells of it.

use serde::{Deserialize, Serialize};

use crate::{Time, diff::Piece};

/// One version, and how it differs from the one that its agent had before.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct PromptVersion {
    pub version: String,
    pub first_seen: Time,
    pub first_turn: String,
    pub first_release: Option<String>,
    pub turns: u64,
    /// Null if the sender named the version and left out the messages.
    pub text: Option<String>,
    pub previous: Option<String>,
    /// The text before, and this one.
    pub changes: Option<[Vec<Piece>; 2]>,
}
