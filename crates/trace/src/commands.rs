//! What a person can ask of an agent, as the pages, the command line and the API all send it.
//! Unknown fields are refused, since a misspelt edit or `step_mode` would let a tool run as it was.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, de::Error};
use serde_json::Value;

use crate::{Image, Object, Time, Usage, Verdict, message::Settings, pause::given};

pub const LONGEST_MESSAGE: usize = 100_000;
pub const MOST_IMAGES: usize = 8;
/// Of all of a message's images together.
pub const MOST_IMAGE_BYTES: usize = 20 << 20;
/// Those that every model API takes.
pub const IMAGE_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct SendMessage {
    #[serde(default)]
    pub text: String,
    /// For an agent or a team whose loop the server runs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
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
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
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
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Decide {
    pub decision: Verdict,
    /// Other arguments to run with.
    pub input: Option<Value>,
    /// The result, with the decision `answer`.
    #[serde(default, deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    pub output: Option<Value>,
    pub reason: Option<String>,
}

impl From<Verdict> for Decide {
    fn from(decision: Verdict) -> Self {
        Self { decision, input: None, output: None, reason: None }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Fork {
    /// Null is a result like any other.
    #[serde(deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    pub output: Option<Value>,
    pub message: Option<String>,
    pub instructions: Option<String>,
    pub model: Option<String>,
    /// By default, as in the original turn.
    pub step_mode: Option<bool>,
    /// With `output`: also undo what the replaced result did to the state.
    pub drop_effects: bool,
}

/// What a fork from one step starts with.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ForkOptions {
    /// The user's message, if no step that answered it would be reused.
    pub message: Option<String>,
    pub instructions: String,
    pub model: String,
    pub step_mode: bool,
    /// The result of the step, if it is a tool call.
    pub result: Option<String>,
    pub is_result_json: bool,
    /// What that result wrote to the state.
    pub effects: Option<Value>,
    /// What the fork will really run.
    pub consequences: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Replay {
    pub messages: Option<Vec<Value>>,
    pub model: Option<String>,
    /// In place of the original's, each with `name`, `description` and `parameters`.
    pub tools: Option<Vec<Value>>,
    /// In place of the original's.
    #[cfg_attr(feature = "openapi", schema(value_type = Option<Object>))]
    #[serde(deserialize_with = "known_settings")]
    pub settings: Option<Settings>,
}

fn known_settings<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Settings>, D::Error> {
    const KNOWN: [&str; 4] = ["temperature", "max_output_tokens", "reasoning_effort", "extra"];
    let Some(given) = Option::<Object>::deserialize(deserializer)? else { return Ok(None) };
    if let Some(key) = given.keys().find(|key| !KNOWN.contains(&key.as_str())) {
        return Err(D::Error::unknown_field(key, &KNOWN));
    }
    Settings::deserialize(Value::from(given)).map(Some).map_err(D::Error::custom)
}

/// One prompt over many turns. Each goes on from its first model call, and its tools answer from its trace.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct TryPrompt {
    pub label: String,
    pub turn_ids: Vec<String>,
    /// By default each turn's own, as for `model` and `settings`.
    pub instructions: Option<String>,
    pub model: Option<String>,
    #[cfg_attr(feature = "openapi", schema(value_type = Option<Object>))]
    #[serde(deserialize_with = "known_settings")]
    pub settings: Option<Settings>,
    /// Statements that each new turn must bear out.
    pub judge: Vec<String>,
    pub judge_model: Option<String>,
    pub repeat: Option<u32>,
    /// The label of a run to compare with.
    pub baseline: Option<String>,
}

/// What a conversation's next turn would begin with, with its secrets masked.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ConversationState {
    pub agent: String,
    pub user_id: Option<String>,
    pub bot: Object,
    pub user: Object,
    pub conversation: Object,
    /// It is a fork, with its own copy of `bot` and `user`.
    pub isolated: bool,
    /// The scopes that the model may write.
    pub writable_scopes: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct EditState {
    /// `bot`, `user` or `conversation`.
    pub scope: String,
    /// The keys to replace. Null removes one.
    pub values: Object,
    /// Remove every other key.
    pub reset: bool,
    /// By default the conversation's, as for `user_id`.
    pub agent: Option<String>,
    pub user_id: Option<String>,
}

/// The `trigger` of a turn that records an edit of the state, and of one that records a reset.
pub const STATE_EDITS: [&str; 2] = ["state.edited", "state.reset"];

/// A call that waits for a person.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct WaitingCall {
    pub turn_id: String,
    pub tool: String,
    pub turn_title: String,
    pub since: Time,
}

/// A step that holds what was searched for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hit {
    pub span_id: String,
    /// The text around each match.
    pub passages: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ModelAnswer {
    pub model: Option<String>,
    pub output: Option<Value>,
    pub usage: Option<Usage>,
    pub cost_usd: Option<f64>,
    pub duration_ms: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Replayed {
    pub original: ModelAnswer,
    pub replay: ModelAnswer,
    /// How the request differed from the original, beyond what was asked for.
    pub notes: Vec<String>,
}

/// What there is to talk to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Roster {
    pub agents: Vec<AgentCard>,
    pub triggers: Vec<TriggerCard>,
    /// Tools that pause before every call, in all conversations.
    pub breakpoints: Vec<String>,
    /// The same, by the id of the one conversation that they apply to.
    pub conversation_breakpoints: BTreeMap<String, Vec<String>>,
    /// The server has a token. A message with no `user_id` then shares no `user` state.
    pub is_shared: bool,
    /// The configuration file in force, if there is one.
    pub config_file: Option<String>,
    /// What is wrong with the configuration file, while an earlier version of it is serving.
    pub config_error: Option<String>,
    /// USD per million input and output tokens.
    pub demo_rate: [f64; 2],
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub enum AgentKind {
    #[default]
    Agent,
    Team,
    Agno,
    AgUi,
    Program,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct AgentCard {
    pub name: String,
    pub description: String,
    pub kind: AgentKind,
    pub model: Option<String>,
    pub prompts: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct TriggerCard {
    pub name: String,
    pub event: String,
    pub agent: String,
    pub example: Value,
    /// A cron expression, in UTC.
    pub schedule: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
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

/// The problem of an export whose last line says that more follow.
pub const CUT_EXPORT: &str = "the export is cut off: its last line says that more follow";

impl Imported {
    /// Adds the next part of an export, which shows that the one before was not its end.
    pub fn go_on_with(&mut self, part: &Self) {
        self.problems.retain(|problem| problem != CUT_EXPORT);
        self.add(part);
    }

    pub fn add(&mut self, part: &Self) {
        self.turns += part.turns;
        self.spans += part.spans;
        self.new_spans += part.new_spans;
        self.skipped += part.skipped;
        for problem in &part.problems {
            if self.problems.len() < PROBLEMS_KEPT && !self.problems.contains(problem) {
                self.problems.push(problem.clone());
            }
        }
    }

    pub fn summary(&self) -> String {
        let [turns, spans] =
            [(self.turns, "turn"), (self.spans, "span")].map(|(n, noun)| crate::format::count(n as u64, noun));
        format!("{}: {turns}, {spans}, {} new", self.format, self.new_spans)
    }
}

/// A fork's conversation before its first turn, which is stored with that turn.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ForkOrigin {
    pub model: String,
    /// What the user and the agent said.
    pub earlier_messages: Vec<(crate::message::Role, String)>,
}

/// What a deletion took.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Deleted {
    pub deleted_turns: usize,
}

/// In spans.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ImportProgress {
    pub done: usize,
    pub total: usize,
}
