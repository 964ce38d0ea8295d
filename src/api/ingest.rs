//! Spans from outside: OTLP and native.

use axum::{
    Json,
    body::Body,
    http::{HeaderMap, Method, StatusCode, header},
    response::{IntoResponse, Response},
};
use formats::sources::{
    TOO_HEAVY, native,
    otlp::{self, Encoding, Signal},
};
use serde::Serialize;
use trace::{Origin, SpanUpdate};
use utoipa::ToSchema;

use super::{
    app::App,
    body::{LARGEST_BODY, Received},
    error::{ApiError, Result},
    in_parts::{InParts, Step},
};
use crate::live::Receipt;

/// Where Langfuse's SDKs send, given only a base URL.
pub const LANGFUSE_ROUTE: &str = "/api/public/otel/v1/traces";

pub fn takes_traces(method: &Method, path: &str) -> bool {
    let routes = ["/v1/traces", "/v1/logs", "/v1/metrics", LANGFUSE_ROUTE, "/api/v1/spans", "/api/v1/import"];
    method == Method::POST && routes.contains(&path)
}

pub fn takes_scores(method: &Method, path: &str) -> bool {
    let id = path.strip_prefix("/api/v1/turns/").and_then(|rest| rest.strip_suffix("/scores"));
    method == Method::POST && id.is_some_and(|id| !id.contains('/'))
}

pub fn encoding(headers: &HeaderMap) -> Option<Encoding> {
    match headers.get(header::CONTENT_TYPE)?.to_str().ok()?.split(';').next()?.trim().to_lowercase().as_str() {
        "application/x-protobuf" | "application/protobuf" => Some(Encoding::Protobuf),
        "application/json" => Some(Encoding::Json),
        _ => None,
    }
}

pub fn otlp_body(encoding: Encoding, body: Vec<u8>) -> impl IntoResponse {
    (
        [(
            header::CONTENT_TYPE,
            if encoding == Encoding::Json { "application/json" } else { "application/x-protobuf" },
        )],
        body,
    )
}

fn required_encoding(headers: &HeaderMap) -> Result<Encoding> {
    let cause = "the Content-Type must be application/x-protobuf or application/json";
    encoding(headers).ok_or_else(|| ApiError::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, cause))
}

/// Stores all but the last part, which is in what the reader returns.
async fn store_parts<T: Send + 'static>(
    app: &App,
    route: &str,
    origin: Origin,
    mut parts: InParts<T>,
) -> Result<(Receipt, T)> {
    let mut receipt = Receipt::default();
    loop {
        match parts.next().await? {
            Step::Part(part) => receipt.add(app.live.receive(route, origin, *part, Vec::new()).await?),
            Step::End(last) => return Ok((receipt, last)),
        }
    }
}

async fn receive(app: App, route: &str, signal: Signal, headers: HeaderMap, body: Body) -> Result<Response> {
    let encoding = required_encoding(&headers)?;
    let received = Received::read(&headers, body, LARGEST_BODY).await?;
    let parts = InParts::read(received, Some(app.live.preparer()), move |reading, bytes| {
        otlp::read_into(reading, bytes, encoding, signal)
    });
    let (mut receipt, last) = store_parts(&app, route, Origin::Batch, parts).await?;
    receipt.add(app.live.receive(route, Origin::Batch, last.map_err(ApiError::invalid)?, Vec::new()).await?);
    if receipt.accepted == 0 && receipt.reasons.iter().any(|reason| reason == TOO_HEAVY) {
        return Err(ApiError::unreadable(TOO_HEAVY));
    }
    let problem = (receipt.rejected > 0).then(|| receipt.reasons.join("; "));
    Ok(otlp_body(encoding, otlp::response(encoding, signal, receipt.rejected, problem)).into_response())
}

