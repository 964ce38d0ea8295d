//! A fork of an agent that the server runs: a new turn that starts with a copy of another's journal, up to a step.

use formats::rules::unmask::unmask;
use serde_json::Value;
use trace::{commands::Fork, message::Settings};

use super::{change, fork_point::ForkPoint};
use crate::{
    agent::{Host, NewTurn},
    config::{Config, Model},
    journal::{Context, Entry, Forked, Journal, Outcome, Recipe, Request, State, StepId, ToolCallRecord},
    live::Live,
    refusal::Refusal,
};

pub async fn new_turn(host: &Host, turn_id: &str, span_id: &str, change: Fork) -> Result<NewTurn, Refusal> {
    let live = &host.live;
    let mut point = ForkPoint::load(live, turn_id, span_id, Journal::load(live, turn_id).await?).await?;
    let already_ran = already_ran(&point);
    if let Some(output) = &change.output {
        let call = edited_call(live, &point, output, change.drop_effects).await?;
        point.journal.add(Entry::Tool(point.step.clone(), call));
    }
    let reused = point.reused_steps();
    let mut request = changed_request(point.request.clone(), &change, &host.config())?;
    request.text = change::message(&change, &point.request.text, !reused.is_empty())?;
    let journal = copied_journal(&point, &reused);
    let edited = change.output.map(|_| point.step.clone());
    request.fork = Some(Forked { turn_id: turn_id.into(), reused: reused.into_iter().collect(), edited, already_ran });
    Ok(NewTurn { journal, ..request.into() })
}

/// The calls that were begun in the original, or in the turns that it was forked from.
fn already_ran(point: &ForkPoint) -> Vec<ToolCallRecord> {
    let mut calls = point.request.fork.as_ref().map(|fork| fork.already_ran.clone()).unwrap_or_default();
    for entry in point.journal.entries() {
        if let Entry::Started(step) = entry {
            calls.extend(point.journal.tool_call(step).cloned().or_else(|| point.unfinished_call(step)));
        }
    }
    calls
}

async fn edited_call(
    live: &Live,
    point: &ForkPoint,
    output: &Value,
    drop_effects: bool,
) -> Result<ToolCallRecord, Refusal> {
    let call = point.call().ok_or_else(change::not_a_call)?;
    let masked = Journal::load_masked(live, &point.turn.id).await?;
    let shown = masked.tool_call(&point.step).map_or(&Value::Null, |call| &call.outcome.result);
    let result = unmask(output, shown, &call.outcome.result).map_err(Refusal::invalid)?;
    let state = if drop_effects { State::default() } else { call.outcome.state };
    let outcome = Outcome { state, edited_arguments: call.outcome.edited_arguments, ..Outcome::given(result) };
    Ok(ToolCallRecord { outcome, ..call })
}

fn copied_journal(point: &ForkPoint, reused: &[StepId]) -> Journal {
    // A call that was stopped beside the reused ones may have had its effect, so it must not run again.
    let was_cut_off = |step: &StepId| {
        point.journal.tool_call(step).is_none()
            && step.parent().is_some_and(|iteration| reused.contains(&iteration.model_call()))
    };
    let mut journal = Journal::default();
    for entry in point.journal.entries() {
        match entry {
            Entry::Before(before) => {
                journal.add(Entry::Before(Context { isolated: true, turn_starts: Vec::new(), ..before.clone() }));
            }
            Entry::Model(step, _) | Entry::Tool(step, _) if reused.contains(step) => journal.add(entry.clone()),
            Entry::Started(step) if was_cut_off(step) => journal.add(entry.clone()),
            _ => {}
        }
    }
    journal
}

fn changed_request(mut request: Request, change: &Fork, config: &Config) -> Result<Request, Refusal> {
    request.step_mode = change.step_mode.unwrap_or(request.step_mode);
    if let Ok(today) = config.entry(Some(&request.agent)) {
        request.recipe.adopt_limits(&(&today.runner).into());
    }
    if let Some(model) = &change.model {
        let model: Model = model.parse().map_err(Refusal::invalid)?;
        config.check_model(&model).map_err(Refusal::invalid)?;
        move_to(&model, &mut request.recipe);
    }
    match (&mut request.recipe, &change.instructions) {
        (Recipe::Agent(agent), Some(instructions)) => agent.instructions.clone_from(instructions),
        (Recipe::Trace(trace), Some(instructions)) => trace.agent.instructions.clone_from(instructions),
        (Recipe::Team(team), Some(instructions)) => team.instructions.clone_from(instructions),
        _ => {}
    }
    Ok(request)
}

fn move_to(new: &Model, recipe: &mut Recipe) {
    let switch = |model: &mut Model, settings: &mut Settings| {
        // Those fields are in one provider's own words.
        if model.provider() != new.provider() {
            settings.extra.clear();
        }
        model.clone_from(new);
    };
    for agent in recipe.agents_mut() {
        switch(&mut agent.model, &mut agent.settings);
    }
    if let Recipe::Team(team) = recipe {
        switch(&mut team.model, &mut team.settings);
    }
}
