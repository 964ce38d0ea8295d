//! What a model server says went wrong, and what a codec cannot read.

use serde_json::Value;
use trace::{shorten, text_of};

use crate::json::Loose;

const BUSY_CODES: [&str; 7] = [
    "overloaded_error",
    "api_error",
    "server_error",
    "server_is_overloaded",
    "rate_limit_error",
    "rate_limit_exceeded",
    "timeout_error",
];
const NO_CREDIT_CODES: [&str; 3] = ["insufficient_quota", "billing_error", "billing_hard_limit_reached"];

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum CodecError {
    #[error("The model server reported an error: {}", .0.message)]
    Server(#[from] ServerError),
    #[error("The model's stream was cut short: this is not JSON: {0}.")]
    NotJson(String),
    #[error("The request has no list of `{0}`.")]
    NoMessages(&'static str),
    #[error("The request has no result for the call {0}.")]
    NoSuchResult(String),
}

impl CodecError {
    pub(super) fn not_json(text: &str) -> Self {
        Self::NotJson(shorten(text, 200))
    }
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct ServerError {
    pub message: String,
    /// The error itself says that the server is busy or broken for now.
    pub is_temporary: bool,
    /// No retry helps, although the status may be that of a rate limit.
    pub is_out_of_credit: bool,
}

impl ServerError {
    /// The error in an event, if it is one.
    pub(super) fn within(event: &Value) -> Option<Self> {
        let places = [&event["error"], &event["response"]["error"], &event["choices"][0]["error"]];
        match places.into_iter().find_map(Loose::present) {
            Some(error) => Some(Self::read(error)),
            None if event["type"] == "error" || event["object"] == "error" => Some(Self::read(event)),
            None => None,
        }
    }

    /// What the body of a failed response says.
    pub fn in_body(body: &str) -> Self {
        let json: Value = serde_json::from_str(body).unwrap_or_default();
        // Google sends its error in a list.
        let json = json.get(0).unwrap_or(&json);
        let said = json.field(&["detail", "message"]).present();
        Self::within(json).unwrap_or_else(|| Self::read(said.unwrap_or(&body.into())))
    }

    fn read(error: &Value) -> Self {
        let is_one_of = |codes: &[&str]| codes.iter().any(|code| error["type"] == *code || error["code"] == *code);
        let has_busy_status = matches!(error["code"].count(), Some(408 | 429 | 500..=599));
        let is_out_of_credit = is_one_of(&NO_CREDIT_CODES);
        Self {
            message: shorten(text_of(error.get("message").unwrap_or(error)).trim(), 1_000),
            is_temporary: (is_one_of(&BUSY_CODES) || has_busy_status) && !is_out_of_credit,
            is_out_of_credit,
        }
    }
}
