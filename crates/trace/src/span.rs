//! One step of a turn: the light part that lists and events carry, and the payload that loads on demand.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Decision, Object, Pause, Preview, Time, gist::Gist, is_default};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub enum Kind {
    Handler,
    Trigger,
    Agent,
    Iteration,
    Llm,
    Tool,
    Knowledge,
    Message,
    State,
    Reasoning,
    Plan,
    Review,
    #[default]
    Other,
}

impl Kind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Handler => "handler",
            Self::Trigger => "trigger",
            Self::Agent => "agent",
            Self::Iteration => "iteration",
            Self::Llm => "llm",
            Self::Tool => "tool",
            Self::Knowledge => "knowledge",
            Self::Message => "message",
            Self::State => "state",
            Self::Reasoning => "reasoning",
            Self::Plan => "plan",
            Self::Review => "review",
            Self::Other => "other",
        }
    }

    /// As a card says it.
    pub fn label(self) -> &'static str {
        match self {
            Self::Handler => "Handler",
            Self::Trigger => "Trigger",
            Self::Agent => "Agent",
            Self::Iteration => "Iteration",
            Self::Llm => "Model",
            Self::Tool => "Tool",
            Self::Knowledge => "Knowledge",
            Self::Message => "Message",
            Self::State => "State",
            Self::Reasoning => "Reasoning",
            Self::Plan => "Plan",
            Self::Review => "Review",
            Self::Other => "Span",
        }
    }

    pub fn is_tool_call(self) -> bool {
        matches!(self, Self::Tool | Self::Knowledge)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub enum Status {
    #[default]
    Running,
    Paused,
    Ok,
    Error,
    Cancelled,
    Incomplete,
}

impl Status {
    pub const ALL: [Self; 6] = [Self::Running, Self::Paused, Self::Ok, Self::Error, Self::Cancelled, Self::Incomplete];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Paused => "paused",
            Self::Ok => "ok",
            Self::Error => "error",
            Self::Cancelled => "cancelled",
            Self::Incomplete => "incomplete",
        }
    }

    pub fn is_finished(self) -> bool {
        !matches!(self, Self::Running | Self::Paused)
    }
}

/// What an agent is to its team.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub enum TeamRole {
    /// It was given a task. What it says goes to the team, and not to the user.
    Member,
    /// It runs the team, or speaks for it.
    Lead,
}

/// Cached and cache-write tokens are a share of the input, and reasoning tokens a share of the output.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Usage {
    #[serde(alias = "prompt_tokens")]
    pub input_tokens: Option<u64>,
    #[serde(alias = "completion_tokens")]
    pub output_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cached_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cache_write_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reasoning_tokens: Option<u64>,
}

impl Usage {
    /// No real call comes near this, and it keeps every sum inside 64 bits.
    const MOST_TOKENS: u64 = 1 << 40;

    pub fn cache_tokens(self) -> u64 {
        self.cached_tokens.unwrap_or(0).saturating_add(self.cache_write_tokens.unwrap_or(0))
    }

    /// For a sender whose input leaves the cache out.
    pub fn with_cache_added(self) -> Self {
        Self { input_tokens: self.input_tokens.map(|n| n.saturating_add(self.cache_tokens())), ..self }
    }

    /// For a sender whose output leaves the thinking out.
    pub fn with_reasoning_added(self) -> Self {
        Self { output_tokens: self.output_tokens.map(|n| n.saturating_add(self.reasoning_tokens.unwrap_or(0))), ..self }
    }

