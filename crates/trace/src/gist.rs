//! The few facts of a span's payload that a turn's flags and prompt are worked out from, without reading it again.

use serde::{Deserialize, Serialize};

use crate::is_default;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Gist {
    /// Of a model call: the version of its system prompt.
    #[serde(skip_serializing_if = "is_default")]
    pub prompt: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub sent: Sent,
    /// A hash of the names of the tools that it offered.
    #[serde(skip_serializing_if = "is_default")]
    pub tools: Option<String>,
    /// The same agent had a system prompt in earlier turns, and this call has none.
    #[serde(skip_serializing_if = "is_default")]
    pub had_prompt: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub gave: Gave,
    /// Of a tool call whose arguments are too long for their preview: a hash of them all.
    #[serde(skip_serializing_if = "is_default")]
    pub arguments: Option<String>,
}

/// What a model was sent, as far as that was recorded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sent {
    #[default]
    Unknown,
    Question,
    /// Earlier replies too.
    History,
}

/// What a model or a tool gave.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Gave {
    #[default]
    Unremarkable,
    Calls,
    Nothing,
    CutReply,
    Error,
}
