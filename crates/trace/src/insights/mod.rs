//! Figures over many turns, added up from a small digest of each.
//!
//! Invariant: each count of turns has a filter that lists exactly those turns.

mod digest;
mod jumps;
mod period;
mod problems;
mod rollup;
mod side_by_side;
mod spread;
mod tables;
mod tally;

pub use digest::Digest;
pub use period::{Period, ScoreMean};
pub use problems::{Problem, ProblemKind, problems_of};
pub use rollup::Rollup;
pub use side_by_side::{Contrast, side_by_side};
pub use spread::Percentiles;
pub use tables::{Finding, Row, ScoreRow};
pub use tally::{Insights, Tally};
