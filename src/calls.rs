//! Server functions: what only the pages need. They call what the API calls, and are not a public interface.

use leptos::{prelude::*, server_fn::codec::Json};
use trace::{
    Arrival, Labels, PlanTask, Time, Turn,
    commands::{Roster, SendMessage},
    stats::Stats,
};

/// A refusal is an answer; the outer error is only for a request that did not get through.
#[cfg(feature = "ssr")]
type Answer<T> = Result<Result<T, String>, ServerFnError>;

#[cfg(feature = "ssr")]
mod server {
    pub use std::{collections::HashSet, sync::Arc};

    use leptos::prelude::*;
    pub use trace::TurnFilter;

    use crate::{agent::Agents, live::Live};
    pub use crate::{
        agent::{OWN_PROJECT, Refusal},
        live::now,
    };

    pub const HISTORY_TURNS: u32 = 1_000;

    pub async fn answer<T, F: Future<Output = Result<T, Refusal>>>(
        work: impl FnOnce(Arc<Live>, Arc<Agents>) -> F,
    ) -> super::Answer<T> {
        let (live, agents) =
            use_context().zip(use_context()).ok_or_else(|| ServerFnError::new("the server is not ready"))?;
        Ok(work(live, agents).await.map_err(|refusal| refusal.to_string()))
    }
}
#[cfg(feature = "ssr")]
use server::*;

#[server(name = StartTurn, prefix = "/ui", endpoint = "send_message", input = Json)]
pub async fn send_message(
    conversation_id: String,
    message: SendMessage,
) -> Result<Result<String, String>, ServerFnError> {
    answer(|_, agents| async move { agents.send(&conversation_id, message).await }).await
}

#[server(name = GetRoster, prefix = "/ui", endpoint = "roster", input = Json)]
pub async fn roster() -> Result<Result<(Time, Roster), String>, ServerFnError> {
    answer(|_, agents| async move { agents.roster().await.map(|roster| (now(), roster)) }).await
}

#[server(prefix = "/ui", endpoint = "set_breakpoint", input = Json)]
pub async fn set_breakpoint(tool: String, is_set: bool) -> Result<Result<(), String>, ServerFnError> {
    answer(|_, agents| async move { agents.set_breakpoint(tool, is_set).await }).await
}

type Report = (Stats, Option<Vec<PlanTask>>);

#[server(prefix = "/ui", endpoint = "turn_stats", input = Json)]
pub async fn turn_stats(turn_id: String) -> Result<Result<Report, String>, ServerFnError> {
    answer(|live, _| async move {
        let detail = live.turn(&turn_id).await?.ok_or_else(|| Refusal::no_turn(&turn_id))?;
        Ok((detail.stats, detail.plan))
    })
    .await
}

/// The latest turn of each recent conversation.
#[server(prefix = "/ui", endpoint = "history", input = Json)]
pub async fn history() -> Result<Result<Vec<Turn>, String>, ServerFnError> {
    answer(|live, _| async move {
        let (mut seen, mut latest) = (HashSet::new(), Vec::new());
        // The server's own chats get places first, so that outside traffic cannot crowd them out.
        for (project, places) in [(Some(OWN_PROJECT.into()), 30), (None, 50)] {
            let filter = TurnFilter { project, limit: Some(HISTORY_TURNS), ..TurnFilter::default() };
            let recent = live.turns(&filter).await?.turns.into_iter();
            let firsts = recent.filter(|turn| turn.conversation_id.clone().is_some_and(|id| seen.insert(id)));
            latest.extend(firsts.take(places - latest.len()));
        }
        latest.sort_by_key(|turn| std::cmp::Reverse(turn.started_at));
        Ok(latest)
    })
    .await
}

#[server(name = GetLabels, prefix = "/ui", endpoint = "labels", input = Json)]
pub async fn labels() -> Result<Result<Labels, String>, ServerFnError> {
    answer(|live, _| async move { Ok(live.labels().await?) }).await
}

#[server(prefix = "/ui", endpoint = "arrivals", input = Json)]
pub async fn arrivals() -> Result<Result<Vec<Arrival>, String>, ServerFnError> {
    answer(|live, _| async move { Ok(live.metrics.arrivals()) }).await
}

/// The ids of the spans that hold this text, in start order.
#[server(prefix = "/ui", endpoint = "find_in_turn", input = Json)]
pub async fn find_in_turn(turn_id: String, text: String) -> Result<Result<Vec<String>, String>, ServerFnError> {
    answer(|live, _| async move { Ok(live.find_in_turn(&turn_id, &text).await?) }).await
}
