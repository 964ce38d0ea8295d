//! What differs between the protocols of remote agents.

use formats::sources::Target;
use reqwest::RequestBuilder;
use serde_json::Value;
use trace::{SpanUpdate, Time, Verdict};

use crate::{
    agent::run::{Run, Stop},
    journal::{Context, Decided, StepId},
    pause::{Withheld, released_arguments},
};

pub trait Dialogue: Send {
    fn push(&mut self, event: &Value, at: Time);

    /// The whole of each span that the events have changed since the last call.
    fn take_changed(&mut self) -> Vec<SpanUpdate>;

    /// The decisions that the next request delivers.
    fn take_answers(&mut self, answers: Vec<Answered>);

    /// The request that starts a leg: the user's message, or the answers to a pause.
    fn request(&self, leg: u32) -> Result<RequestBuilder, Stop>;

    /// Writes what the next turn needs, once this one has ended well.
    fn remember(&self, after: &mut Context);
}

pub fn target(run: &Run) -> Target {
    Target { turn_id: run.turn_id.clone(), root_id: StepId::root().to_string() }
}

pub struct Answered {
    pub span: SpanUpdate,
    pub decided: Decided,
}

impl Answered {
    pub fn attribute(&self, name: &str) -> &Value {
        self.span.attributes.as_ref().and_then(|attributes| attributes.get(name)).unwrap_or(&Value::Null)
    }

    /// The arguments to deliver. Fails if the decision must not be acted on.
    pub fn arguments(&self) -> Result<Value, Stop> {
        let asked = self.span.input.clone().unwrap_or_default();
        let name = self.span.name.as_deref().unwrap_or_default();
        match self.decided.verdict {
            Verdict::Approve => released_arguments(&self.decided, name, &asked).map_err(Stop::failed),
            Verdict::Answer if self.decided.is_unreliable => Err(Stop::failed(Withheld::Unreliable)),
            Verdict::Answer | Verdict::Reject => Ok(asked),
        }
    }
}
