//! Starting turns and stepping in on them.

use std::time::Duration;

use axum::{
    Json,
    extract::{Path, Query},
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use serde::{Deserialize, Serialize};
use trace::{
    Decision, Status, Turn,
    commands::{Decide, FireEvent, Fork, Replay, Replayed, Roster, SendMessage},
};
use utoipa::{IntoParams, ToSchema};

use super::{
    app::App,
    body::{JsonBody, json_bytes},
    description::TurnDetail,
    error::Result,
    turns::SpanPath,
};
use crate::{
    debug, evals,
    pause::{self, breakpoints},
    refusal::Refusal,
};

/// Under the timeouts of most proxies and clients.
const LONG_POLL: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Wait {
    /// Answer only once the turn has ended or paused.
    #[serde(default)]
    wait: bool,
}

async fn detail(app: &App, id: &str, Wait { wait }: Wait) -> Result<trace::TurnDetail> {
    if wait {
        app.agents.wait(id, |status| status != Status::Running).await?;
    }
    Ok(app.live.turn(id).await?.ok_or_else(|| Refusal::no_turn(id))?)
}

async fn answer(app: &App, id: &str, wait: Wait) -> Result<Response> {
    Ok(json_bytes(detail(app, id, wait).await?.to_json()?))
}

/// Start a turn
///
/// A new id makes a new conversation. One that is busy answers 409.
#[utoipa::path(
    post,
    path = "/api/v1/conversations/{id}/messages",
    params(("id" = String, Path), Wait),
    request_body = SendMessage,
    responses((status = 200, description = "The turn", body = TurnDetail))
)]
pub async fn send(
    app: App,
    Path(id): Path<String>,
    Query(wait): Query<Wait>,
    JsonBody(message): JsonBody<SendMessage>,
) -> Result<Response> {
    answer(&app, &app.agents.send(&id, message).await?, wait).await
}

#[derive(Serialize, ToSchema)]
pub struct Fired {
    turns: Vec<Turn>,
}

/// Fire the triggers for an event
#[utoipa::path(
    post,
    path = "/api/v1/triggers",
    params(Wait),
    request_body = FireEvent,
    responses((status = 200, description = "A turn for each trigger", body = Fired))
)]
pub async fn fire(app: App, Query(wait): Query<Wait>, JsonBody(event): JsonBody<FireEvent>) -> Result<Json<Fired>> {
    let mut turns = Vec::new();
    for id in app.agents.fire(event).await? {
        turns.push(detail(&app, &id, wait).await?.turn);
    }
    Ok(Json(Fired { turns }))
}

/// Stop a run
#[utoipa::path(
    post,
    path = "/api/v1/turns/{id}/cancel",
    params(("id" = String, Path)),
    responses((status = 200, description = "The turn", body = TurnDetail))
)]
pub async fn cancel(app: App, Path(id): Path<String>) -> Result<Response> {
    app.agents.cancel(&id).await?;
    answer(&app, &id, Wait::default()).await
}

/// Approve, edit, reject or answer a paused tool call
///
/// Only the first decision counts. A later one gets 409.
#[utoipa::path(
    post,
    path = "/api/v1/turns/{id}/spans/{span}/decision",
    params(SpanPath, Wait),
    request_body = Decide,
    responses((status = 200, description = "The turn", body = TurnDetail))
)]
pub async fn decide(
    app: App,
    Path(at): Path<SpanPath>,
    Query(wait): Query<Wait>,
    JsonBody(choice): JsonBody<Decide>,
) -> Result<Response> {
    app.agents.decide(&at.id, &at.span, choice).await?;
    answer(&app, &at.id, wait).await
}

/// Wait for a decision
#[utoipa::path(
    get,
    path = "/api/v1/turns/{id}/spans/{span}/decision",
    operation_id = "awaitDecision",
    params(SpanPath),
    responses((status = 200, description = "The decision", body = Decision), (status = 204, description = "None came in 20 s; ask again"))
)]
pub async fn await_decision(app: App, Path(at): Path<SpanPath>) -> Result<Response> {
    Ok(match pause::await_decision(&app.live, &at.id, &at.span, LONG_POLL).await? {
        Some(decision) => Json(decision).into_response(),
        None => StatusCode::NO_CONTENT.into_response(),
    })
}

