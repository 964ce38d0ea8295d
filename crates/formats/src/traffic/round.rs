//! One request of a program, its reply, and the tool calls in that reply. Its span is an iteration.

use std::sync::Arc;

use serde_json::Value;
use trace::{SpanUpdate, Status, Time, message::Message};

use super::{
    amendment::Amendment,
    prints::{ReplyPrint, Trail},
    quoting::Words,
};

/// Counts up from a proxy's first request.
pub type RoundId = u64;

/// The span under which one agent's rounds go: a turn's root, or that of a sub-agent, a guard or a judge.
#[derive(Clone, Debug, Default)]
pub struct Place {
    pub turn_id: String,
    pub span_id: String,
    pub root_id: String,
    pub conversation_id: String,
    pub agent: Option<String>,
    /// The tool calls that it works within, outermost first.
    pub within: Vec<String>,
}

impl Place {
    pub fn is_member(&self) -> bool {
        self.span_id != self.root_id
    }

    pub fn update(&self, span_id: &str) -> SpanUpdate {
        SpanUpdate::new(&self.turn_id, span_id)
    }
}

/// A tool call that the program was handed.
#[derive(Clone, Debug, Default)]
pub struct Card {
    pub span_id: String,
    pub call_id: String,
    pub name: String,
    pub arguments: Value,
    /// What the model gave, if a person changed it.
    pub unedited_arguments: Option<Value>,
    /// Its position among a replay's recorded tool calls.
    pub recording: Option<usize>,
    /// A wrapped function has taken it, and reports its outcome.
    pub is_claimed: bool,
    pub has_ended: bool,
}

/// What the program got for its request.
pub struct Handed {
    pub message: Message,
    pub response_id: Option<String>,
    pub cards: Vec<Card>,
    /// What later requests need in order to be true.
    pub amendments: Vec<Arc<Amendment>>,
}

#[derive(Clone, Debug)]
pub enum Ending {
    Answer(String),
    Short(Status, String),
}

/// Who asked, as far as a request shows it.
#[derive(Clone, Debug, Default)]
pub(super) struct Asker {
    pub system: u64,
    pub tools: u64,
    pub has_tools: bool,
    /// A forced call is often only a way to get JSON, and is never run.
    pub forces_tool: bool,
    pub project: Option<String>,
    /// As a header named it.
    pub conversation: Option<String>,
}

/// Kept only for the latest rounds.
#[derive(Debug, Default)]
pub(super) struct Texts {
    pub asked: Words,
    pub instructions: Words,
    /// The user's message, of which `asked` may be a longer form.
    pub message: Words,
    pub answer: Words,
}

#[derive(Debug, Default)]
pub(super) struct Round {
    pub place: Place,
    pub span_id: String,
    /// How many rounds of its agent's led up to it.
    pub earlier_count: usize,
    pub asker: Asker,
    pub trail: Trail,
    pub texts: Texts,
    pub reply: Option<ReplyPrint>,
    pub cards: Vec<Card>,
    pub amendments: Vec<Arc<Amendment>>,
    /// What it is found by in the index.
    pub keys: Vec<u64>,
    pub started_at: Time,
    pub active_at: Time,
    pub starts_turn: bool,
    pub has_failed: bool,
    /// A later request has gone on from it.
    pub is_followed: bool,
}
