//! What each role may ask for. Which project's data it then reaches is up to `Live`.

use axum::http::Method;
use trace::keys::{Caller, Role};

use super::ingest::{takes_scores, takes_traces};

/// The server functions that change nothing. One that is not listed needs a full key.
const READING_CALLS: [&str; 15] = [
    "arrivals",
    "conversation_sizes",
    "conversation_total",
    "count_tests",
    "find_in_turn",
    "fork_options",
    "fork_origin",
    "history",
    "instructions_of",
    "labels",
    "replay_form",
    "roster",
    "scan_progress",
    "test_note",
    "turn_stats",
];

#[derive(Clone, Copy, PartialEq)]
pub enum Act {
    Send,
    Read,
    Change,
}

impl Act {
    pub fn of(method: &Method, path: &str) -> Self {
        let is_reading_call = path.strip_prefix("/ui/").is_some_and(|name| READING_CALLS.contains(&name));
        if takes_traces(method, path) || takes_scores(method, path) {
            Self::Send
        } else if method == Method::GET || method == Method::HEAD || is_reading_call {
            Self::Read
        } else {
            Self::Change
        }
    }
}

/// Why the caller may not, if it may not.
pub fn objection(caller: &Caller, act: Act, path: &str) -> Option<&'static str> {
    match caller.role {
        Role::Send if act != Act::Send && caller.key_name.is_none() => {
            Some("the ingest token can only send traces and scores; use AGENT_STEPS_TOKEN for this, as a Bearer token")
        }
        Role::Send if act != Act::Send => {
            Some("this key can only send traces and scores; use a read or a full key, as a Bearer token")
        }
        Role::Read if act != Act::Read && caller.key_name.is_none() => Some("the data directory cannot be written"),
        Role::Read if act != Act::Read => Some("this key can only read"),
        _ if path.starts_with("/api/v1/keys") && !caller.is_admin() => {
            Some("only a full key for all projects can manage keys")
        }
        _ if path == "/metrics" && caller.project.is_some() => {
            Some("the metrics are of all projects, so they need a key for all of them")
        }
        _ => None,
    }
}
