//! Forking: a new turn that goes on from one step of another, in the way that the other's origin allows.

use std::sync::Arc;

use trace::{
    Origin, Turn,
    commands::{Fork, ForkOptions},
};

use super::{built_in_fork, change, fork_point, program_fork::ProgramPoint, trace_fork::TracePoint};
use crate::{
    agent::{Agents, Host, new_id},
    pause::breakpoints,
    refusal::Refusal,
};

async fn original(host: &Host, turn_id: &str) -> Result<Turn, Refusal> {
    host.live.listed_turn(turn_id).await?.ok_or_else(|| Refusal::no_turn(turn_id))
}

/// Returns the new turn's id.
pub async fn fork(agents: &Arc<Agents>, turn_id: &str, span_id: &str, change: Fork) -> Result<String, Refusal> {
    let host = &*agents.host;
    let Turn { id, origin, conversation_id, .. } = original(host, turn_id).await?;
    change::check(&change)?;
    let mut turn = match origin {
        Origin::BuiltIn => built_in_fork::new_turn(host, &id, span_id, change).await?,
        Origin::Program => ProgramPoint::load(host, &id, span_id).await?.new_turn(host, change).await?,
        _ => TracePoint::load(host, &id, span_id).await?.new_turn(host, change)?,
    };
    turn.request.conversation_id = new_id();
    if let Some(original) = &conversation_id {
        breakpoints::copy(&host.live, original, &turn.request.conversation_id).await?;
    }
    agents.start(turn).await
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
