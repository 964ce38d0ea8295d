//! A run of tests, and whether it is better or worse than another.

mod noise;
mod run;

pub use run::{Attempt, Case, Change, Outcome, Run, RunList, RunRecord};