    /// `None` when it counts nothing. A share that is larger than its whole was left out of it by the sender.
    pub fn normalized(self) -> Option<Self> {
        let share = |tokens: Option<u64>| tokens.filter(|&n| n > 0).map(|n| n.min(Self::MOST_TOKENS));
        let (cached_tokens, cache_write_tokens) = (share(self.cached_tokens), share(self.cache_write_tokens));
        let cache = cached_tokens.unwrap_or(0) + cache_write_tokens.unwrap_or(0);
        let input_tokens = self.input_tokens.map(|n| if cache > n { n + cache } else { n.min(Self::MOST_TOKENS * 4) });
        let reasoning_tokens = share(self.reasoning_tokens);
        let thinking = reasoning_tokens.unwrap_or(0);
        let output_tokens =
            self.output_tokens.map(|n| if thinking > n { n + thinking } else { n.min(Self::MOST_TOKENS * 2) });
        input_tokens.or(output_tokens)?;
        Some(Self { input_tokens, output_tokens, cached_tokens, cache_write_tokens, reasoning_tokens })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Span {
    pub turn_id: String,
    pub id: String,
    pub parent_id: Option<String>,
    pub kind: Kind,
    pub name: String,
    pub status: Status,
    pub started_at: Time,
    pub ended_at: Option<Time>,
    pub agent: Option<String>,
    pub model: Option<String>,
    pub usage: Option<Usage>,
    pub cost_usd: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input_cost_usd: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_cost_usd: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub credits: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api_calls: Option<u32>,
    /// Time to first token.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ttft_ms: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_reason: Option<String>,
    /// A few words shown beside the name, such as a trigger's event type.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<TeamRole>,
    /// What a person can do about the call, while it waits for one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pause: Option<Box<Pause>>,
    /// How long it waited for a decision.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waited_ms: Option<f64>,
    /// The cost is at the demo rate; nobody pays it.
    #[serde(skip_serializing_if = "is_default")]
    pub simulated: bool,
    /// Framework plumbing, hidden unless raw spans are asked for.
    #[serde(skip_serializing_if = "is_default")]
    pub folded: bool,
    /// Stands for the turn although it has a parent.
    #[serde(skip_serializing_if = "is_default")]
    pub root: bool,
    /// Its parent is another process's and has not come, so meanwhile it may stand for the turn.
    #[serde(skip_serializing_if = "is_default")]
    pub remote_parent: bool,
    /// No sender told of it. It was worked out from another span's contents.
    #[serde(skip_serializing_if = "is_default")]
    pub inferred: bool,
    /// What the model's provider called this reply or this tool call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call_id: Option<String>,
    /// Copied from the turn this one was forked from, so neither run nor billed.
    #[serde(skip_serializing_if = "is_default")]
    pub reused: bool,
    /// It was worked out from a program's model traffic.
    #[serde(skip_serializing_if = "is_default")]
    pub proxied: bool,
    /// The id of another span that tells of the same call. Only that one counts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repeats: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub stale: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub image_count: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input_preview: Option<Preview>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_preview: Option<Preview>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error_preview: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thought_preview: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task_preview: Option<String>,
    /// What the flags are worked out from. Its content may change.
    #[serde(skip_serializing_if = "is_default")]
    #[cfg_attr(feature = "openapi", schema(value_type = Object))]
    pub gist: Gist,
    /// The turn's revision when this last changed. Of two copies, the higher is the newer.
    pub revision: u32,
}

impl Span {
    /// The `exit_reason` of a graph that returned its state with no answer in it. Nothing said within it is the answer.
    pub const NO_ANSWER: &str = "no_answer";

    /// When the work began: at the start, or once a person had decided.
    pub fn working_since(&self) -> Time {
        let decided_at = self.started_at.plus_ms(self.waited_ms.unwrap_or(0.0));
        self.ended_at.map_or(decided_at, |end| decided_at.min(end).max(self.started_at))
    }

    /// Leaves out the wait for a decision.
    pub fn duration_ms(&self) -> Option<f64> {
        self.ended_at.map(|end| end.ms_since(self.working_since()))
    }

    pub fn may_be_root(&self) -> bool {
        self.root || self.parent_id.is_none() || self.remote_parent
    }

    /// An agent that its team gave a task, as opposed to one of the roles that run the team.
    pub fn is_member(&self) -> bool {
        match self.role {
            Some(role) => role == TeamRole::Member,
            None => self.kind == Kind::Agent && self.task_preview.is_some() && !self.may_be_root(),
        }
    }

    /// A call that waits for a person, as opposed to an ancestor that waits for that call.
    pub fn awaits_decision(&self, all: &[impl AsRef<Span>]) -> bool {
        let is_paused_child =
            |other: &Span| other.status == Status::Paused && other.parent_id.as_ref() == Some(&self.id);
        self.status == Status::Paused && self.kind.is_tool_call() && !all.iter().any(|s| is_paused_child(s.as_ref()))
    }

    /// Start order; the id breaks ties so that arrival order never shows.
    pub fn order(&self) -> (Time, &str) {
        (self.started_at, &self.id)
    }
}

impl AsRef<Span> for Span {
    fn as_ref(&self) -> &Span {
        self
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Payload {
    pub input: Option<Value>,
    pub output: Option<Value>,
    pub error: Option<String>,
    pub thought: Option<String>,
    pub task: Option<String>,
    pub attributes: Object,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decision: Option<Box<Decision>>,
    /// The messages of `input`, where they arrived one at a time. Stored, and not served.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[cfg_attr(feature = "openapi", schema(ignore))]
    pub message_pieces: BTreeMap<String, Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Image {
    pub mime_type: String,
    /// Base64.
    pub data: String,
}

/// On the wire the two parts are one object; see [`SpanDetail::to_json`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SpanDetail {
    pub span: Span,
    pub payload: Payload,
}

impl SpanDetail {
    pub fn to_json(&self) -> serde_json::Result<Vec<u8>> {
        joined_json(&self.span, &self.payload)
    }

    pub fn from_json(json: &str) -> serde_json::Result<Self> {
        Ok(Self { span: serde_json::from_str(json)?, payload: serde_json::from_str(json)? })
    }
}

/// Two structs as one JSON object. Reading them back with serde's `flatten` would lose numbers' digits.
pub(super) fn joined_json(first: &impl Serialize, second: &impl Serialize) -> serde_json::Result<Vec<u8>> {
    #[derive(Serialize)]
    struct Joined<A, B> {
        #[serde(flatten)]
        first: A,
        #[serde(flatten)]
        second: B,
    }
    serde_json::to_vec(&Joined { first, second })
}
