//! Forking: a new turn that goes on from one step of another, in the way that the other's origin allows.

use std::sync::Arc;

use trace::{
    Origin, Turn,
    commands::{Fork, ForkOptions},
};

use super::{built_in_fork, change, fork_point, program_fork::ProgramPoint, trace_fork::TracePoint};
use crate::{
    agent::{Agents, Host, NewTurn, new_id},
    journal::{Recipe, StepId},
    pause::breakpoints,
    refusal::Refusal,
};

async fn original(host: &Host, turn_id: &str) -> Result<Turn, Refusal> {
    host.live.listed_turn(turn_id).await?.ok_or_else(|| Refusal::no_turn(turn_id))
}

async fn new_turn(host: &Host, original: &Turn, span_id: &str, change: Fork) -> Result<NewTurn, Refusal> {
    let id = &original.id;
    change::check(&change)?;
    let mut turn = match original.origin {
        Origin::BuiltIn => built_in_fork::new_turn(host, id, span_id, change).await?,
        Origin::Program => ProgramPoint::load(host, id, span_id).await?.new_turn(host, change).await?,
        _ => TracePoint::load(host, id, span_id).await?.new_turn(host, change)?,
    };
    turn.request.conversation_id = new_id();
    turn.request.test_run = None;
    if let Some(conversation_id) = &original.conversation_id {
        breakpoints::copy(&host.live, conversation_id, &turn.request.conversation_id).await?;
    }
    Ok(turn)
}

/// Returns the new turn's id.
pub async fn fork(agents: &Arc<Agents>, turn_id: &str, span_id: &str, change: Fork) -> Result<String, Refusal> {
    let original = original(&agents.host, turn_id).await?;
    agents.start(new_turn(&agents.host, &original, span_id, change).await?).await
}

/// A fork from the start of one of the server's own turns, on its agent as the configuration now has it.
pub async fn ask_again(agents: &Arc<Agents>, turn_id: &str, change: Fork) -> Result<String, Refusal> {
    let original = original(&agents.host, turn_id).await?;
    let mut turn = new_turn(&agents.host, &original, StepId::root().as_str(), change).await?;
    if let Ok(today) = agents.host.config().entry(Some(&turn.request.agent))
        && matches!(turn.request.recipe, Recipe::Agent(_) | Recipe::Team(_))
    {
        turn.request.recipe = (&today.runner).into();
    }
    agents.start(turn).await
}

/// Any turn from its first model call on, with tools that only answer from its trace.
pub async fn retrial(host: &Host, turn_id: &str, mut change: Fork) -> Result<NewTurn, Refusal> {
    change::check(&change)?;
    let stored = host.live.stored_turn(turn_id).await?.ok_or_else(|| Refusal::no_turn(turn_id))?;
    if (0..stored.state.span_count()).any(|at| stored.state.stored(at).0.kind == trace::Kind::Plan) {
        return Err(Refusal::conflict("a team's turn has several prompts; fork it, or save it as a test"));
    }
    let root_id = &stored.state.stored(stored.state.root().unwrap_or(0)).0.id;
    let point = TracePoint::load(host, turn_id, root_id).await?;
    // The server's own agents add their state to what their author wrote, and a new prompt keeps that too.
    if let Some((new, written)) = change.instructions.as_mut().zip(host.live.prompt_text(turn_id).await?) {
        new.push_str(point.options(host).instructions.strip_prefix(&written).unwrap_or_default());
    }
    let mut turn = point.new_turn(host, change)?;
    turn.request.conversation_id = new_id();
    Ok(turn)
}

/// What a form for this fork starts with.
pub async fn fork_options(host: &Host, turn_id: &str, span_id: &str) -> Result<ForkOptions, Refusal> {
    let Turn { id, origin, .. } = original(host, turn_id).await?;
    match origin {
        Origin::BuiltIn => fork_point::options(&host.live, &id, span_id).await,
        Origin::Program => Ok(ProgramPoint::load(host, &id, span_id).await?.options()),
        _ => Ok(TracePoint::load(host, &id, span_id).await?.options(host)),
    }
}
