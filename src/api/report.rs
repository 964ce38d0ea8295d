//! The one place where errors become responses.

use std::sync::Arc;

use axum::{
    Json,
    extract::{Request, State},
    http::{HeaderValue, Method, StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use formats::{sources::otlp, text::decode_lossy};
use trace::{Arrival, shorten};

use super::{app::App, description::ErrorBody, error::ApiError, ingest};
use crate::{
    calls::CallError,
    live::{Live, now},
};

/// Counts and logs each refusal, and words it as its route requires.
pub async fn report(State(app): State<App>, request: Request, next: Next) -> Response {
    let method = request.method().clone();
    let path = request.uri().path().to_owned();
    let sent_as = ingest::encoding(request.headers());
    let encoding = sent_as.unwrap_or(otlp::Encoding::Json);
    let is_like_otlp =
        path == "/" || ["/traces", "/logs", "/spans"].iter().any(|end| path.trim_end_matches('/').ends_with(end));
    let is_exporters =
        method == Method::POST && (sent_as == Some(otlp::Encoding::Protobuf) || sent_as.is_some() && is_like_otlp);
    let has_body = !axum::body::HttpBody::is_end_stream(request.body());
    let mut response = next.run(request).await;
    let live: Arc<Live> = response.extensions_mut().remove().unwrap_or_else(|| app.live.clone());
    let status = response.status();
    if status.is_client_error() || status.is_server_error() {
        app.live.metrics.count_refusal(status.as_u16());
    }
    let is_plain =
        response.headers().get(header::CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"text/plain"));
    let message = match response.extensions_mut().remove::<ApiError>() {
        Some(error) => error.message,
        // axum's own extractors refuse in plain text.
        None if status.is_client_error() && is_plain => {
            decode_lossy(&axum::body::to_bytes(response.into_body(), 4_096).await.unwrap_or_default()).into_owned()
        }
        None => return response,
    };
    let is_misdirected = is_exporters && [StatusCode::NOT_FOUND, StatusCode::METHOD_NOT_ALLOWED].contains(&status);
    let message =
        if is_misdirected { format!("an exporter posted to {path}, but traces go to /v1/traces") } else { message };
    let redactor = &app.live.rules().redactor;
    let message = shorten(&redactor.text(&message), 2_000);
    if is_misdirected || ingest::takes_traces(&method, &path) {
        let problem = Some(message.clone());
        live.note_arrival(Arrival {
            at: now(),
            route: shorten(&redactor.text(&path), 200),
            project: None,
            turn_id: None,
            spans: 0,
            problem,
        });
    }
    if status != StatusCode::NOT_FOUND {
        let path = shorten(&redactor.text(&path), 200);
        tracing::warn!(status = status.as_u16(), %method, path, cause = message.as_str(), "refused a request");
    }
    let refusal = ApiError::new(status, &message);
    let mut response = if path.starts_with("/v1/") || path == ingest::LANGFUSE_ROUTE {
        (status, ingest::otlp_body(encoding, otlp::failure(encoding, message))).into_response()
    } else if path.starts_with("/ui/") && method == Method::POST {
        (status, Json(CallError::of_status(status.as_u16(), message))).into_response()
    } else {
        (status, Json(ErrorBody { error: message })).into_response()
    };
    // A gRPC call is answered from this.
    response.extensions_mut().insert(refusal);
    let headers = response.headers_mut();
    // The body may be unread, and then the connection cannot carry another request.
    if has_body {
        headers.insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    if status == StatusCode::SERVICE_UNAVAILABLE {
        headers.insert(header::RETRY_AFTER, HeaderValue::from_static("1"));
    }
    if status == StatusCode::UNAUTHORIZED {
        headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    response
}
