//! What a handler refuses a request with.

use axum::{
    http::StatusCode,
    response::{IntoResponse, Response},
};

use crate::{live::LiveError, memory::NoRoom, refusal::Refusal, store::StoreError};

#[derive(Clone, Debug)]
pub struct ApiError {
    pub status: StatusCode,
    pub message: String,
}

pub type Result<T> = std::result::Result<T, ApiError>;

impl ApiError {
    pub fn new(status: StatusCode, message: impl ToString) -> Self {
        Self { status, message: message.to_string() }
    }

    pub fn invalid(message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    /// For a body of which nothing could be read.
    pub fn unreadable(cause: impl ToString) -> Self {
        let cause = cause.to_string();
        let is_too_heavy = cause.contains(formats::sources::TOO_HEAVY);
        Self::new(if is_too_heavy { StatusCode::PAYLOAD_TOO_LARGE } else { StatusCode::BAD_REQUEST }, cause)
    }
}

impl From<Refusal> for ApiError {
    fn from(refusal: Refusal) -> Self {
        Self::new(StatusCode::from_u16(refusal.http_status()).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR), refusal)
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

impl From<NoRoom> for ApiError {
    fn from(error: NoRoom) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, error)
    }
}

impl From<serde_json::Error> for ApiError {
    fn from(error: serde_json::Error) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, format!("the answer could not be written: {error}"))
    }
}

/// The middleware `report` writes the body.
impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.status, axum::Extension(self)).into_response()
    }
}
