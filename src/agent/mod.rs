//! The agents that this server runs or drives, and stepping in on them.
//!
//! Invariant: a run is data. Its code is replayed over a stored journal, in which each model call and tool call
//! happens at most once, so pausing, restarting, forking and saved tests are all the same mechanism.

mod agent_loop;
mod debug_log;
mod decide;
mod demo;
mod fork;
mod journal;
mod model_step;
mod models;
mod remote;
mod replay;
mod run;
pub mod saved_test;
mod settings;
mod start;
mod state;
mod supervisor;
mod team;
mod tool_step;
mod tools;
mod unmask;

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
};

use parking_lot::Mutex;
pub use settings::Settings;
pub use start::OWN_PROJECT;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    live::{Live, LiveError},
    store::StoreError,
};

/// Why a request to an agent was not carried out.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    TooLarge(String),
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
            StoreError::BadCursor => Self::Invalid(error.to_string()),
            other => Self::Live(other.into()),
        }
    }
}

impl Refusal {
    pub fn no_turn(id: &str) -> Self {
        Self::NotFound(format!("there is no turn with the id {}; it may have been deleted", trace::shorten(id, 80)))
    }

    pub fn no_span(turn_id: &str, id: &str) -> Self {
        let [turn_id, id] = [turn_id, id].map(|id| trace::shorten(id, 80));
        Self::NotFound(format!("there is no span {id} in a turn {turn_id}"))
    }
}

pub struct Agents {
    live: Arc<Live>,
    pub settings: Settings,
    /// The runs in progress here, by turn id.
    active: Mutex<HashMap<String, CancellationToken>>,
    tasks: TaskTracker,
    mcp: tools::McpClients,
    http: OnceLock<Result<reqwest::Client, String>>,
}

impl Agents {
    pub fn new(live: Arc<Live>, settings: Settings) -> Arc<Self> {
        live.set_rules(settings.rules());
        let (active, mcp, http) = Default::default();
        Arc::new(Self { live, settings, active, tasks: TaskTracker::new(), mcp, http })
    }

    /// Made on first use, since loading the system's certificates would slow every start.
    fn http(&self) -> Result<reqwest::Client, String> {
        self.http.get_or_init(http_client).clone()
    }
}

pub fn http_client() -> Result<reqwest::Client, String> {
    #[allow(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but builds in seconds with a C compiler alone"
    )]
    rustls::crypto::ring::default_provider().install_default().ok();
    // Any other redirect would turn a POST into a GET, or take configured headers to another server.
    let redirect = |attempt: reqwest::redirect::Attempt| {
        let is_same_server = attempt.previous().iter().all(|url| url.origin() == attempt.url().origin());
        let is_safe = matches!(attempt.status().as_u16(), 307 | 308) && is_same_server && attempt.previous().len() < 5;
        if is_safe { attempt.follow() } else { attempt.stop() }
    };
    let builder = || {
        reqwest::Client::builder()
            .connect_timeout(std::time::Duration::from_secs(10))
            .redirect(reqwest::redirect::Policy::custom(redirect))
    };
    // A machine with no certificates at all can still reach plain HTTP servers.
    builder().build().or_else(|_| builder().tls_certs_only([]).build()).map_err(|error| root_cause(&error))
}

/// HTTP clients wrap the one useful sentence in several general ones.
pub fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

fn new_id() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}
