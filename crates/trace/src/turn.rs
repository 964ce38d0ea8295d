//! One exchange with an agent, as lists, events and the API show it.

use serde::{Deserialize, Serialize};

use crate::{
    Object, Score, Status, Time,
    flags::{Flag, FlaggedStep},
    is_default,
};

/// Who writes a turn. That decides what silence means, and what a person can do to it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub enum Origin {
    /// An agent or team that this server runs.
    BuiltIn,
    /// An agent elsewhere that this server drives.
    Remote,
    /// A program that this server starts, and watches through its proxy.
    Program,
    /// A sender that reports starts and beats while it works.
    #[default]
    Live,
    /// A sender that reports only finished spans.
    Batch,
    File,
}

impl Origin {
    pub fn is_own(self) -> bool {
        matches!(self, Self::BuiltIn | Self::Remote | Self::Program)
    }

    /// How long its sender may say nothing while the turn is open. The server's own runs have a lease instead.
    pub fn patience_ms(self) -> Option<f64> {
        match self {
            Self::BuiltIn | Self::Remote | Self::Program => None,
            Self::Live => Some(5_000.0),
            Self::Batch => Some(60_000.0),
            Self::File => Some(0.0),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Turn {
    pub id: String,
    pub project: Option<String>,
    pub environment: Option<String>,
    pub conversation_id: Option<String>,
    pub user_id: Option<String>,
    pub release: Option<String>,
    pub tags: Vec<String>,
    pub metadata: Object,
    /// The version of the main system prompt: the sender's own, or else a short hash.
    pub prompt: Option<String>,
    /// Signs of trouble, once the turn has stopped running.
    pub flags: Vec<Flag>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub flagged_steps: Vec<FlaggedStep>,
    pub scores: Vec<Score>,
    /// The label of the test run that it belongs to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub test_run: Option<String>,
    /// The name of the key that sent or started it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key_name: Option<String>,
    /// The tool of each call that waits for a person.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub waiting_calls: Vec<String>,
    pub origin: Origin,
    /// The root span's name.
    pub name: String,
    pub status: Status,
    pub stale: bool,
    pub error_count: u64,
    /// Why the turn failed or is incomplete.
    pub error: Option<String>,
    pub user_message: Option<String>,
    pub final_text: Option<String>,
    pub started_at: Time,
    pub duration_ms: Option<f64>,
    pub iterations: u64,
    pub llm_calls: u64,
    pub agents: Vec<String>,
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
    pub cost_usd: Option<f64>,
    pub cost_incomplete: bool,
    pub credits: Option<f64>,
    pub api_calls: Option<u64>,
    pub span_count: usize,
    pub revision: u32,
    /// What a reader should know about how complete or exact the turn is.
    pub warnings: Vec<String>,
    /// The event type, when a trigger started the turn.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trigger: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub forked_from: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub simulated: bool,
    /// One of the two texts is cut short here.
    #[serde(skip_serializing_if = "is_default")]
    pub shortened: bool,
    /// In search results: the text around the match.
    #[serde(rename = "match", skip_serializing_if = "Option::is_none")]
    pub snippet: Option<String>,
}

impl Turn {
    pub fn title(&self) -> &str {
        let name = Some(self.name.as_str()).filter(|name| !name.is_empty());
        self.user_message.as_deref().or(name).or(self.agents.first().map(String::as_str)).unwrap_or(&self.id)
    }
}

/// What a turn holds beyond its spans.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Head {
    pub id: String,
    pub project: Option<String>,
    pub environment: Option<String>,
    pub conversation_id: Option<String>,
    pub user_id: Option<String>,
    pub origin: Origin,
    pub forked_from: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub release: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub tags: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub metadata: Object,
    /// The sender's own version of it.
    #[serde(skip_serializing_if = "is_default")]
    pub prompt: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub scores: Vec<Score>,
    #[serde(skip_serializing_if = "is_default")]
    pub test_run: Option<String>,
    /// A key of its project has written to it, so nothing moves it to another.
    #[serde(skip_serializing_if = "is_default")]
    pub is_project_fixed: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub key_name: Option<String>,
    /// When a named key stopped it, and that key's name.
    #[serde(skip_serializing_if = "is_default")]
    pub stopped_by: Option<(Time, String)>,
    pub revision: u32,
    /// When its sender was last heard, once it has been silent too long.
    pub silent_since: Option<Time>,
    /// Its sender has asked for a decision, and so is expected to go on asking while a call is paused.
    #[serde(skip_serializing_if = "is_default")]
    pub is_polled: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct TurnPage {
    pub turns: Vec<Turn>,
    pub next_cursor: Option<String>,
    /// Of all pages together. Above 10,000 it may be an estimate.
    #[serde(default)]
    pub total: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub total_is_estimate: bool,
    /// Names each parameter that was ignored.
    #[serde(default)]
    pub warnings: Vec<String>,
    /// Names the turns that are left out because they cannot be read.
    #[serde(skip)]
    pub damaged: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub enum TaskStatus {
    Running,
    Done,
    Failed,
    Skipped,
    /// Its turn was stopped while it ran.
    Cancelled,
    #[default]
    #[serde(other)]
    Pending,
}

/// A plan span's output is a list of these.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct PlanTask {
    pub task: String,
    pub worker: String,
    pub expected_outcome: String,
    pub status: TaskStatus,
    /// The numbers, from 1, of the tasks that come first.
    #[serde(skip_serializing_if = "is_default")]
    pub depends_on: Vec<usize>,
    #[serde(skip_serializing_if = "is_default")]
    pub attempts: u32,
}

impl PlanTask {
    /// How the task stands once its turn has ended, perhaps by being stopped.
    pub fn settle(&mut self, turn: Status) {
        self.status = match self.status {
            unsettled if !turn.is_finished() => unsettled,
            TaskStatus::Running if turn == Status::Error => TaskStatus::Failed,
            TaskStatus::Running => TaskStatus::Cancelled,
            TaskStatus::Pending => TaskStatus::Skipped,
            settled => settled,
        };
    }
}

/// A conversation, as History lists it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ConversationEntry {
    pub id: String,
    /// Of its first turn, so that it keeps its name.
    pub title: String,
    pub agent: Option<String>,
    pub turns: u64,
    pub last_at: Time,
}
