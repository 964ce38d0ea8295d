//! Whole turns as the pages load them: this on the first line, then one span on each line, so that the browser
//! can show the first spans before it has read the last.

use serde::{Deserialize, Serialize};

use crate::{Turn, TurnFilter};

#[derive(Debug, Serialize, Deserialize)]
pub struct Snapshot {
    /// Changes whenever one of the turns does.
    pub version: String,
    /// Newest first, each with the ids of its forks.
    pub turns: Vec<(Turn, Vec<String>)>,
    pub next_cursor: Option<String>,
}

impl Snapshot {
    /// Answers with no content if the version is still `known`.
    pub fn link(filter: &TurnFilter, known: &str) -> String {
        format!("/ui/snapshot?{}&known={known}", filter.to_query())
    }
}
