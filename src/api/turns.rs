//! Reading what is stored.

use axum::{
    Json,
    extract::Path,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};
use trace::{Turn, TurnFilter, audit, compare::Comparison, stats::Stats};
use utoipa::{IntoParams, ToSchema};

use super::{
    app::App,
    body::{blocking, json_bytes},
    description::{SpanDetail, TurnDetail},
    error::{ApiError, Result},
};
use crate::{live::View, refusal::Refusal};

const IMAGE_TYPES: [&str; 6] = ["image/png", "image/jpeg", "image/gif", "image/webp", "image/avif", "image/svg+xml"];

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct SpanPath {
    /// The turn's id.
    pub id: String,
    pub span: String,
}

pub fn filter(query: Option<String>) -> Result<TurnFilter> {
    TurnFilter::parse(&query.unwrap_or_default()).map_err(ApiError::invalid)
}

/// Check that the server is ready
#[utoipa::path(get, path = "/healthz", responses((status = 200, description = "Ready", content_type = "text/plain")), security(()))]
pub async fn health(app: App) -> Result<&'static str> {
    if app.live.is_healthy().await {
        Ok("agent-steps is ready\n")
    } else {
        Err(ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "the store is not available"))
    }
}

/// Read Prometheus metrics
#[utoipa::path(get, path = "/metrics", responses((status = 200, description = "The metrics", content_type = "text/plain")))]
pub async fn metrics(app: App) -> impl IntoResponse {
    ([(header::CONTENT_TYPE, "text/plain; version=0.0.4")], app.live.render_metrics())
}

#[derive(Serialize, ToSchema)]
pub struct Counts {
    turns: i64,
    spans: i64,
}

/// Count what is stored
#[utoipa::path(get, path = "/api/v1/stats", responses((status = 200, description = "The counts", body = Counts)))]
pub async fn counts(app: App) -> Result<Json<Counts>> {
    let (turns, spans) = app.live.counts().await?;
    Ok(Json(Counts { turns, spans }))
}

/// Read a turn
#[utoipa::path(get, path = "/api/v1/turns/{id}", params(("id" = String, Path)), responses((status = 200, description = "The turn", body = TurnDetail)))]
pub async fn turn(app: App, Path(id): Path<String>) -> Result<Response> {
    Ok(json_bytes(app.live.turn(&id).await?.ok_or_else(|| Refusal::no_turn(&id))?.to_json()?))
}

/// Read a span in full
#[utoipa::path(get, path = "/api/v1/turns/{id}/spans/{span}", params(SpanPath), responses((status = 200, description = "The span", body = SpanDetail)))]
pub async fn span(app: App, Path(SpanPath { id, span }): Path<SpanPath>) -> Result<Response> {
    Ok(json_bytes(app.live.span(&id, &span).await?.ok_or_else(|| Refusal::no_span(&id, &span))?.to_json()?))
}

/// Read one of a span's images
///
/// It is served in a sandbox, like every answer of the API, so a script in an SVG never runs.
#[utoipa::path(
    get,
    path = "/api/v1/turns/{id}/spans/{span}/images/{index}",
    params(SpanPath, ("index" = usize, Path)),
    responses((status = 200, description = "The image", content_type = "image/*"))
)]
pub async fn image(app: App, Path((turn_id, id, index)): Path<(String, String, usize)>) -> Result<Response> {
    let (_, payload) = app.live.stored_span(&turn_id, &id).await?.ok_or_else(|| Refusal::no_span(&turn_id, &id))?;
    let image = payload.images.get(index).ok_or_else(|| Refusal::not_found("the span has no such image"))?;
    let bytes = BASE64_STANDARD.decode(image.data.replace(['\n', '\r'], ""));
    let bytes = bytes.map_err(|_| Refusal::not_found("the image was not sent as base64"))?;
    let mime_type =
        IMAGE_TYPES.into_iter().find(|known| image.mime_type.starts_with(known)).unwrap_or("application/octet-stream");
    Ok(([(header::CONTENT_TYPE, mime_type)], bytes).into_response())
}

async fn whole(app: &App, id: &str) -> Result<(Turn, Vec<trace::SpanDetail>)> {
    Ok(app.live.whole(id, View::Shown).await?.ok_or_else(|| Refusal::no_turn(id))?)
}

#[derive(Serialize, ToSchema)]
pub struct AuditLog {
    events: Vec<audit::Entry>,
}

/// Read a turn's event log
#[utoipa::path(get, path = "/api/v1/turns/{id}/audit", params(("id" = String, Path)), responses((status = 200, description = "In order of time", body = AuditLog)))]
pub async fn audit(app: App, Path(id): Path<String>) -> Result<Json<AuditLog>> {
    Ok(Json(AuditLog { events: app.live.audit(&id).await?.ok_or_else(|| Refusal::no_turn(&id))? }))
}

/// Compare two turns
#[utoipa::path(
    get,
    path = "/api/v1/turns/{id}/compare/{other}",
    params(("id" = String, Path), ("other" = String, Path)),
    responses((status = 200, description = "Step against step", body = Comparison))
)]
pub async fn compare(app: App, Path((id, other)): Path<(String, String)>) -> Result<Json<Comparison>> {
    let (left, left_spans) = whole(&app, &id).await?;
    let (right, right_spans) = whole(&app, &other).await?;
    blocking(move || Json(trace::compare::compare([left, right], [&left_spans, &right_spans]))).await
}

/// Read a conversation's execution stats
#[utoipa::path(
    get,
    path = "/api/v1/conversations/{id}/stats",
    operation_id = "conversationStats",
    params(("id" = String, Path)),
    responses((status = 200, description = "Of all its turns", body = Stats))
)]
pub async fn conversation_stats(app: App, Path(id): Path<String>) -> Result<Json<Stats>> {
    let stats = app.live.conversation_stats(&id).await?;
    Ok(Json(
        stats.ok_or_else(|| Refusal::not_found("there is no conversation with that id; it may have been deleted"))?,
    ))
}
