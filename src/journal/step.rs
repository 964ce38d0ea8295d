//! The name of a step, which is also the id of its span.

use std::fmt;

use serde::{Deserialize, Serialize};

const ROOT: &str = "root";

/// A path: `i2.t0` is the first tool call of the second iteration.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct StepId(String);

impl StepId {
    pub fn root() -> Self {
        Self(ROOT.into())
    }

    pub fn of_span(span_id: &str) -> Self {
        Self(span_id.into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn is_root(&self) -> bool {
        self.0 == ROOT
    }

    pub fn child(&self, name: &str) -> Self {
        Self(if self.is_root() { name.into() } else { format!("{}.{name}", self.0) })
    }

    /// `None` for a step at the top.
    pub fn parent(&self) -> Option<Self> {
        self.0.rsplit_once('.').map(|(parent, _)| Self(parent.into()))
    }

    /// A step is within itself.
    pub fn is_within(&self, ancestor: &Self) -> bool {
        let rest = self.0.strip_prefix(&ancestor.0);
        ancestor.is_root() || rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    }

    pub fn model_call(&self) -> Self {
        self.child("llm")
    }

    /// Of a call whose tool is an agent.
    pub fn agent(&self) -> Self {
        self.child("agent")
    }

    pub fn tool_call(&self, index: usize) -> Self {
        self.child(&format!("t{index}"))
    }

    /// For a tool call, its place among the calls of its iteration.
    pub fn call_index(&self) -> Option<usize> {
        self.0.rsplit_once(".t")?.1.parse().ok()
    }

    pub fn team_attempt(task: usize, attempt: u32) -> Self {
        Self(format!("task{task}-{attempt}"))
    }

    /// The task of a team that this step works on or reviews.
    pub fn team_task(&self) -> Option<usize> {
        self.0.strip_prefix("task")?.split_once('-')?.0.parse().ok()
    }
}

impl fmt::Display for StepId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
