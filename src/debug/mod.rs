//! Trying something else: forking a turn from one of its steps, and replaying one model call.

mod fork;
mod fork_point;
mod replay;

pub use fork::fork;
pub use fork_point::{fork_options, fork_origin};
pub use replay::replay;
