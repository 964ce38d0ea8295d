//! What a run records, step by step. Replaying a run's code over its journal brings it back to where it was.
//!
//! Invariants: an entry that cannot be read is an error, and never passes for a step that has not happened. A journal
//! names tools and models, but never holds a command, an address or a key.

mod entry;
mod log;
mod mask;
mod outcome;
mod recipe;
mod state;
mod step;
mod upgrade;

pub use entry::{Clock, Context, Decided, Entry, Fired, Forked, ModelCall, Request, TurnStart};
pub use log::{Journal, JournalError, last_context};
pub use outcome::{Outcome, ToolCallRecord};
pub use recipe::{AgentRecipe, Limits, Recipe, TeamRecipe, TraceRecipe};
pub use state::State;
pub use step::StepId;
pub use upgrade::chat_message;
