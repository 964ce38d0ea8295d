//! What a person can ask of an agent, as the pages, the command line and the API all send it.
//! Unknown fields are refused, since a misspelt edit or `step_mode` would let a tool run as it was.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Usage, Verdict, pause::given};

pub const LONGEST_MESSAGE: usize = 100_000;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SendMessage {
    pub text: String,
    /// By default the conversation's agent, or else the first in the configuration.
    pub agent: Option<String>,
    pub user_id: Option<String>,
    /// Pause before every tool call.
    #[serde(default)]
    pub step_mode: bool,
    pub debug: Option<u8>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FireEvent {
    #[serde(rename = "type")]
    pub event: String,
    #[serde(default)]
    pub payload: Value,
    pub conversation_id: Option<String>,
    pub user_id: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Decide {
    pub decision: Verdict,
    pub input: Option<Value>,
    /// The result, with the decision `answer`.
    #[serde(default, deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    pub output: Option<Value>,
    pub reason: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Fork {
    /// Null is a result like any other.
    #[serde(deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    pub output: Option<Value>,
    pub message: Option<String>,
    pub instructions: Option<String>,
    pub model: Option<String>,
    pub step_mode: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Replay {
    pub messages: Option<Vec<Value>>,
    pub model: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ModelAnswer {
    pub model: Option<String>,
    pub output: Option<Value>,
    pub usage: Option<Usage>,
    pub cost_usd: Option<f64>,
    pub duration_ms: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Replayed {
    pub original: ModelAnswer,
    pub replay: ModelAnswer,
}

/// What there is to talk to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Roster {
    pub agents: Vec<AgentCard>,
    pub triggers: Vec<TriggerCard>,
    /// Tools that pause before every call.
    pub breakpoints: Vec<String>,
    /// What is wrong with the configuration file, while an earlier version of it is serving.
    pub config_error: Option<String>,
    /// USD per million input and output tokens.
    pub demo_rate: [f64; 2],
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AgentCard {
    pub name: String,
    pub description: String,
    /// `agent`, `team`, `agno` or `ag_ui`.
    pub kind: String,
    pub model: Option<String>,
    pub prompts: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TriggerCard {
    pub name: String,
    pub event: String,
    pub agent: String,
    pub example: Value,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Imported {
    pub format: String,
    pub turns: usize,
    pub spans: usize,
    pub new_spans: usize,
    pub skipped: usize,
    pub problems: Vec<String>,
    /// The first hundred.
    pub turn_ids: Vec<String>,
}

pub const PROBLEMS_KEPT: usize = 10;

impl Imported {
    pub fn add(&mut self, part: &Self) {
        self.turns += part.turns;
        self.spans += part.spans;
        self.new_spans += part.new_spans;
        self.skipped += part.skipped;
        self.problems.extend(part.problems.iter().take(PROBLEMS_KEPT.saturating_sub(self.problems.len())).cloned());
    }

    pub fn summary(&self) -> String {
        let [turns, spans] =
            [(self.turns, "turn"), (self.spans, "span")].map(|(n, noun)| crate::format::count(n as u64, noun));
        format!("{}: {turns}, {spans}, {} new", self.format, self.new_spans)
    }
}

/// In spans.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ImportProgress {
    pub done: usize,
    pub total: usize,
}
