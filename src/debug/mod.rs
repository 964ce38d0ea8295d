//! Trying something else: forking a turn from one of its steps, and replaying one model call.

mod built_in_fork;
mod change;
mod fork;
mod fork_point;
mod program_fork;
mod replay;
mod trace_fork;

pub use fork::{ask_again, fork, fork_options, retrial};
pub use fork_point::fork_origin;
pub use replay::{replay, replay_form};
