//! One tool call as a step: checked, paused if someone must decide, run at most once, and recorded.

use std::time::Instant;

use formats::rules::{
    Identity,
    unmask::{holds_mask, shows},
};
use futures::future::BoxFuture;
use serde_json::{Value, json};
use trace::{GivenOutput, Kind, Pause, SpanUpdate, Status, Verdict, message::ToolCall};

use super::{
    debug_log, gate,
    place::Place,
    rehearsal::{Course, Tool},
    run::{RETRY_STORE, Run, Stop},
    tools::{Offer, Toolbox},
};
use crate::{
    journal::{Entry, Outcome, Recipe, State, StepId, ToolCallRecord},
    pause::{FROM_A_FILE, MASK_WARNING, Misfit, Withheld, breakpoints, check_arguments, released_arguments},
};

const UNKNOWN_OUTCOME: &str = "This tool was cut off while it ran, so its outcome is unknown. It was not run again.";
const RAN_BEFORE: &str = "This same call ran in the turn that this is a fork of. Reuse its result, or run it again.";
const NOT_RECORDED: &str =
    "The trace has no result for this call, and its tool is not here. Type the result that it would give.";

/// A call that a model made.
pub struct Asked<'a> {
    pub step: StepId,
    pub call: &'a ToolCall,
    pub is_imported: bool,
    /// As it was when the model made the call.
    pub state: &'a State,
    pub delegate: Delegate,
}

/// Has the named agent do a task, within the step of the call that gave it.
pub type Delegate = for<'a> fn(&'a Run, &'a StepId, &'a str, String) -> BoxFuture<'a, Result<Outcome, Stop>>;

struct Step<'a> {
    run: &'a Run,
    place: &'a Place,
    asked: Asked<'a>,
    /// As text, if they are not JSON.
    arguments: Value,
    opening: SpanUpdate,
}

pub async fn call(run: &Run, place: &Place, toolbox: &Toolbox, asked: Asked<'_>) -> Result<Outcome, Stop> {
    let call = asked.call;
    let offer = toolbox.find(&call.name);
    let parsed = call.parsed_arguments().map_err(Misfit::from);
    let arguments = parsed.as_ref().map_or_else(|_| call.arguments.as_str().into(), Value::clone);
    let opening = opening(run, place, &asked, offer.as_ref().map_or(Kind::Tool, |offer| offer.kind()), &arguments);
    let step = Step { run, place, asked, arguments, opening };

    let recorded = run.state().journal.tool_call(&step.asked.step).map(|call| call.outcome.clone());
    if let Some(outcome) = recorded {
        step.show_if_reused(&outcome).await?;
        return Ok(outcome);
    }
    let outcome = match (offer, parsed) {
        (Ok(offer), Ok(_)) => step.perform(offer).await?,
        (Err(unknown), _) => Outcome::failed(unknown),
        (_, Err(misfit)) => Outcome::failed(misfit),
    };
    let mut updates = if run.has_shown(&step.asked.step) { Vec::new() } else { vec![step.opening.clone()] };
    updates.extend(step.endings(&outcome));
    let record = ToolCallRecord { name: call.name.clone(), arguments: step.arguments, outcome: outcome.clone() };
    run.record(Entry::Tool(step.asked.step, record), updates).await?;
    Ok(outcome)
}

fn opening(run: &Run, place: &Place, asked: &Asked<'_>, kind: Kind, arguments: &Value) -> SpanUpdate {
    let tool = if asked.call.name.is_empty() { "tool" } else { &asked.call.name };
    let (name, note) = match kind {
        Kind::Reasoning => (arguments["title"].as_str().unwrap_or(tool), Some(tool.into())),
        _ => (tool, None),
    };
    SpanUpdate {
        input: Some(arguments.clone()),
        note,
        attributes: json!({"tool_call_id": asked.call.id}).as_object().cloned(),
        ..place.opening(run, &asked.step, kind, name)
    }
}

