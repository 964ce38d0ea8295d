//! Forking: a new turn that starts with a copy of another's journal, up to one of its steps.

use std::sync::Arc;

use serde_json::Value;
use trace::{Origin, Status, commands::Fork};

use super::{
    Agents, Refusal,
    journal::{BEFORE, Context, Forked, Journal, REQUEST, ROOT, Request, ToolRecord, is_within},
    model_step::ModelRecord,
    new_id,
    start::check_text,
    tool_step::started_step,
    tools::Outcome,
};
use crate::config::{Model, Runner};

impl Agents {
    /// Returns the new turn's id.
    pub async fn fork(self: &Arc<Self>, turn_id: &str, span_id: &str, change: Fork) -> Result<String, Refusal> {
        let live = &self.live;
        let turn = live.listed_turn(turn_id).await?.ok_or_else(|| Refusal::no_turn(turn_id))?;
        let (span, payload) =
            live.stored_span(turn_id, span_id).await?.ok_or_else(|| Refusal::no_span(turn_id, span_id))?;
        let mut original = Journal::load(live, turn_id).await?;
        let recorded = original.get::<Request>(REQUEST).zip(original.get::<Context>(BEFORE));
        let Some((mut request, before)) = recorded.filter(|_| turn.origin == Origin::BuiltIn) else {
            return Err(Refusal::Conflict(
                "only turns of agents that this server runs can be forked; a model call of any turn can be replayed"
                    .into(),
            ));
        };
        if !span.status.is_finished() {
            return Err(Refusal::Conflict("this step has not finished; fork from one that has".into()));
        }
        // A call that was stopped left no record, but can still be given a result.
        let is_call = span.kind.is_tool_call() && payload.attributes.contains_key("tool_call_id");
        if is_call && change.output.is_some() && original.get::<ToolRecord>(span_id).is_none() {
            let arguments = payload.input.unwrap_or_default();
            original.put(live, span_id, &ToolRecord { name: span.name, arguments, outcome: Outcome::default() });
        }
        let tool = original.get::<ToolRecord>(span_id);
        if change.output.is_some() && tool.is_none() {
            return Err(Refusal::Invalid(
                "`output` replaces a tool's result, and this step is not a tool call that has one".into(),
            ));
        }
        apply(&mut request, &change)?;

        let mut journal = Journal::default();
        let mut entries = vec![journal.put(live, BEFORE, &Context { isolated: true, ..before })];
        // A direct message stands for the tool call that sent it.
        let is_tool = |step: &&str| original.get::<ToolRecord>(step).is_some();
        let step = span_id.strip_suffix(".message").filter(is_tool).unwrap_or(span_id);
        let iteration = Some(step).filter(is_tool).and_then(|step| Some(step.rsplit_once('.')?.0));
        let reused = reused_steps(&original, step, iteration, turn.status == Status::Ok);
        for step in &reused {
            entries.push(match tool.clone().zip(change.output.clone()).filter(|_| step == span_id) {
                Some((call, result)) => {
                    let Outcome { state, edited_arguments, .. } = call.outcome.clone();
                    let outcome = Outcome { result, state, edited_arguments, ..Outcome::default() };
                    journal.put(live, step, &ToolRecord { outcome, ..call })
                }
                None => journal.put(live, step, &original.get::<Value>(step)),
            });
        }
        // A call that was stopped beside this one may have had its effect, so it must not run again.
        let siblings = original.steps().into_iter().filter_map(|(_, step)| step.strip_suffix(".started"));
        for call in siblings.filter(|call| iteration.is_some_and(|id| is_within(call, id)) && !is_tool(call)) {
            entries.push(journal.put(live, &started_step(call), &true));
        }
        let edited = change.output.map(|_| span_id.into());
        request.fork = Some(Forked { turn_id: turn_id.into(), reused: reused.into_iter().collect(), edited });
        self.start(
            Request { conversation_id: new_id(), step_mode: change.step_mode, test: None, ..request },
            journal,
            entries,
        )
        .await
    }
}

fn apply(request: &mut Request, change: &Fork) -> Result<(), Refusal> {
    if let Some(message) = &change.message {
        check_text(message)?;
        request.text.clone_from(message);
    }
    let new_model = change.model.as_deref().map(str::parse::<Model>).transpose().map_err(Refusal::Invalid)?;
    let (models, instructions) = match &mut request.runner {
        Runner::Agent(agent) => (vec![&mut agent.model], &mut agent.instructions),
        Runner::Team(team) => {
            (team.members.iter_mut().map(|m| &mut m.model).chain([&mut team.model]).collect(), &mut team.instructions)
        }
        Runner::Remote(_) => return Ok(()),
    };
    for model in models {
        *model = new_model.clone().unwrap_or_else(|| model.clone());
    }
    *instructions = change.instructions.clone().unwrap_or_else(|| instructions.clone());
    Ok(())
}

/// From a tool call, everything up to it and the calls made along with it. From any other step, everything
/// before it, so that the step itself runs again. An answer is always written again.
fn reused_steps(journal: &Journal, span_id: &str, tools_iteration: Option<&str>, has_answer: bool) -> Vec<String> {
    let is_call = |step: &str| journal.get::<ModelRecord>(step).is_some() || journal.get::<ToolRecord>(step).is_some();
    let calls: Vec<&str> = journal.steps().into_iter().map(|(_, step)| step).filter(|step| is_call(step)).collect();
    let first_within = |id: &str| calls.iter().position(|step| is_within(step, id));
    let enclosing = std::iter::successors(Some(span_id), |id| Some(id.rsplit_once('.')?.0));
    let cut = match span_id {
        ROOT => 0,
        _ => enclosing.into_iter().find_map(first_within).unwrap_or(calls.len().saturating_sub(has_answer.into())),
    };
    let is_reused =
        |(index, step): &(usize, &&str)| *index < cut || tools_iteration.is_some_and(|id| is_within(step, id));
    calls.iter().enumerate().filter(is_reused).map(|(_, step)| step.to_string()).collect()
}
