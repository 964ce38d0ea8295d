//! What a turn recorded, and playing that back to a run: a fork of a program, or a saved test.
//!
//! Invariant: a playback never guesses. Only content chooses a recording, and a miss calls no model.

mod player;
mod recorded;
mod rewrite;
pub mod told;
mod tree;

pub use player::{Playback, PlayedReply, PlayedTool, Purpose};
pub use recorded::{RecordedModelCall, attribute, comparable, model_calls, result_value, tool_calls};
pub use rewrite::{ModelChange, Rewrite};
pub use tree::{SpanTree, is_wrapped, unwrapped_tools};