/// Send OTLP traces
///
/// Each trace is a turn, whose id is the trace id in lower-case hex.
/// The body may be compressed with gzip or deflate, and holds at most 64 MiB.
#[utoipa::path(
    post,
    path = "/v1/traces",
    operation_id = "sendTraces",
    request_body(content((Object = "application/json"), ("application/x-protobuf"))),
    responses(
        (status = 200, description = "OTLP's export response", content((Object = "application/json"), ("application/x-protobuf"))),
        (status = "default", description = "A google.rpc.Status", content((Object = "application/json"), ("application/x-protobuf")))
    ),
    security(("token" = []), ("ingestToken" = []), ())
)]
pub async fn traces(app: App, headers: HeaderMap, body: Body) -> Result<Response> {
    receive(app, "/v1/traces", Signal::Traces, headers, body).await
}

/// Send OTLP logs
///
/// GenAI messages join their spans, and evaluation events become scores. Other logs are dropped.
/// The body may be compressed with gzip or deflate, and holds at most 64 MiB.
#[utoipa::path(
    post,
    path = "/v1/logs",
    operation_id = "sendLogs",
    request_body(content((Object = "application/json"), ("application/x-protobuf"))),
    responses(
        (status = 200, description = "OTLP's export response", content((Object = "application/json"), ("application/x-protobuf"))),
        (status = "default", description = "A google.rpc.Status", content((Object = "application/json"), ("application/x-protobuf")))
    ),
    security(("token" = []), ("ingestToken" = []), ())
)]
pub async fn logs(app: App, headers: HeaderMap, body: Body) -> Result<Response> {
    receive(app, "/v1/logs", Signal::Logs, headers, body).await
}

/// Send OTLP metrics
///
/// They are taken and dropped, so that an SDK which exports every signal logs no errors.
#[utoipa::path(
    post,
    path = "/v1/metrics",
    operation_id = "sendMetrics",
    request_body(content((Object = "application/json"), ("application/x-protobuf"))),
    responses(
        (status = 200, description = "OTLP's export response", content((Object = "application/json"), ("application/x-protobuf"))),
        (status = "default", description = "A google.rpc.Status", content((Object = "application/json"), ("application/x-protobuf")))
    ),
    security(("token" = []), ("ingestToken" = []), ())
)]
pub async fn metrics(headers: HeaderMap, body: Body) -> Result<Response> {
    let encoding = required_encoding(&headers)?;
    Received::read(&headers, body, LARGEST_BODY).await?;
    Ok(otlp_body(encoding, otlp::response(encoding, Signal::Traces, 0, None)).into_response())
}

#[derive(ToSchema)]
#[expect(dead_code, reason = "it describes what `native::read` takes")]
struct NativeSpans {
    spans: Option<Vec<SpanUpdate>>,
    /// The ids of turns that are still running.
    heartbeats: Option<Vec<String>>,
}

#[derive(Serialize, ToSchema)]
pub struct SpansReceipt {
    accepted: usize,
    rejected: usize,
    problems: Vec<String>,
}

/// Send native live spans
///
/// A running turn goes stale after 5 s with no update and no heartbeat.
#[utoipa::path(
    post,
    path = "/api/v1/spans",
    operation_id = "sendSpans",
    request_body = NativeSpans,
    responses((status = 200, description = "Stored", body = SpansReceipt)),
    security(("token" = []), ("ingestToken" = []), ())
)]
pub async fn spans(app: App, headers: HeaderMap, body: Body) -> Result<Json<SpansReceipt>> {
    let parts = InParts::read(Received::read(&headers, body, LARGEST_BODY).await?, None, native::read_into);
    let (mut receipt, last) = store_parts(&app, "/api/v1/spans", Origin::Live, parts).await?;
    let (reading, signs) = last.map_err(ApiError::invalid)?;
    receipt.add(app.live.receive("/api/v1/spans", Origin::Live, reading, signs.heartbeats).await?);
    app.live.stream_drafts(&signs.drafts, None).await;
    if receipt.accepted == 0 && receipt.rejected > 0 {
        return Err(ApiError::unreadable(receipt.reasons.join("; ")));
    }
    Ok(Json(SpansReceipt { accepted: receipt.accepted, rejected: receipt.rejected, problems: receipt.reasons }))
}
