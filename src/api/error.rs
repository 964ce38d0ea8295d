//! The one error type, and the one place where errors become responses.

use axum::{
    Json,
    extract::{Request, State},
    http::{HeaderValue, StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use formats::sources::otlp;
use serde_json::json;
use trace::{Arrival, shorten};

use super::{App, ingest};
use crate::{
    agent::Refusal,
    live::{LiveError, now},
    store::StoreError,
};

#[derive(Clone, Debug)]
pub struct ApiError {
    status: StatusCode,
    message: String,
}

pub type Result<T> = std::result::Result<T, ApiError>;

impl ApiError {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into() }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }
}

impl From<Refusal> for ApiError {
    fn from(refusal: Refusal) -> Self {
        let status = match refusal {
            Refusal::Invalid(_) => StatusCode::BAD_REQUEST,
            Refusal::TooLarge(_) => StatusCode::PAYLOAD_TOO_LARGE,
            Refusal::NotFound(_) => StatusCode::NOT_FOUND,
            Refusal::Conflict(_) => StatusCode::CONFLICT,
            Refusal::Upstream(_) => StatusCode::BAD_GATEWAY,
            Refusal::Live(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(status, refusal.to_string())
    }
}

impl From<LiveError> for ApiError {
    fn from(error: LiveError) -> Self {
        Refusal::from(error).into()
    }
}

impl From<StoreError> for ApiError {
    fn from(error: StoreError) -> Self {
        Refusal::from(error).into()
    }
}

impl From<serde_json::Error> for ApiError {
    fn from(error: serde_json::Error) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, format!("the answer could not be written: {error}"))
    }
}

/// [`report`] writes the body.
impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.status, axum::Extension(self)).into_response()
    }
}

/// Counts and logs each refusal, and words it as its route requires.
pub async fn report(State(app): State<App>, request: Request, next: Next) -> Response {
    let (method, path) = (request.method().clone(), request.uri().path().to_owned());
    let otlp_encoding =
        path.starts_with("/v1/").then(|| ingest::encoding(request.headers()).unwrap_or(otlp::Encoding::Json));
    let has_body = !axum::body::HttpBody::is_end_stream(request.body());
    let mut response = next.run(request).await;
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
            String::from_utf8_lossy(&axum::body::to_bytes(response.into_body(), 4_096).await.unwrap_or_default())
                .into_owned()
        }
        None => return response,
    };
    let redactor = &app.live.rules().redactor;
    let message = redactor.text(&shorten(&message, 2_000)).into_owned();
    if ingest::takes_traces(&method, &path) {
        let arrival = Arrival {
            at: now(),
            route: path.clone(),
            project: None,
            turn_id: None,
            spans: 0,
            problem: Some(message.clone()),
        };
        app.live.metrics.note_arrival(arrival);
    }
    if status != StatusCode::NOT_FOUND {
        tracing::warn!(status = status.as_u16(), %method, path = &*redactor.text(&shorten(&path, 200)), cause = message.as_str(), "refused a request");
    }
    let mut response = match otlp_encoding {
        Some(encoding) => (status, ingest::otlp_body(encoding, otlp::failure(encoding, message))).into_response(),
        None => (status, Json(json!({"error": message}))).into_response(),
    };
    // The body may be unread, and then the connection cannot carry another request.
    if has_body {
        response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    match status {
        StatusCode::SERVICE_UNAVAILABLE => {
            response.headers_mut().insert(header::RETRY_AFTER, HeaderValue::from_static("1"))
        }
        StatusCode::UNAUTHORIZED => {
            response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))
        }
        _ => None,
    };
    response
}
