//! What every source is turned into: a partial statement about one span.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Decision, Image, Kind, Object, Pause, SpanDetail, Status, TeamRole, Time, Usage};

macro_rules! span_update {
    ($($(#[$doc:meta])* $field:ident: $type:ty,)*) => {
        /// An omitted field keeps its value.
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
        pub struct SpanUpdate {
            pub turn_id: String,
            pub id: String,
            $($(#[$doc])* #[serde(default, skip_serializing_if = "Option::is_none")] pub $field: Option<$type>,)*
        }
    };
}

span_update! {
    parent_id: String,
    kind: Kind,
    name: String,
    status: Status,
    started_at: Time,
    ended_at: Time,
    agent: String,
    model: String,
    usage: Usage,
    cost_usd: f64,
    input_cost_usd: f64,
    output_cost_usd: f64,
    credits: f64,
    api_calls: u32,
    ttft_ms: f64,
    exit_reason: String,
    note: String,
    role: TeamRole,
    pause: Box<Pause>,
    simulated: bool,
    folded: bool,
    root: bool,
    reused: bool,
    input: Value,
    output: Value,
    error: String,
    thought: String,
    task: String,
    /// Merged key by key.
    attributes: Object,
    images: Vec<Image>,
    decision: Box<Decision>,
    project: String,
    environment: String,
    conversation_id: String,
    user_id: String,
    /// The id of the turn that this one is a fork of.
    forked_from: String,
}

impl SpanUpdate {
    pub fn new(turn_id: impl Into<String>, id: impl Into<String>) -> Self {
        Self { turn_id: turn_id.into(), id: id.into(), ..Self::default() }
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
