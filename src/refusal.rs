//! Why a request to run, steer or read an agent was not carried out.

use trace::shorten;

use crate::{
    live::{DeleteError, KeyError, LiveError, ScoreError},
    store::StoreError,
};

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    TooLarge(String),
    #[error("{0}")]
    Forbidden(String),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Conflict(String),
    /// A model that was asked directly failed.
    #[error("{0}")]
    Upstream(String),
    #[error(transparent)]
    Live(#[from] LiveError),
}

impl From<StoreError> for Refusal {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::BadCursor => Self::invalid(error),
            other => Self::Live(other.into()),
        }
    }
}

impl From<DeleteError> for Refusal {
    fn from(error: DeleteError) -> Self {
        match error {
            DeleteError::NotFound(_) => Self::not_found(error),
            DeleteError::Running | DeleteError::Repeated => Self::conflict(error),
            DeleteError::Store(error) => error.into(),
        }
    }
}

impl From<KeyError> for Refusal {
    fn from(error: KeyError) -> Self {
        match error {
            KeyError::Name | KeyError::Project => Self::invalid(error),
            KeyError::Taken(_) => Self::conflict(error),
            KeyError::Unknown(_) => Self::not_found(error),
            KeyError::Store(error) => error.into(),
        }
    }
}

impl From<ScoreError> for Refusal {
    fn from(error: ScoreError) -> Self {
        if let ScoreError::Live(error) = error { error.into() } else { Self::invalid(error) }
    }
}

impl Refusal {
    pub fn invalid(cause: impl ToString) -> Self {
        Self::Invalid(cause.to_string())
    }

    pub fn not_found(cause: impl ToString) -> Self {
        Self::NotFound(cause.to_string())
    }

    pub fn conflict(cause: impl ToString) -> Self {
        Self::Conflict(cause.to_string())
    }

    pub fn no_turn(id: &str) -> Self {
        Self::NotFound(format!("there is no turn with the id {}; it may have been deleted", shorten(id, 80)))
    }

    pub fn no_run(label: &str) -> Self {
        Self::NotFound(format!(
            "there is no finished run with the label `{}`; store one with `test --label`",
            shorten(label, 100)
        ))
    }

    pub fn no_span(turn_id: &str, id: &str) -> Self {
        Self::NotFound(format!("there is no span {} in a turn {}", shorten(id, 80), shorten(turn_id, 80)))
    }

    pub fn http_status(&self) -> u16 {
        match self {
            Self::Invalid(_) => 400,
            Self::Forbidden(_) => 403,
            Self::NotFound(_) => 404,
            Self::Conflict(_) => 409,
            Self::TooLarge(_) => 413,
            Self::Upstream(_) => 502,
            Self::Live(error) if error.is_damage() => 500,
            Self::Live(_) => 503,
        }
    }
}
