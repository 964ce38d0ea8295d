//! Server functions: how the pages start and steer an agent. They call what the API calls, and are not a public interface.

use std::collections::HashMap;

use leptos::{
    prelude::*,
    server_fn::codec::{Json, JsonEncoding},
};
use serde::{Deserialize, Serialize};
use trace::{
    Arrival, ConversationEntry, Labels, NewScore, PlanTask, ScanProgress, Time, Turn,
    commands::{
        Decide, EditState, FireEvent, Fork, ForkOptions, ForkOrigin, Hit, Replay, Replayed, Roster, SendMessage,
        TryPrompt, WaitingCall,
    },
    keys::Caller,
    stats::Stats,
};

#[cfg(feature = "ssr")]
use crate::{agent::Agents, debug, evals, live::now, pause::breakpoints, refusal::Refusal};

/// Why a request of the page's came to nothing. Its text is a sentence to show.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub enum CallError {
    #[error("You are signed out.")]
    SignedOut,
    #[error("The server cannot be reached. Check that agent-steps is running, then try again.")]
    Unreachable,
    #[error("{}", sentence(.0))]
    Refused(String),
    #[error("The server's answer could not be read ({0}). Reload the page.")]
    Unreadable(String),
}

fn sentence(text: &str) -> String {
    let mut chars = text.trim().chars();
    let first: String = chars.next().into_iter().flat_map(char::to_uppercase).collect();
    format!("{first}{}{}", chars.as_str(), if text.trim().ends_with(['.', '?']) { "" } else { "." })
}

impl CallError {
    pub fn of_status(status: u16, cause: String) -> Self {
        if status == 401 { Self::SignedOut } else { Self::Refused(cause) }
    }
}

impl FromServerFnError for CallError {
    type Encoder = JsonEncoding;

    fn from_server_fn_error(error: ServerFnErrorErr) -> Self {
        match error {
            // A proxy answers with a page of its own while the server is down.
            ServerFnErrorErr::Request(_) | ServerFnErrorErr::Deserialization(_) => Self::Unreachable,
            other => Self::Unreadable(other.to_string()),
        }
    }
}

#[cfg(feature = "ssr")]
impl<E: Into<Refusal>> From<E> for CallError {
    fn from(error: E) -> Self {
        let refusal: Refusal = error.into();
        if let Ok(status) = refusal.http_status().try_into() {
            expect_context::<leptos_axum::ResponseOptions>().set_status(status);
        }
        Self::Refused(agents().live().rules().redactor.text(&refusal.to_string()).into_owned())
    }
}

#[cfg(feature = "ssr")]
fn agents() -> std::sync::Arc<Agents> {
    expect_context()
}

#[server(name = StartTurn, prefix = "/ui", endpoint = "send_message", input = Json)]
pub async fn send_message(conversation_id: String, message: SendMessage) -> Result<(), CallError> {
    agents().send(&conversation_id, message).await?;
    Ok(())
}

#[server(prefix = "/ui", endpoint = "fire", input = Json)]
pub async fn fire(event: FireEvent) -> Result<(), CallError> {
    agents().fire(event).await?;
    Ok(())
}

#[server(prefix = "/ui", endpoint = "stop_turn", input = Json)]
pub async fn stop_turn(turn_id: String) -> Result<(), CallError> {
    Ok(agents().cancel(&turn_id).await?)
}

#[server(name = MakeDecision, prefix = "/ui", endpoint = "decide", input = Json)]
pub async fn decide(turn_id: String, span_id: String, choice: Decide) -> Result<(), CallError> {
    Ok(agents().decide(&turn_id, &span_id, choice).await?)
}

/// Returns the new turn.
#[server(name = StartFork, prefix = "/ui", endpoint = "fork", input = Json)]
pub async fn fork(turn_id: String, span_id: String, change: Fork) -> Result<Turn, CallError> {
    let turn_id = debug::fork(&agents(), &turn_id, &span_id, change).await?;
    Ok(agents().live().listed_turn(&turn_id).await?.ok_or_else(|| Refusal::no_turn(&turn_id))?)
}

#[server(name = GetForkOptions, prefix = "/ui", endpoint = "fork_options", input = Json)]
pub async fn fork_options(turn_id: String, span_id: String) -> Result<ForkOptions, CallError> {
    Ok(debug::fork_options(&agents().host, &turn_id, &span_id).await?)
}

#[server(name = GetForkOrigin, prefix = "/ui", endpoint = "fork_origin", input = Json)]
pub async fn fork_origin(turn_id: String) -> Result<ForkOrigin, CallError> {
    Ok(debug::fork_origin(agents().live(), &turn_id).await?)
}

#[server(name = StartReplay, prefix = "/ui", endpoint = "replay", input = Json)]
pub async fn replay(turn_id: String, span_id: String, change: Replay) -> Result<Replayed, CallError> {
    Ok(debug::replay(&agents().host, &turn_id, &span_id, change).await?)
}

/// Fails if the turn cannot be saved as a test. Otherwise it gives the reason, if any, why the test may not pass.
#[server(prefix = "/ui", endpoint = "test_note", input = Json)]
pub async fn test_note(turn_id: String) -> Result<Option<String>, CallError> {
    Ok(evals::save(&agents().host, &turn_id).await?.note)
}

/// Asks a turn's message again, or another in its place, in a fork. Returns the new turn.
#[server(name = AskAgain, prefix = "/ui", endpoint = "ask_again", input = Json)]
pub async fn ask_again(turn_id: String, change: Fork) -> Result<Turn, CallError> {
    let turn_id = debug::ask_again(&agents(), &turn_id, change).await?;
    Ok(agents().live().listed_turn(&turn_id).await?.ok_or_else(|| Refusal::no_turn(&turn_id))?)
}

