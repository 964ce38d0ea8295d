//! Reading and deleting what is stored.

use axum::{
    Json,
    extract::{Path, Query, RawQuery, State},
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Deserialize;
use serde_json::{Value, json};
use trace::{SpanDetail, Turn, TurnFilter, TurnPage, audit, compare::Comparison, insights::Insights, stats::Stats};

use super::{
    ApiError, App,
    body::{blocking, json_bytes},
    error::Result,
};
use crate::agent::Refusal;

const IMAGE_TYPES: [&str; 6] = ["image/png", "image/jpeg", "image/gif", "image/webp", "image/avif", "image/svg+xml"];

pub fn filter(query: Option<String>) -> Result<TurnFilter> {
    TurnFilter::parse(&query.unwrap_or_default()).map_err(ApiError::invalid)
}

fn no_conversation() -> ApiError {
    ApiError::new(StatusCode::NOT_FOUND, "there is no conversation with that id; it may have been deleted")
}

pub async fn health(State(app): State<App>) -> Result<&'static str> {
    let is_ready = app.live.counts().await.is_ok();
    is_ready
        .then_some("agent-steps is ready\n")
        .ok_or_else(|| ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "the store is not available"))
}

pub async fn metrics(State(app): State<App>) -> impl IntoResponse {
    ([(header::CONTENT_TYPE, "text/plain; version=0.0.4")], app.live.render_metrics())
}

pub async fn counts(State(app): State<App>) -> Result<Json<Value>> {
    let (turns, spans) = app.live.counts().await?;
    Ok(Json(json!({"turns": turns, "spans": spans})))
}

pub async fn list(State(app): State<App>, RawQuery(query): RawQuery) -> Result<Json<TurnPage>> {
    Ok(Json(app.live.turns(&filter(query)?).await?))
}

pub async fn turn(State(app): State<App>, Path(id): Path<String>) -> Result<Response> {
    Ok(json_bytes(app.live.turn(&id).await?.ok_or_else(|| Refusal::no_turn(&id))?.to_json()?))
}

pub async fn span(State(app): State<App>, Path((turn_id, id)): Path<(String, String)>) -> Result<Response> {
    Ok(json_bytes(app.live.span(&turn_id, &id).await?.ok_or_else(|| Refusal::no_span(&turn_id, &id))?.to_json()?))
}

/// Served in a sandbox, like every API answer, so a script in an SVG never runs.
pub async fn image(
    State(app): State<App>,
    Path((turn_id, id, index)): Path<(String, String, usize)>,
) -> Result<Response> {
    let (_, payload) = app.live.stored_span(&turn_id, &id).await?.ok_or_else(|| Refusal::no_span(&turn_id, &id))?;
    let image =
        payload.images.get(index).ok_or_else(|| ApiError::new(StatusCode::NOT_FOUND, "the span has no such image"))?;
    let bytes = BASE64_STANDARD.decode(image.data.replace(['\n', '\r'], ""));
    let bytes = bytes.map_err(|_| ApiError::new(StatusCode::NOT_FOUND, "the image was not sent as base64"))?;
    let mime_type =
        IMAGE_TYPES.into_iter().find(|known| image.mime_type.starts_with(known)).unwrap_or("application/octet-stream");
    Ok(([(header::CONTENT_TYPE, mime_type)], bytes).into_response())
}

async fn whole(app: &App, id: &str) -> Result<(Turn, Vec<SpanDetail>)> {
    Ok(app.live.whole(id, false).await?.ok_or_else(|| Refusal::no_turn(id))?)
}

pub async fn audit(State(app): State<App>, Path(id): Path<String>) -> Result<Json<Value>> {
    let mut events: Vec<_> = whole(&app, &id).await?.1.iter().flat_map(audit::entries).collect();
    events.sort_by_key(|entry| entry.at);
    Ok(Json(json!({"events": events})))
}

pub async fn compare(State(app): State<App>, Path((id, other)): Path<(String, String)>) -> Result<Json<Comparison>> {
    let (left, right) = (whole(&app, &id).await?, whole(&app, &other).await?);
    blocking(move || Json(trace::compare::compare([left.0, right.0], [&left.1, &right.1]))).await
}

pub async fn conversation_stats(State(app): State<App>, Path(id): Path<String>) -> Result<Json<Stats>> {
    app.live.conversation_stats(&id).await?.map(Json).ok_or_else(no_conversation)
}

pub async fn delete_conversation(State(app): State<App>, Path(id): Path<String>) -> Result<Json<Value>> {
    match app.live.delete_conversation(&id).await? {
        None => {
            Err(ApiError::new(StatusCode::CONFLICT, "a turn of this conversation is running or paused; stop it first"))
        }
        Some(0) => Err(no_conversation()),
        Some(turns) => Ok(Json(json!({"deleted_turns": turns}))),
    }
}

#[derive(Deserialize)]
pub struct Zone {
    #[serde(default)]
    utc_offset_minutes: i64,
}

pub async fn insights(
    State(app): State<App>,
    Query(zone): Query<Zone>,
    RawQuery(query): RawQuery,
) -> Result<Json<Insights>> {
    Ok(Json(app.live.insights(&filter(query)?, zone.utc_offset_minutes).await?))
}
