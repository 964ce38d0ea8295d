//! Checks what a person chose for a paused call, and stores it.

use formats::rules::unmask::{holds_mask, unmask};
use serde_json::{Value, json};
use trace::{Decision, GivenOutput, Origin, Pause, Span, SpanUpdate, Status, Turn, Verdict, commands::Decide};

use super::schema::{check_answer, check_arguments};
use crate::{
    config::Config,
    journal::{Decided, Entry, Journal, Outcome, StepId},
    live::{Condition, Control, Live, now},
    refusal::Refusal,
    store::RunChange,
};

pub const MASK_WARNING: &str = "The real value of a `[redacted]` is not available here, so the mask itself would be sent. Type the value in, or approve to send it as it is.";

pub const FROM_A_FILE: &str = "This call came from an imported file.";

fn not_paused() -> Refusal {
    Refusal::conflict("this call is not waiting for a decision; someone may have decided already")
}

struct Waiting {
    turn: Turn,
    span: Span,
    pause: Pause,
    /// The arguments as its card shows them.
    shown: Option<Value>,
}

/// Returns the turn's origin, which says who must act on the decision.
pub async fn decide(
    live: &Live,
    config: &Config,
    turn_id: &str,
    span_id: &str,
    choice: Decide,
) -> Result<Origin, Refusal> {
    let call = Waiting::load(live, config, turn_id, span_id).await?;
    let choice = call.checked(choice, live)?;
    if choice.decision == Verdict::Approve && call.turn.origin == Origin::BuiltIn {
        call.warn_of_lost_values(&choice, live).await?;
    }
    let update = call.decided_span(&choice, live.caller.key_name.clone());
    let mut control =
        Control { only_if: vec![Condition::Paused(span_id.into())], updates: vec![update], ..Control::of(turn_id) };
    if call.turn.origin.is_own() {
        control.journal.push(Journal::default().put(call.entry(choice), live));
        control.run = call.turn.conversation_id.clone().map(|conversation_id| RunChange::Park { conversation_id });
    }
    if live.control(control).await? { Ok(call.turn.origin) } else { Err(not_paused()) }
}

impl Waiting {
    async fn load(live: &Live, config: &Config, turn_id: &str, span_id: &str) -> Result<Self, Refusal> {
        let turn = live.listed_turn(turn_id).await?.ok_or_else(|| Refusal::no_turn(turn_id))?;
        let (span, payload) =
            live.stored_span(turn_id, span_id).await?.ok_or_else(|| Refusal::no_span(turn_id, span_id))?;
        if span.status != Status::Paused {
            return Err(not_paused());
        }
        let mut pause = span.pause.as_deref().cloned().unwrap_or_default();
        if turn.origin == Origin::File || !pause.answerable {
            return Err(Refusal::conflict(
                "this call waits in the agent's own program, and only that program can answer it",
            ));
        }
        if live.span(turn_id, span_id).await?.is_some_and(|shown| shown.span.stale) {
            return Err(Refusal::conflict("the program that waited for this decision has gone silent"));
        }
        if turn.origin == Origin::BuiltIn && pause.output != GivenOutput::Required {
            // Whichever version paused it, its tool is today's.
            pause.output = GivenOutput::Allowed;
            if let Some(tool) = config.tools.get(&span.name).filter(|tool| !tool.is_server) {
                pause.schema = Some(tool.parameters.clone());
            }
        }
        Ok(Self { turn, span, pause, shown: payload.input })
    }

    /// Leaves out an edit that changes nothing, and an empty reason.
    fn checked(&self, mut choice: Decide, live: &Live) -> Result<Decide, Refusal> {
        choice.reason = choice.reason.filter(|reason| !reason.trim().is_empty());
        choice.input =
            choice.input.filter(|input| choice.decision == Verdict::Approve && Some(input) != self.shown.as_ref());
        if choice.output.is_some() && choice.decision != Verdict::Answer {
            return Err(Refusal::invalid("`output` goes with the decision `answer`"));
        }
        match choice.decision {
            Verdict::Approve => self.check_approval(choice.input.as_ref(), live)?,
            Verdict::Answer => self.check_answer(choice.output.as_ref(), live)?,
            Verdict::Reject => {}
        }
        Ok(choice)
    }

