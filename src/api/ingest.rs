//! Spans from outside: OTLP and native.

use axum::{
    Json,
    body::Body,
    extract::State,
    http::{HeaderMap, Method, StatusCode, header},
    response::{IntoResponse, Response},
};
use formats::sources::{
    Reading, native,
    otlp::{self, Encoding, Signal},
};
use serde_json::{Value, json};
use trace::{Arrival, Origin, Status};

use super::{
    ApiError, App,
    body::{LARGEST_BODY, blocking},
    error::Result,
};
use crate::live::{Receipt, now};

pub fn takes_traces(method: &Method, path: &str) -> bool {
    method == Method::POST && ["/v1/traces", "/v1/logs", "/api/v1/spans", "/api/v1/import"].contains(&path)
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

/// The receipt also counts what could not be read.
pub async fn store(
    app: &App,
    route: &str,
    origin: Origin,
    reading: Reading,
    heartbeats: Vec<String>,
) -> Result<Receipt> {
    let turn_id = reading.updates.last().map(|update| update.turn_id.clone());
    let mut of_turn = reading.updates.iter().rev().filter(|update| Some(&update.turn_id) == turn_id.as_ref());
    let project = of_turn.find_map(|update| update.project.clone());
    let mut receipt = app.live.ingest(origin, reading.updates, heartbeats).await?;
    receipt.rejected += reading.skipped;
    app.live.metrics.count_spans(0, reading.skipped);
    receipt.reasons.extend(reading.problems);
    let redactor = &app.live.rules().redactor;
    receipt.reasons.iter_mut().for_each(|reason| *reason = redactor.text(&trace::shorten(reason, 400)).into_owned());
    if receipt.accepted > 0 || receipt.rejected > 0 && !route.starts_with("/api") {
        app.live.metrics.note_arrival(Arrival {
            at: now(),
            route: route.into(),
            project: project.map(|name| redactor.text(&trace::shorten(&name, 100)).into_owned()),
            turn_id,
            spans: receipt.accepted,
            problem: receipt.reasons.first().cloned(),
        });
    }
    Ok(receipt)
}

async fn receive(app: App, route: &str, signal: Signal, headers: HeaderMap, body: Body) -> Result<Response> {
    let unsupported = || {
        ApiError::new(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "the Content-Type must be application/x-protobuf or application/json",
        )
    };
    let encoding = encoding(&headers).ok_or_else(unsupported)?;
    let received = app.budget.read(&headers, body, LARGEST_BODY).await?;
    let (reading, _received) = blocking(move || (otlp::read(&received.bytes, encoding, signal), received)).await?;
    let reading = reading.map_err(ApiError::invalid)?;
    // Only a sender that also beats sends a span before its end.
    let is_live = reading.updates.iter().any(|update| update.status == Some(Status::Running));
    let receipt = store(&app, route, if is_live { Origin::Live } else { Origin::Batch }, reading, Vec::new()).await?;
    let problem = (receipt.rejected > 0).then(|| receipt.reasons.join("; "));
    Ok(otlp_body(encoding, otlp::response(encoding, signal, receipt.rejected, problem)).into_response())
}

pub async fn traces(State(app): State<App>, headers: HeaderMap, body: Body) -> Result<Response> {
    receive(app, "/v1/traces", Signal::Traces, headers, body).await
}

pub async fn logs(State(app): State<App>, headers: HeaderMap, body: Body) -> Result<Response> {
    receive(app, "/v1/logs", Signal::Logs, headers, body).await
}

pub async fn spans(State(app): State<App>, headers: HeaderMap, body: Body) -> Result<Json<Value>> {
    let received = app.budget.read(&headers, body, LARGEST_BODY).await?;
    let (read, _received) = blocking(move || (native::read(&received.bytes), received)).await?;
    let (reading, heartbeats) = read.map_err(ApiError::invalid)?;
    let receipt = store(&app, "/api/v1/spans", Origin::Live, reading, heartbeats).await?;
    if receipt.accepted == 0 && receipt.rejected > 0 {
        return Err(ApiError::invalid(receipt.reasons.join("; ")));
    }
    Ok(Json(json!({"accepted": receipt.accepted, "rejected": receipt.rejected, "problems": receipt.reasons})))
}
