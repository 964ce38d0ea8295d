//! What every source is turned into: a partial statement about one span.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Decision, Image, Kind, Object, Pause, Prepared, Score, SpanDetail, Status, TeamRole, Time, Turn, Usage, is_default,
};

/// An omitted field keeps its value.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct SpanUpdate {
    pub turn_id: String,
    pub id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<Kind>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<Status>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost_usd: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input_cost_usd: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_cost_usd: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub credits: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api_calls: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ttft_ms: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<TeamRole>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pause: Option<Box<Pause>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub simulated: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub folded: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub root: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reused: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(ignore))]
    pub proxied: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(ignore))]
    pub repeats: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(ignore))]
    pub remote_parent: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(ignore))]
    pub inferred: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(ignore))]
    pub call_id: Option<String>,
    /// Takes back the span's ending. A proxy learns only from the next request that a turn was not over.
    #[serde(default, skip_serializing_if = "is_default")]
    #[cfg_attr(feature = "openapi", schema(ignore))]
    pub reopens: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thought: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task: Option<String>,
    /// Merged key by key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attributes: Option<Object>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub images: Option<Vec<Image>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decision: Option<Box<Decision>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub environment: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conversation_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release: Option<String>,
    /// Added to the turn's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tags: Option<Vec<String>>,
    /// Merged into the turn's, key by key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metadata: Option<Object>,
    /// The version of the turn's system prompt, where the sender has its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prompt: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[cfg_attr(feature = "openapi", schema(ignore))]
    pub scores: Vec<Score>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(ignore))]
    pub test_run: Option<String>,
    /// The id of the turn that this one is a fork of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub forked_from: Option<String>,
    /// Added to the turn's warnings.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// Other ids of this same turn.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[cfg_attr(feature = "openapi", schema(ignore))]
    pub same_turn_as: Vec<String>,
    /// What the model's provider called the reply and its tool calls. Two senders that name one saw the same turn.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[cfg_attr(feature = "openapi", schema(ignore))]
    pub provider_ids: Vec<String>,
    /// Messages of a model call's input that come one at a time. Their keys give their order.
    #[serde(skip)]
    pub message_pieces: BTreeMap<String, Value>,
    /// Set by the server once it has redacted the update and [merged it alone](Self::merge_alone).
    #[serde(skip)]
    pub prepared: Option<Box<Prepared>>,
}

impl SpanUpdate {
    pub fn new(turn_id: impl Into<String>, id: impl Into<String>) -> Self {
        Self { turn_id: turn_id.into(), id: id.into(), ..Self::default() }
    }

    /// Carries all that a turn holds beyond its spans.
    pub fn label_as(&mut self, turn: &Turn) {
        self.project.clone_from(&turn.project);
        self.environment.clone_from(&turn.environment);
        self.conversation_id.clone_from(&turn.conversation_id);
        self.user_id.clone_from(&turn.user_id);
        self.release.clone_from(&turn.release);
        self.tags = Some(turn.tags.clone()).filter(|tags| !tags.is_empty());
        self.metadata = Some(turn.metadata.clone()).filter(|metadata| !metadata.is_empty());
        self.prompt.clone_from(&turn.prompt);
        self.scores.clone_from(&turn.scores);
        self.test_run.clone_from(&turn.test_run);
        self.forked_from.clone_from(&turn.forked_from);
        self.warnings.clone_from(&turn.warnings);
    }

    /// The status that this update ends its span with, if it does.
    pub fn ending(&self) -> Option<Status> {
        match self.status {
            Some(status) => status.is_finished().then_some(status),
            None => self.ended_at.map(|_| if self.error.is_some() { Status::Error } else { Status::Ok }),
        }
    }
}

/// The one update that recreates a stored span.
impl From<SpanDetail> for SpanUpdate {
    fn from(SpanDetail { span, payload }: SpanDetail) -> Self {
        let flag = |set: bool| set.then_some(true);
        Self {
            parent_id: span.parent_id,
            kind: Some(span.kind),
            name: Some(span.name),
            status: Some(span.status),
            started_at: Some(span.started_at),
            ended_at: span.ended_at,
            agent: span.agent,
            model: span.model,
            usage: span.usage,
            cost_usd: span.cost_usd,
            input_cost_usd: span.input_cost_usd,
            output_cost_usd: span.output_cost_usd,
            credits: span.credits,
            api_calls: span.api_calls,
            ttft_ms: span.ttft_ms,
            exit_reason: span.exit_reason,
            note: span.note,
            role: span.role,
            pause: span.pause,
            simulated: flag(span.simulated),
            folded: flag(span.folded),
            root: flag(span.root),
            reused: flag(span.reused),
            proxied: flag(span.proxied),
            repeats: span.repeats,
            remote_parent: flag(span.remote_parent),
            inferred: flag(span.inferred),
            call_id: span.call_id,
            input: payload.input,
            output: payload.output,
            error: payload.error,
            thought: payload.thought,
            task: payload.task,
            attributes: (!payload.attributes.is_empty()).then_some(payload.attributes),
            images: (!payload.images.is_empty()).then_some(payload.images),
            decision: payload.decision,
            ..Self::new(span.turn_id, span.id)
        }
    }
}
