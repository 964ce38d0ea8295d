//! The step that a fork starts from, and which of the original's work comes before it.

use serde_json::json;
use trace::{
    Status, Turn,
    commands::{ForkOptions, ForkOrigin},
    message::Role,
};

use super::change;
use crate::{
    journal::{Entry, Journal, Outcome, Recipe, Request, StepId, ToolCallRecord},
    live::Live,
    refusal::Refusal,
};

const NO_JOURNAL: &str = "this turn has no record of its steps to go on from; a model call of any turn can be replayed";
const TOOLS_RUN: &str =
    "Earlier steps are reused, not run or billed again. Later tools will really run: step mode pauses before each.";

pub(super) struct ForkPoint {
    pub turn: Turn,
    pub journal: Journal,
    pub request: Request,
    pub step: StepId,
}

impl ForkPoint {
    pub async fn load(live: &Live, turn_id: &str, span_id: &str, journal: Journal) -> Result<Self, Refusal> {
        let turn = live.listed_turn(turn_id).await?.ok_or_else(|| Refusal::no_turn(turn_id))?;
        let (span, _) = live.stored_span(turn_id, span_id).await?.ok_or_else(|| Refusal::no_span(turn_id, span_id))?;
        let request = journal.request().filter(|_| journal.before().is_some());
        let request = request.cloned().ok_or_else(|| Refusal::conflict(NO_JOURNAL))?;
        if !span.status.is_finished() {
            return Err(change::unfinished());
        }
        Ok(Self { turn, journal, request, step: StepId::of_span(span_id) })
    }

    /// The step as a tool call. One that was stopped left no record, but can still be given a result.
    pub fn call(&self) -> Option<ToolCallRecord> {
        self.journal.tool_call(&self.step).cloned().or_else(|| self.unfinished_call(&self.step))
    }

    pub fn unfinished_call(&self, step: &StepId) -> Option<ToolCallRecord> {
        let asked = self.journal.asked_call(step)?;
        let arguments = asked.parsed_arguments().unwrap_or_default();
        let outcome = Outcome::failed("This call was stopped, so its outcome is unknown.");
        Some(ToolCallRecord { name: asked.name.clone(), arguments, outcome })
    }

    /// The iteration whose calls are all reused, if the step is a tool call or the direct message of one.
    fn tools_iteration(&self) -> Option<StepId> {
        let is_call = |step: &StepId| self.journal.tool_call(step).is_some();
        [Some(self.step.clone()), self.step.parent().filter(|call| call.agent() != self.step)]
            .into_iter()
            .flatten()
            .find(is_call)?
            .parent()
    }

    /// From a tool call, everything up to it and the calls made along with it. From any other step, everything
    /// before it, so that the step itself runs again. An answer is always written again. What a team's other members
    /// did in the same round does not depend on the step, and so is reused too.
    pub fn reused_steps(&self) -> Vec<StepId> {
        let calls: Vec<&StepId> = self.journal.entries().into_iter().filter_map(call_step).collect();
        let first_within = |step: StepId| calls.iter().position(|call| call.is_within(&step));
        let mut enclosing = std::iter::successors(Some(self.step.clone()), StepId::parent);
        let before_answer = calls.len().saturating_sub((self.turn.status == Status::Ok).into());
        let cut = if self.step.is_root() { 0 } else { enclosing.find_map(first_within).unwrap_or(before_answer) };

        let iteration = self.tools_iteration();
        let own_task = self.step.team_task();
        let round_end = cut + calls[cut..].iter().take_while(|call| call.team_task().is_some()).count();
        let is_reused = |&(index, call): &(usize, &&StepId)| {
            let is_other_members = own_task.is_some() && index < round_end && call.team_task() != own_task;
            index < cut || is_other_members || iteration.as_ref().is_some_and(|iteration| call.is_within(iteration))
        };
        calls.iter().enumerate().filter(is_reused).map(|(_, &call)| call.clone()).collect()
    }
}

fn call_step(entry: &Entry) -> Option<&StepId> {
    match entry {
        Entry::Model(step, _) | Entry::Tool(step, _) => Some(step),
        _ => None,
    }
}

pub async fn options(live: &Live, turn_id: &str, span_id: &str) -> Result<ForkOptions, Refusal> {
    let point = ForkPoint::load(live, turn_id, span_id, Journal::load_masked(live, turn_id).await?).await?;
    let Request { recipe, text, step_mode, .. } = &point.request;
    let mut options = ForkOptions {
        instructions: recipe.instructions().unwrap_or_default().into(),
        model: recipe.model().map(ToString::to_string).unwrap_or_default(),
        step_mode: *step_mode,
        consequences: if matches!(recipe, Recipe::Trace(_)) { change::NOTHING_RUNS } else { TOOLS_RUN }.into(),
        ..ForkOptions::default()
    };
    match point.call() {
        Some(ToolCallRecord { outcome, .. }) => {
            change::offer_result(&mut options, &outcome.result);
            options.effects = if outcome.state.is_empty() { None } else { Some(json!(outcome.state)) };
        }
        None if point.reused_steps().is_empty() && point.request.trigger.is_none() => {
            options.message = Some(text.clone())
        }
        None => {}
    }
    Ok(options)
}

/// What a fork's conversation had before this, its first turn.
pub async fn fork_origin(live: &Live, turn_id: &str) -> Result<ForkOrigin, Refusal> {
    let journal = Journal::load_masked(live, turn_id).await?;
    let model = journal.request().and_then(|request| request.recipe.model()).map(ToString::to_string);
    let history = journal.before().into_iter().flat_map(|before| &before.history);
    let spoken = history
        .map(|message| (message.role, message.text()))
        .filter(|(role, text)| *role != Role::Tool && !text.is_empty());
    Ok(ForkOrigin { model: model.unwrap_or_default(), earlier_messages: spoken.collect() })
}
