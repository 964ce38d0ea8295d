//! Breakpoints, and deciding on a paused call.
//!
//! Invariants: the first decision to commit is the only one. A call runs only with the arguments that the person saw
//! or typed. When in doubt, a pause stays a pause.

pub mod breakpoints;
mod decide;
mod outside;
mod release;
mod schema;

pub use decide::{FROM_A_FILE, MASK_WARNING, decide};
pub use outside::{STOPPED, await_decision, stop_outside_turn};
pub use release::{Withheld, released_arguments};
pub use schema::{Misfit, check_arguments};
