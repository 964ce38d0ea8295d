//! Turns and their spans: how updates merge, and all that is derived from a whole turn.
//!
//! Invariant: the same updates give the same turn on the server and in the browser. So nothing here reads a
//! clock or does I/O; times arrive as arguments.

pub mod asked;
pub mod audit;
pub mod chat;
pub mod commands;
pub mod compare;
pub mod condition;
pub mod diff;
pub mod evals;
mod event;
mod filter;
pub mod flags;
pub mod format;
pub mod gist;
pub mod gist_rules;
pub mod hash;
mod head;
pub mod insights;
pub mod keys;
pub mod labels;
pub mod ledger;
pub mod links;
pub mod markdown;
mod marks;
mod merge;
mod merge_alone;
pub mod message;
mod neighbours;
pub mod outline;
pub mod page;
pub mod paths;
mod pause;
mod prepared;
mod preview;
pub mod progress;
pub mod prompt;
mod prompt_version;
mod reconcile;
pub mod score;
pub mod search_box;
pub mod shown;
mod snapshot;
mod span;
pub mod stack_trace;
pub mod stats;
pub mod step_values;
pub mod team;
mod time;
mod turn;
mod turn_detail;
mod turn_state;
mod twins;
mod update;
pub mod upgrade;

pub use event::{Arrival, Delta, Event};
pub use filter::{FilterError, Labels, ScanProgress, Sort, TurnFilter};
pub use marks::Marks;
pub use merge::{Cost, PayloadChange, Pricer};
pub use pause::{Breakpoints, Decision, GivenOutput, Pause, ProjectBreakpoints, Verdict};
pub use prepared::{PackedBytes, PackedPayload, Prepared};
pub use preview::{Preview, shorten, text_of};
pub use prompt_version::PromptVersion;
pub use score::{NewScore, Score};
pub use snapshot::Snapshot;
pub use span::{Image, Kind, Payload, Span, SpanDetail, Status, TeamRole, Usage};
pub use time::{Time, TimeError};
pub use turn::{ConversationEntry, Head, Origin, PlanTask, TaskStatus, Turn, TurnPage};
pub use turn_detail::TurnDetail;
pub use turn_state::{Applied, TurnState};
pub use update::SpanUpdate;

pub type Object = serde_json::Map<String, serde_json::Value>;

/// What stands in the place of a secret.
pub const MASK: &str = "[redacted]";

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[cfg(test)]
mod tests;