#[server(name = GetReplayForm, prefix = "/ui", endpoint = "replay_form", input = Json)]
pub async fn replay_form(turn_id: String, span_id: String) -> Result<Replay, CallError> {
    Ok(debug::replay_form(&agents().host, &turn_id, &span_id).await?)
}

/// Returns the id of the run.
#[server(name = StartPromptRun, prefix = "/ui", endpoint = "try_prompt", input = Json)]
pub async fn try_prompt(asked: TryPrompt) -> Result<String, CallError> {
    Ok(evals::try_prompt(&agents(), asked).await?.id)
}

/// The system prompt that a run over this turn starts from.
#[server(prefix = "/ui", endpoint = "instructions_of", input = Json)]
pub async fn instructions_of(turn_id: String) -> Result<String, CallError> {
    Ok(agents().live().prompt_text(&turn_id).await?.unwrap_or_default())
}

/// Fails if none of the filter's turns can be saved as a test. Otherwise: how many can, and why the others cannot.
#[server(prefix = "/ui", endpoint = "count_tests", input = Json)]
pub async fn count_tests(query: String) -> Result<(usize, Vec<String>), CallError> {
    let filter = trace::TurnFilter::parse(&query).and_then(trace::TurnFilter::strict).map_err(Refusal::invalid)?;
    let (files, left_out) = evals::save_all(&agents().host, &filter).await?;
    Ok((files.len(), left_out))
}

#[server(prefix = "/ui", endpoint = "add_score", input = Json)]
pub async fn add_score(turn_id: String, score: NewScore) -> Result<(), CallError> {
    agents().live().score(&turn_id, score.given_at(now())).await?;
    Ok(())
}

#[server(name = StartStateEdit, prefix = "/ui", endpoint = "edit_state", input = Json)]
pub async fn edit_state(conversation_id: String, edit: EditState) -> Result<(), CallError> {
    agents().edit_state(&conversation_id, edit).await?;
    Ok(())
}

/// What every page shows, with the server's time.
#[server(name = GetRoster, prefix = "/ui", endpoint = "roster", input = Json)]
pub async fn roster() -> Result<(Time, Roster, Vec<WaitingCall>, Caller), CallError> {
    let roster = agents().host.roster().await?;
    let waiting = agents().live().waiting_calls().await?;
    Ok((now(), roster, waiting, Caller::clone(&agents().live().caller)))
}

/// With no conversation, for all of them. Returns the roster as it then stands.
#[server(prefix = "/ui", endpoint = "set_breakpoint", input = Json)]
pub async fn set_breakpoint(tool: String, conversation_id: Option<String>, is_set: bool) -> Result<Roster, CallError> {
    let change = if is_set { breakpoints::Change::Set } else { breakpoints::Change::Remove };
    breakpoints::change(agents().live(), &tool, conversation_id.as_deref(), change).await?;
    Ok(agents().host.roster().await?)
}

#[server(prefix = "/ui", endpoint = "turn_stats", input = Json)]
pub async fn turn_stats(turn_id: String) -> Result<(Stats, Option<Vec<PlanTask>>), CallError> {
    let detail = agents().live().turn(&turn_id).await?.ok_or_else(|| Refusal::no_turn(&turn_id))?;
    Ok((detail.stats, detail.plan))
}

#[server(prefix = "/ui", endpoint = "conversation_total", input = Json)]
pub async fn conversation_total(id: String) -> Result<Stats, CallError> {
    Ok(agents().live().conversation_total(&id).await?)
}

#[server(prefix = "/ui", endpoint = "conversation_sizes", input = Json)]
pub async fn conversation_sizes(ids: Vec<String>) -> Result<HashMap<String, u64>, CallError> {
    Ok(agents().live().conversation_sizes(&ids).await?)
}

/// At most so many recent conversations, and whether there are more.
#[server(prefix = "/ui", endpoint = "history", input = Json)]
pub async fn history(most: usize) -> Result<(Vec<ConversationEntry>, bool), CallError> {
    let live = agents().live().clone();
    let most = most.min(100_000);
    // The server's own chats get places first, so that outside traffic cannot crowd them out.
    let mut entries = live.recent_conversations(Some(trace::keys::OWN_PROJECT), most * 3 / 5).await?;
    let mut others = live.recent_conversations(None, most + 1).await?;
    let has_more = others.len() > most;
    others.retain(|other| entries.iter().all(|own| own.id != other.id));
    entries.extend(others.into_iter().take(most - entries.len()));
    entries.sort_by_key(|entry| std::cmp::Reverse(entry.last_at));
    Ok((entries, has_more))
}

#[server(name = GetScanProgress, prefix = "/ui", endpoint = "scan_progress", input = Json)]
pub async fn scan_progress(job: String) -> Result<Option<ScanProgress>, CallError> {
    Ok(agents().live().scan_progress(&job))
}

#[server(name = GetLabels, prefix = "/ui", endpoint = "labels", input = Json)]
pub async fn labels() -> Result<Labels, CallError> {
    Ok(agents().live().labels().await?)
}

#[server(prefix = "/ui", endpoint = "arrivals", input = Json)]
pub async fn arrivals() -> Result<Vec<Arrival>, CallError> {
    Ok(agents().live().arrivals())
}

/// The steps that hold what was typed, in start order.
#[server(prefix = "/ui", endpoint = "find_in_turn", input = Json)]
pub async fn find_in_turn(turn_id: String, text: String) -> Result<Vec<Hit>, CallError> {
    Ok(agents().live().find_in_turn(&turn_id, &text).await?)
}
