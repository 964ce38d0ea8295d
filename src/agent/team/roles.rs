//! The model calls that run a team. Each is a card, and answers in JSON, except the last.

use serde::Deserialize;
use trace::Kind;

use crate::config::UnknownName;

pub struct Role {
    pub name: &'static str,
    pub kind: Kind,
    pub duty: &'static str,
}

pub const MENTALIST: Role = Role {
    name: "mentalist",
    kind: Kind::Plan,
    duty: r#"Break the goal into the fewest tasks that reach it, each for one of the workers. Tasks are numbered from 1.
Answer with JSON only: {"thought": "…", "tasks": [{"task": "…", "worker": "…", "expected_outcome": "…", "depends_on": [numbers of earlier tasks]}]}"#,
};
pub const ORCHESTRATOR: Role = Role {
    name: "orchestrator",
    kind: Kind::Agent,
    duty: r#"Assign every task that is ready; they run in parallel. Retry a failed task with its feedback, give it to another worker, or leave it. Assign nothing to finish.
Answer with JSON only: {"thought": "…", "assignments": [{"task": number, "worker": "…", "instruction": "…"}]}"#,
};
pub const INSPECTOR: Role = Role {
    name: "inspector",
    kind: Kind::Review,
    duty: r#"Review the worker's result against the goal, the expected outcome and your check.
Answer with JSON only: {"thought": "…", "approved": true or false, "feedback": "what must change, if anything"}"#,
};
pub const FEEDBACK_COMBINER: Role = Role {
    name: "feedback_combiner",
    kind: Kind::Review,
    duty: r#"Merge the inspectors' comments into one instruction for the worker.
Answer with JSON only: {"thought": "…", "feedback": "…"}"#,
};
pub const RESPONSE_GENERATOR: Role = Role {
    name: "response_generator",
    kind: Kind::Agent,
    duty: "Answer the user from the tasks' results, in markdown. Say plainly what could not be done.",
};

#[derive(Deserialize)]
pub struct Plan {
    pub tasks: Vec<PlannedTask>,
}

#[derive(Deserialize)]
pub struct PlannedTask {
    pub task: String,
    pub worker: String,
    #[serde(default)]
    pub expected_outcome: String,
    #[serde(default)]
    pub depends_on: Vec<usize>,
}

#[derive(Deserialize)]
pub struct Orders {
    pub assignments: Vec<Assignment>,
}

#[derive(Deserialize)]
pub struct Assignment {
    pub task: usize,
    pub worker: Option<String>,
    pub instruction: Option<String>,
}

#[derive(Deserialize)]
pub struct Review {
    pub approved: bool,
    pub feedback: Option<String>,
}

#[derive(Deserialize)]
pub struct Feedback {
    pub feedback: String,
}

/// Why a role is asked again.
#[derive(Debug, thiserror::Error)]
pub enum Unusable {
    #[error("it holds no JSON object")]
    NoJson,
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error(transparent)]
    Worker(#[from] UnknownName),
    #[error("a plan has at most {0} tasks")]
    TooManyTasks(usize),
    #[error("task {0} may depend only on earlier tasks")]
    DependsOnLater(usize),
    #[error("none of those tasks is ready")]
    NoneReady,
}