impl Step<'_> {
    async fn perform(&self, offer: &Offer) -> Result<Outcome, Stop> {
        let run = self.run;
        if run.state().journal.has_started(&self.asked.step) {
            return Ok(Outcome::failed(UNKNOWN_OUTCOME));
        }
        let arguments = match self.course(offer).await? {
            Course::Run(arguments) => arguments,
            Course::Settled(outcome) => return Ok(outcome),
        };
        // An edit may have mended the arguments, and the schema may have changed during a pause.
        if let Err(misfit) = check_arguments(&offer.spec.parameters, &arguments) {
            return Ok(Outcome::failed(misfit));
        }
        let mut outcome = match offer.agent() {
            // Each of its own steps is done at most once, so it can be taken up again after a pause.
            Some(agent) => {
                run.show(vec![SpanUpdate { input: Some(arguments.clone()), ..self.opening.clone() }]).await?;
                (self.asked.delegate)(
                    run,
                    &self.asked.step,
                    agent,
                    arguments["task"].as_str().unwrap_or_default().into(),
                )
                .await?
            }
            None => self.run_once(offer, &arguments).await?,
        };
        if arguments != self.arguments {
            outcome.edited_arguments = Some(arguments);
        }
        Ok(outcome)
    }

    async fn run_once(&self, offer: &Offer, arguments: &Value) -> Result<Outcome, Stop> {
        let run = self.run;
        let _working = run.begin_work()?;
        let _slot = run.tool_slots.acquire().await;
        run.mark_started(&self.asked.step, vec![SpanUpdate { input: Some(arguments.clone()), ..self.opening.clone() }])
            .await?;
        let started = Instant::now();
        let outcome = offer.run(&run.host.connections, arguments, self.asked.state).await;
        debug_log::tool(run, self.place, &offer.spec.name, &outcome, started.elapsed());
        Ok(outcome)
    }

    async fn course(&self, offer: &Offer) -> Result<Course, Stop> {
        // A breakpoint that is removed during its pause must not let the call run undecided.
        let has_paused = self.run.state().journal.has_paused(&self.asked.step);
        if matches!(self.run.request.recipe, Recipe::Trace(_)) {
            return self.course_in_trace(offer, has_paused).await;
        }
        if !has_paused && let Err(misfit) = check_arguments(&offer.spec.parameters, &self.arguments) {
            return Ok(Course::Settled(Outcome::failed(format!("{misfit}{}", offer.advice_on(&self.arguments)))));
        }
        let pause = self.pause(offer);
        match &self.run.rehearsal {
            Some(rehearsal) if offer.is_real() || offer.needs_approval() && rehearsal.withholds(&offer.spec.name) => {
                let tool = Tool {
                    name: &offer.spec.name,
                    needs_approval: offer.needs_approval(),
                    would_get_mask: pause.sends_mask,
                };
                Ok(rehearsal.course(tool, &self.arguments))
            }
            None if has_paused || self.must_pause(offer, &pause).await => self.ask_person(offer, pause).await,
            _ => Ok(Course::Run(self.arguments.clone())),
        }
    }

    /// Nothing runs: the result is a recorded one, or one that a person types.
    async fn course_in_trace(&self, offer: &Offer, has_paused: bool) -> Result<Course, Stop> {
        let recorded = self.earlier_outcome(offer);
        let pause = Pause {
            editable: false,
            output: GivenOutput::Required,
            reusable: recorded.is_some(),
            reason: recorded.is_none().then(|| NOT_RECORDED.into()),
            ..Pause::default()
        };
        let is_unattended = self.run.rehearsal.is_some();
        match recorded {
            None if is_unattended => Ok(Course::Settled(Outcome::failed("The trace has no result for this call."))),
            Some(outcome) if is_unattended || !has_paused && !self.must_pause(offer, &pause).await => {
                self.run.show(vec![SpanUpdate { note: Some("result reused".into()), ..self.opening.clone() }]).await?;
                Ok(Course::Settled(outcome.clone()))
            }
            _ => self.ask_person(offer, pause).await,
        }
    }

    fn reads_masked_state(&self, offer: &Offer) -> bool {
        offer.reads_state() && holds_mask(&self.asked.state.to_json())
    }

    /// The pause that this call would have. It has a reason if the call must pause although nobody asked.
    fn pause(&self, offer: &Offer) -> Pause {
        let sends_mask = offer.has_effects() && (holds_mask(&self.arguments) || self.reads_masked_state(offer));
        let reusable = self.earlier_outcome(offer).is_some();
        let causes = [(sends_mask, MASK_WARNING), (reusable, RAN_BEFORE), (self.asked.is_imported, FROM_A_FILE)];
        let reasons: Vec<&str> = causes.into_iter().filter(|(applies, _)| *applies).map(|(_, reason)| reason).collect();
        Pause {
            schema: Some(offer.spec.parameters.clone()),
            output: GivenOutput::Allowed,
            sends_mask,
            reusable,
            reason: Some(reasons.join(" ")).filter(|reason| !reason.is_empty()),
            ..Pause::default()
        }
    }

    /// What an equal call came to in the turn that this is a fork of.
    fn earlier_outcome(&self, offer: &Offer) -> Option<&Outcome> {
        if let Recipe::Trace(trace) = &self.run.request.recipe {
            return self.recorded_outcome(&trace.recorded);
        }
        let fork = self.run.request.fork.as_ref().filter(|_| offer.leaves_the_server())?;
        let is_equal = |earlier: &&ToolCallRecord| {
            let mut forms = [&earlier.arguments].into_iter().chain(&earlier.outcome.edited_arguments);
            earlier.name == offer.spec.name && forms.any(|arguments| shows(arguments, &self.arguments))
        };
        fork.already_ran.iter().rfind(is_equal).map(|earlier| &earlier.outcome)
    }

    /// Equal calls get their recordings in order, and the last one again once those are used up.
    fn recorded_outcome<'a>(&self, recorded: &'a [ToolCallRecord]) -> Option<&'a Outcome> {
        let is_equal =
            |call: &ToolCallRecord| call.name == self.asked.call.name && shows(&call.arguments, &self.arguments);
        let made_before = {
            let journal = &self.run.state().journal;
            journal
                .entries()
                .into_iter()
                .filter(|entry| matches!(entry, Entry::Tool(_, call) if is_equal(call)))
                .count()
        };
        recorded.iter().filter(|call| is_equal(call)).take(made_before + 1).last().map(|call| &call.outcome)
    }

    async fn must_pause(&self, offer: &Offer, pause: &Pause) -> bool {
        let run = self.run;
        if offer.kind() == Kind::Reasoning {
            return false;
        }
        if offer.needs_approval() || run.request.step_mode || pause.reason.is_some() {
            return true;
        }
        // Until the breakpoints can be read, nobody knows that the call may run.
        let breakpoints = loop {
            match breakpoints::load_all(run.live()).await {
                Ok(all) => break all.in_project(run.project.as_deref()),
                Err(_) => tokio::time::sleep(RETRY_STORE).await,
            }
        };
        let ids = run.live().stored_ids(Identity::Conversation, &run.request.conversation_id);
        breakpoints.in_force(&ids).any(|tool| *tool == offer.spec.name)
    }

    async fn ask_person(&self, offer: &Offer, pause: Pause) -> Result<Course, Stop> {
        let has_masked_state = pause.sends_mask && self.reads_masked_state(offer);
        let paused = SpanUpdate { status: Some(Status::Paused), pause: Some(Box::new(pause)), ..self.opening.clone() };
        let decided = gate::decided(self.run, paused).await?;
        Ok(Course::Settled(match (decided.verdict, decided.output()) {
            (Verdict::Reject, _) => Outcome::rejected(decided.reason.as_deref()),
            _ if decided.is_unreliable => Outcome::failed(Withheld::Unreliable),
            (Verdict::Answer, Some(output)) => Outcome::given(output.clone()),
            (Verdict::Answer, None) => match self.earlier_outcome(offer) {
                Some(outcome) => Outcome { is_given: true, cost_usd: None, ..outcome.clone() },
                None => Outcome::failed("The earlier result is no longer there to reuse."),
            },
            (Verdict::Approve, _) if has_masked_state && !decided.accepts_masks => Outcome::failed(
                "This call did not run: the real value of a `[redacted]` in the state is not available here.",
            ),
            (Verdict::Approve, _) => match released_arguments(&decided, &self.asked.call.name, &self.arguments) {
                Ok(arguments) => return Ok(Course::Run(arguments)),
                Err(withheld) => Outcome::failed(withheld),
            },
        }))
    }

    fn endings(&self, outcome: &Outcome) -> Vec<SpanUpdate> {
        let Self { run, asked, .. } = self;
        let mut ending = run.ending(&asked.step, outcome.error.as_deref());
        if outcome.rejected {
            ending.status = Some(Status::Cancelled);
        }
        if outcome.error.is_none() {
            ending.output = Some(outcome.result.clone());
        }
        ending.cost_usd = outcome.cost_usd;
        ending.attributes = outcome.stderr.as_ref().and_then(|text| json!({"stderr": text}).as_object().cloned());
        ending.images = Some(outcome.images.clone()).filter(|images| !images.is_empty());
        let direct_message = outcome.message.as_deref().map(|text| SpanUpdate {
            status: Some(Status::Ok),
            output: Some(text.into()),
            note: Some("direct".into()),
            ..run.opening(&asked.step.child("message"), &StepId::root(), Kind::Message, "message", &self.place.agent)
        });
        [ending].into_iter().chain(direct_message).collect()
    }

    /// A resumed run has these spans already; a fork gets copies.
    async fn show_if_reused(&self, outcome: &Outcome) -> Result<(), Stop> {
        let Some(fork) = self.run.request.fork.as_ref().filter(|_| self.run.is_reused(&self.asked.step)) else {
            return Ok(());
        };
        let mut opening = self.opening.clone();
        if fork.edited.as_ref() == Some(&self.asked.step) {
            opening.note = Some("result edited".into());
        }
        opening.input = outcome.edited_arguments.clone().or(opening.input);
        let updates = [opening].into_iter().chain(self.endings(outcome));
        self.run.show(updates.map(|update| SpanUpdate { reused: Some(true), ..update }).collect()).await
    }
}
