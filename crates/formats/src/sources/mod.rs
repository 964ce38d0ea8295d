//! Outside formats, from bytes to span updates, and turns back out as files. Nothing here stores anything.
//!
//! Invariant: reading the same bytes twice gives the same ids, so importing twice adds nothing.

pub mod ag_ui;
pub mod agno;
mod aixplain;
pub mod archive;
mod detect;
mod draft;
mod error;
mod intake;
pub mod native;
pub mod otlp;

mod recorded_call;
mod records;
mod repeats;
pub mod report;
pub mod table;

pub use detect::{read_file, read_file_into};
pub use draft::Target;
pub use error::{PrintedError, SourceError};
pub use intake::{Intake, TOO_HEAVY};
pub use recorded_call::{RecordedCall, with_calls_together};
use trace::{Score, SpanUpdate, commands::PROBLEMS_KEPT};

pub use crate::json::without_nan;

#[derive(Debug, Default)]
pub struct Reading {
    pub format: &'static str,
    pub updates: Vec<SpanUpdate>,
    /// How many of the updates the reader worked out, beyond what was sent.
    pub derived: usize,
    /// Each with the id of its turn, which may come later.
    pub scores: Vec<(String, Score)>,
    /// Turns that come whole, and are stored only if they are new.
    pub records: Vec<archive::Record>,
    /// Spans or records that could not be read.
    pub skipped: usize,
    /// The first few things that were wrong.
    pub problems: Vec<String>,
    /// For a part of a file that goes on: about how much of the file has been read, from 0 to 1.
    pub share_read: Option<f64>,
    /// Without one, all that is read stays here.
    pub outlet: Option<intake::Outlet>,
}

impl Reading {
    fn warn(&mut self, problem: String) {
        if self.problems.len() < PROBLEMS_KEPT && !self.problems.contains(&problem) {
            self.problems.push(problem);
        }
    }

    fn skip(&mut self, problem: String) {
        self.skipped += 1;
        self.warn(problem);
    }
}

#[cfg(test)]
mod tests;
