//! Starting turns and stepping in on them.

use std::time::Duration;

use axum::{
    Json,
    extract::{Path, Query, State},
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use serde::Deserialize;
use serde_json::{Value, json};
use trace::{
    Status, TurnDetail,
    commands::{Decide, FireEvent, Fork, Replay, Replayed, Roster, SendMessage},
};

use super::{
    App,
    body::{JsonBody, json_bytes},
    error::Result,
};
use crate::agent::Refusal;

/// Under the timeouts of most proxies and clients.
const LONG_POLL: Duration = Duration::from_secs(20);

type SpanPath = Path<(String, String)>;

#[derive(Clone, Copy, Default, Deserialize)]
pub struct Wait {
    #[serde(default)]
    wait: bool,
}

async fn detail(app: &App, id: &str, Wait { wait }: Wait) -> Result<TurnDetail> {
    if wait {
        app.agents.wait(id, |status| status != Status::Running).await?;
    }
    Ok(app.live.turn(id).await?.ok_or_else(|| Refusal::no_turn(id))?)
}

async fn answer(app: &App, id: &str, wait: Wait) -> Result<Response> {
    Ok(json_bytes(detail(app, id, wait).await?.to_json()?))
}

pub async fn send(
    State(app): State<App>,
    Path(id): Path<String>,
    Query(wait): Query<Wait>,
    JsonBody(message): JsonBody<SendMessage>,
) -> Result<Response> {
    answer(&app, &app.agents.send(&id, message).await?, wait).await
}

pub async fn fire(
    State(app): State<App>,
    Query(wait): Query<Wait>,
    JsonBody(event): JsonBody<FireEvent>,
) -> Result<Json<Value>> {
    let mut turns = Vec::new();
    for id in app.agents.fire(event).await? {
        turns.push(detail(&app, &id, wait).await?.turn);
    }
    Ok(Json(json!({"turns": turns})))
}

pub async fn cancel(State(app): State<App>, Path(id): Path<String>) -> Result<Response> {
    app.agents.cancel(&id).await?;
    answer(&app, &id, Wait::default()).await
}

pub async fn decide(
    State(app): State<App>,
    Path((id, span)): SpanPath,
    Query(wait): Query<Wait>,
    JsonBody(choice): JsonBody<Decide>,
) -> Result<Response> {
    app.agents.decide(&id, &span, choice).await?;
    answer(&app, &id, wait).await
}

pub async fn await_decision(State(app): State<App>, Path((id, span)): SpanPath) -> Result<Response> {
    let decision = app.agents.await_decision(&id, &span, LONG_POLL).await?;
    Ok(decision.map_or(StatusCode::NO_CONTENT.into_response(), |decision| Json(decision).into_response()))
}

pub async fn fork(
    State(app): State<App>,
    Path((id, span)): SpanPath,
    Query(wait): Query<Wait>,
    JsonBody(change): JsonBody<Fork>,
) -> Result<Response> {
    answer(&app, &app.agents.fork(&id, &span, change).await?, wait).await
}

pub async fn replay(
    State(app): State<App>,
    Path((id, span)): SpanPath,
    JsonBody(change): JsonBody<Replay>,
) -> Result<Json<Replayed>> {
    Ok(Json(app.agents.replay(&id, &span, change).await?))
}

pub async fn test(State(app): State<App>, Path(id): Path<String>) -> Result<impl IntoResponse> {
    let toml = app.agents.save_as_test(&id).await?;
    let name: String = id.chars().filter(char::is_ascii_alphanumeric).take(8).collect();
    let disposition = format!("attachment; filename=\"turn-{name}.toml\"");
    Ok(([(header::CONTENT_TYPE, "application/toml".into()), (header::CONTENT_DISPOSITION, disposition)], toml))
}

pub async fn roster(State(app): State<App>) -> Result<Json<Roster>> {
    Ok(Json(app.agents.roster().await?))
}

pub async fn set_breakpoint(State(app): State<App>, Path(tool): Path<String>) -> Result<StatusCode> {
    app.agents.set_breakpoint(tool, true).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub async fn remove_breakpoint(State(app): State<App>, Path(tool): Path<String>) -> Result<StatusCode> {
    app.agents.set_breakpoint(tool, false).await?;
    Ok(StatusCode::NO_CONTENT)
}
