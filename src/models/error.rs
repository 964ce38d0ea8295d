//! Why a model gave no whole answer. Each message names the remedy where there is one.

use std::time::Duration;

use formats::wire::{CodecError, Ending};
use trace::format;

use crate::http::{Failure, NoClient};

#[derive(Clone, Debug, thiserror::Error)]
pub enum ModelError {
    #[error("{key_setting} is not set. Set it, or point {url_setting} at a server that needs no key.")]
    NoKey { key_setting: String, url_setting: String },
    #[error(transparent)]
    NoClient(#[from] NoClient),
    #[error("Cannot reach the model server at {url}: {cause}. Check {url_setting} and that it is running.")]
    Unreachable { url: String, cause: String, url_setting: String },
    #[error("The model server at {url} dropped the connection: {cause}.")]
    Dropped { url: String, cause: String },
    #[error("{url} answered with a web page, so it is not a model's API. Check {url_setting}.")]
    WebPage { url: String, url_setting: String },
    #[error("The model server answered {failure}{advice}")]
    Status { failure: Failure, advice: String, retry_after: Option<Duration> },
    #[error("{cause} It asks to wait {}, which is too long.", format::duration(Some(wait.as_secs_f64() * 1e3)))]
    WaitTooLong { cause: Box<Self>, wait: Duration },
    #[error(transparent)]
    Codec(#[from] CodecError),
    #[error("The model's stream was cut short: {0}.")]
    Broken(String),
    #[error("The model's stream was cut short: {0}.")]
    Unfinished(&'static str),
    #[error("The model's stream was cut short: the server ended it with an error ({0}).")]
    Failed(String),
    #[error(
        "The reply stopped at its token limit, so it is not whole. Raise `max_output_tokens` in the agent's `settings`."
    )]
    TokenLimit,
    #[error(
        "The reply was cut, since the model's context window is full. Start a new conversation, or shorten the tools' results."
    )]
    ContextWindow,
    #[error("The model refused to answer, or a content filter blocked its reply: {0}.")]
    Refused(String),
}

impl ModelError {
    pub fn of_ending(ending: &Ending, finish_reason: Option<&str>) -> Option<Self> {
        match ending {
            Ending::Done => None,
            Ending::TokenLimit => Some(Self::TokenLimit),
            Ending::ContextWindow => Some(Self::ContextWindow),
            Ending::Refused(explanation) => {
                let reason = explanation.as_deref().or(finish_reason).unwrap_or("it gave no reason");
                Some(Self::Refused(trace::shorten(reason.trim().trim_end_matches('.'), 1_000)))
            }
            Ending::Failed(reason) => Some(Self::Failed(trace::shorten(reason, 80))),
        }
    }

    /// Whether the same request may well succeed in a moment.
    pub(super) fn is_temporary(&self) -> bool {
        match self {
            Self::Dropped { .. } | Self::Broken(_) => true,
            Self::Status { failure, .. } => {
                matches!(failure.status, 408 | 429 | 500..) && !failure.said.is_out_of_credit
            }
            Self::Codec(CodecError::Server(error)) => error.is_temporary,
            _ => false,
        }
    }

    /// A few words for the call's card, where the reply came but is no answer.
    pub fn note(&self) -> Option<&'static str> {
        match self {
            Self::TokenLimit => Some("stopped at its token limit"),
            Self::ContextWindow => Some("context window full"),
            Self::Refused(_) => Some("refused"),
            _ => None,
        }
    }
}