    fn check_approval(&self, edited: Option<&Value>, live: &Live) -> Result<(), Refusal> {
        if self.pause.output == GivenOutput::Required {
            return Err(Refusal::invalid(
                "there is nothing to run here; give the decision `answer` with an `output`, or reject",
            ));
        }
        let any_object = json!({});
        let schema = self.pause.schema.as_ref().unwrap_or(&any_object);
        let shown = self.shown.as_ref().unwrap_or(&any_object);
        let Some(edited) = edited else {
            // A remote agent gives a schema when it asks for values, which must be filled in.
            let asks_for_values = self.turn.origin == Origin::Remote && self.pause.schema.is_some();
            return if asks_for_values { check_arguments(schema, shown).map_err(Refusal::invalid) } else { Ok(()) };
        };
        if !self.pause.editable {
            return Err(Refusal::invalid(
                "the agent that waits takes no edited arguments for this call; decide on it as it is",
            ));
        }
        check_arguments(schema, edited).map_err(Refusal::invalid)?;
        if self.turn.origin.is_own() || self.span.proxied {
            unmask(edited, shown, shown).map_err(Refusal::invalid)?;
        }
        self.check_can_be_delivered(edited, live)
    }

    fn check_answer(&self, output: Option<&Value>, live: &Live) -> Result<(), Refusal> {
        if self.pause.output == GivenOutput::Refused {
            return Err(Refusal::conflict(
                "the program that waits cannot be given a result; approve or reject the call",
            ));
        }
        let Some(output) = output else {
            return if self.pause.reusable { Ok(()) } else { Err(Refusal::invalid("an answer needs an `output`")) };
        };
        if let Some(schema) = &self.pause.output_schema {
            check_answer(schema, output).map_err(Refusal::invalid)?;
        }
        self.check_can_be_delivered(output, live)
    }

    /// Another program reads its decision from the stored span, where a secret is masked.
    fn check_can_be_delivered(&self, typed: &Value, live: &Live) -> Result<(), Refusal> {
        let mut masked = typed.clone();
        live.rules().redactor.value(&mut masked);
        if !self.turn.origin.is_own() && masked != *typed {
            let cause = "what you typed holds a value that is masked, and so could not reach the waiting program; reject the call and say why";
            return Err(Refusal::invalid(cause));
        }
        Ok(())
    }

    /// The call may have paused before its real values were lost, as in a restored backup. It then pauses anew.
    async fn warn_of_lost_values(&self, choice: &Decide, live: &Live) -> Result<(), Refusal> {
        if self.pause.sends_mask || !self.shown.as_ref().is_some_and(holds_mask) {
            return Ok(());
        }
        let journal = Journal::load(live, &self.turn.id).await?;
        let call = journal.asked_call(&StepId::of_span(&self.span.id));
        let asked: Value = call.and_then(|call| call.parsed_arguments().ok()).unwrap_or_default();
        let arguments = match (&choice.input, &self.shown) {
            (Some(edited), Some(shown)) => unmask(edited, shown, &asked).map_err(Refusal::invalid)?,
            _ => asked,
        };
        if !holds_mask(&arguments) {
            return Ok(());
        }
        let pause = Pause { sends_mask: true, reason: Some(MASK_WARNING.into()), ..self.pause.clone() };
        let update = SpanUpdate { pause: Some(Box::new(pause)), ..SpanUpdate::new(&self.turn.id, &self.span.id) };
        let only_if = vec![Condition::Paused(self.span.id.clone())];
        live.control(Control { only_if, updates: vec![update], ..Control::of(&self.turn.id) }).await?;
        Err(Refusal::conflict(MASK_WARNING))
    }

    fn decided_span(&self, choice: &Decide, key_name: Option<String>) -> SpanUpdate {
        let decision = Decision {
            key_name,
            decision: choice.decision,
            at: now(),
            reason: choice.reason.clone(),
            original_input: self.shown.clone(),
            input: choice.input.clone(),
            output: choice.output.clone(),
        };
        let (status, note) = match choice.decision {
            Verdict::Reject => (Status::Cancelled, "rejected"),
            Verdict::Answer if choice.output.is_none() => (Status::Running, "result reused"),
            Verdict::Answer => (Status::Running, "answered"),
            Verdict::Approve if choice.input.is_some() => (Status::Running, "edited"),
            Verdict::Approve => (Status::Running, "approved"),
        };
        SpanUpdate {
            status: Some(status),
            error: Outcome::rejected(choice.reason.as_deref()).error.filter(|_| choice.decision == Verdict::Reject),
            note: Some(note.into()),
            input: choice.input.clone(),
            output: choice.output.clone(),
            decision: Some(Box::new(decision)),
            ..SpanUpdate::new(&self.turn.id, &self.span.id)
        }
    }

    fn entry(&self, choice: Decide) -> Entry {
        let decided = Decided {
            verdict: choice.decision,
            reason: choice.reason,
            shown_name: Some(self.span.name.clone()),
            shown: self.shown.clone().unwrap_or_default(),
            edited: choice.input,
            output: choice.output.map(|output| [output]),
            accepts_masks: self.pause.sends_mask,
            is_unreliable: false,
        };
        Entry::Decision(StepId::of_span(&self.span.id), decided)
    }
}
