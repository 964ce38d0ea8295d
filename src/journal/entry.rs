//! The entries of a journal. These types are a stored format: add fields with defaults, and remove none.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use trace::{
    Decision, Image, Time, Usage, Verdict,
    message::{Message, Part, Role},
    text_of,
};

use super::{outcome::ToolCallRecord, recipe::Recipe, state::State, step::StepId};

// Tagged externally: with `arbitrary_precision`, serde cannot read a float inside `#[serde(tag = "…")]`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(clippy::large_enum_variant, reason = "the large ones are the calls, which most entries are")]
pub enum Entry {
    Request(Box<Request>),
    /// What the turn began with.
    Before(Context),
    /// What the next turn begins with.
    After(Context),
    Model(StepId, ModelCall),
    Tool(StepId, ToolCallRecord),
    /// A tool, or a request to a remote agent, has begun. It is never begun again.
    Started(StepId),
    Paused(StepId),
    Decision(StepId, Decided),
    /// Of the agent or team that works within this step.
    Clock(StepId, Clock),
    /// The events of one request to a remote agent, which ended in a pause.
    Leg(StepId, Vec<(Time, Value)>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Request {
    pub agent: String,
    pub recipe: Recipe,
    pub conversation_id: String,
    pub user_id: Option<String>,
    pub text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
    pub trigger: Option<Fired>,
    pub step_mode: bool,
    pub debug: Option<u8>,
    pub fork: Option<Forked>,
    /// The label of the test run that it belongs to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub test_run: Option<String>,
}

impl Request {
    /// The message that begins the turn. A trace may have none.
    pub fn opening(&self) -> Option<Message> {
        match &self.recipe {
            Recipe::Trace(trace) if trace.opening.text() == self.text => {
                Some(trace.opening.clone()).filter(|message| !message.parts.is_empty())
            }
            _ => Some(self.with_images(self.user_text())),
        }
    }

    /// A user's message with this text, and the images that came with the request.
    pub fn with_images(&self, text: String) -> Message {
        let text = Some(Part::Text(text.clone())).filter(|_| !text.trim().is_empty() || self.images.is_empty());
        Message {
            role: Role::User,
            parts: text.into_iter().chain(self.images.iter().cloned().map(Part::Image)).collect(),
        }
    }

    /// What the model is told that the user said.
    pub fn user_text(&self) -> String {
        match &self.trigger {
            Some(Fired { event, payload, .. }) => {
                format!("{}\n\nEvent {event}: {}", self.text, text_of(payload)).trim().into()
            }
            None => self.text.clone(),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fired {
    pub name: String,
    pub event: String,
    pub payload: Value,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Forked {
    pub turn_id: String,
    pub reused: BTreeSet<StepId>,
    /// The tool call whose result was replaced.
    pub edited: Option<StepId>,
    /// The calls that really ran in the original, and in the turns that it was forked from.
    #[serde(default)]
    pub already_ran: Vec<ToolCallRecord>,
}

/// A conversation between two turns.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Context {
    pub agent: String,
    /// As the user gave them, where the turns have pseudonyms.
    pub conversation_id: Option<String>,
    pub user_id: Option<String>,
    pub history: Vec<Message>,
    /// Where each turn's messages begin, so that a deleted turn's can be forgotten.
    pub turn_starts: Vec<TurnStart>,
    /// The same conversation as an AG-UI agent knows it, if one answered last.
    pub thread: Vec<Value>,
    pub state: State,
    /// A fork has its own copy of bot and user state.
    pub isolated: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TurnStart {
    pub turn_id: String,
    /// A position in the history.
    pub at: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ModelCall {
    /// The attempt that ended the step.
    pub attempt: u32,
    /// Exactly what goes back to the model in the next request.
    pub message: Message,
    pub model: String,
    pub usage: Option<Usage>,
    pub cost_usd: Option<f64>,
    pub is_demo: bool,
    pub ttft_ms: Option<f64>,
    pub finish_reason: Option<String>,
    /// A few words on how it ended, where that was not as usual.
    pub note: Option<String>,
    pub error: Option<String>,
    /// It came from an imported file, so nobody here has chosen to let its calls run.
    #[serde(default)]
    pub is_imported: bool,
    /// Of a program's request that holds a secret, to tell it from another that is masked alike. Only kept sealed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request_print: Option<String>,
}

impl ModelCall {
    /// A call of which only the reply is known.
    pub fn of(model: &str, message: Message) -> Self {
        Self {
            attempt: 1,
            message,
            model: model.into(),
            usage: None,
            cost_usd: None,
            is_demo: false,
            ttft_ms: None,
            finish_reason: None,
            note: None,
            error: None,
            is_imported: false,
            request_print: None,
        }
    }
}

/// What a person chose for a paused call, and what they had before them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Decided {
    pub verdict: Verdict,
    pub reason: Option<String>,
    pub shown_name: Option<String>,
    /// The arguments on the card, with their secrets masked.
    pub shown: Value,
    /// What the person made of `shown`.
    pub edited: Option<Value>,
    /// In a list, so that a result of null differs from none.
    pub output: Option<[Value; 1]>,
    /// The person was told that the tool would be sent a mask.
    pub accepts_masks: bool,
    /// It came from an imported file, or what was typed was sealed with another key.
    pub is_unreliable: bool,
}

/// As another program reads it from the call's span.
impl From<Decision> for Decided {
    fn from(decision: Decision) -> Self {
        Self {
            verdict: decision.decision,
            reason: decision.reason,
            shown_name: None,
            shown: decision.original_input.unwrap_or_default(),
            edited: decision.input,
            output: decision.output.map(|output| [output]),
            accepts_masks: false,
            is_unreliable: false,
        }
    }
}

impl Decided {
    pub fn output(&self) -> Option<&Value> {
        self.output.as_ref().map(|[output]| output)
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Clock {
    /// Before the run last paused.
    pub worked_seconds: f64,
    pub has_run_out: bool,
}