/// Run on from a step, with a change
#[utoipa::path(
    post,
    path = "/api/v1/turns/{id}/spans/{span}/fork",
    params(SpanPath, Wait),
    request_body = Fork,
    responses((status = 200, description = "The new turn", body = TurnDetail))
)]
pub async fn fork(
    app: App,
    Path(at): Path<SpanPath>,
    Query(wait): Query<Wait>,
    JsonBody(change): JsonBody<Fork>,
) -> Result<Response> {
    answer(&app, &debug::fork(&app.agents, &at.id, &at.span, change).await?, wait).await
}

/// Make one model call again
///
/// If the model fails, the answer is 502.
#[utoipa::path(
    post,
    path = "/api/v1/turns/{id}/spans/{span}/replay",
    params(SpanPath),
    request_body = Replay,
    responses((status = 200, description = "Both replies", body = Replayed))
)]
pub async fn replay(app: App, Path(at): Path<SpanPath>, JsonBody(change): JsonBody<Replay>) -> Result<Json<Replayed>> {
    Ok(Json(debug::replay(&app.agents.host, &at.id, &at.span, change).await?))
}

/// Save a turn as a test
#[utoipa::path(
    get,
    path = "/api/v1/turns/{id}/test",
    operation_id = "saveTest",
    params(("id" = String, Path)),
    responses((status = 200, description = "The file", content_type = "application/toml"))
)]
pub async fn save_test(app: App, Path(id): Path<String>) -> Result<impl IntoResponse> {
    let saved = evals::save(&app.agents.host, &id).await?;
    let name: String = id.chars().filter(char::is_ascii_alphanumeric).take(8).collect();
    let disposition = format!("attachment; filename=\"turn-{name}.toml\"");
    Ok(([(header::CONTENT_TYPE, "application/toml".into()), (header::CONTENT_DISPOSITION, disposition)], saved.toml))
}

/// List the agents, triggers and breakpoints
#[utoipa::path(get, path = "/api/v1/agents", responses((status = 200, description = "What there is to talk to", body = Roster)))]
pub async fn roster(app: App) -> Result<Json<Roster>> {
    Ok(Json(app.agents.host.roster().await?))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Within {
    /// Only in this conversation. Without it, in all.
    conversation: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Known {
    /// The `version` of an earlier answer. The next then waits up to 20 s for a change.
    version: Option<String>,
}

/// List the breakpoints, or wait for them to change
#[utoipa::path(
    get,
    path = "/api/v1/breakpoints",
    operation_id = "listBreakpoints",
    params(Known),
    responses((status = 200, description = "The breakpoints", body = breakpoints::Versioned))
)]
pub async fn list_breakpoints(app: App, Query(known): Query<Known>) -> Result<Json<breakpoints::Versioned>> {
    Ok(Json(breakpoints::newer_than(&app.live, known.version.as_deref(), LONG_POLL).await?))
}

/// Pause before every call of a tool
#[utoipa::path(
    put,
    path = "/api/v1/breakpoints/{tool}",
    operation_id = "setBreakpoint",
    params(("tool" = String, Path), Within),
    responses((status = 204, description = "Set"))
)]
pub async fn set_breakpoint(app: App, Path(tool): Path<String>, Query(within): Query<Within>) -> Result<StatusCode> {
    breakpoints::change(&app.live, &tool, within.conversation.as_deref(), breakpoints::Change::Set).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Remove a breakpoint
#[utoipa::path(
    delete,
    path = "/api/v1/breakpoints/{tool}",
    operation_id = "removeBreakpoint",
    params(("tool" = String, Path), Within),
    responses((status = 204, description = "Removed"))
)]
pub async fn remove_breakpoint(app: App, Path(tool): Path<String>, Query(within): Query<Within>) -> Result<StatusCode> {
    breakpoints::change(&app.live, &tool, within.conversation.as_deref(), breakpoints::Change::Remove).await?;
    Ok(StatusCode::NO_CONTENT)
}
