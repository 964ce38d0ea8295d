//! What every handler is given. It reaches only what its request's caller may.

use std::{collections::HashMap, sync::Arc};

use axum::{
    extract::FromRequestParts,
    http::{StatusCode, request::Parts},
};
use formats::traffic::Reach;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use trace::{
    commands::ImportProgress,
    keys::{Caller, Role},
};

use super::{
    access::{Access, Identity},
    error::ApiError,
};
use crate::{
    agent::{Agents, DEMO},
    live::{Credential, JobName, Live},
    proxy::{LiveHost, Proxy, Settings},
};

#[derive(Clone)]
pub struct App {
    pub live: Arc<Live>,
    pub agents: Arc<Agents>,
    pub(super) access: Arc<Access>,
    /// Of the caller's named key.
    credential: Option<Credential>,
    is_anonymous: bool,
    /// One for each key, so that no request is taken to go on with another key's conversation.
    proxies: Arc<Mutex<HashMap<Caller, Arc<Proxy>>>>,
    /// How far each import that was given a `job` name has come.
    pub(super) imports: Arc<Mutex<HashMap<JobName, ImportProgress>>>,
}

impl App {
    pub fn new(agents: Arc<Agents>, access: Access) -> Self {
        let live = agents.live().clone();
        Self {
            live,
            agents,
            access: access.into(),
            credential: None,
            is_anonymous: false,
            proxies: Arc::default(),
            imports: Arc::default(),
        }
    }

    pub(super) fn for_caller(&self, Identity { caller, credential, is_anonymous }: Identity) -> Self {
        let agents = self.agents.for_caller(caller);
        Self { live: agents.live().clone(), agents, credential, is_anonymous, ..self.clone() }
    }

    pub(super) fn has_named_key(&self) -> bool {
        self.credential.is_some()
    }

    /// For an answer that takes a while. A key that cannot be checked counts as revoked.
    pub(super) async fn is_still_allowed(&self) -> bool {
        let Some(credential) = &self.credential else { return !(self.is_anonymous && self.live.has_keys()) };
        matches!(self.live.caller_with(credential).await, Ok(Some(_)))
    }

    pub(super) fn proxy_for(&self, caller: Caller) -> Arc<Proxy> {
        let caller = Caller { role: Role::Send, ..caller };
        let start = || {
            let project = caller.project.clone();
            let host = LiveHost { live: self.live.for_caller(caller.clone()), own_turn: None, project };
            // Streams outlast the server's own jobs by a moment, and must still be reported.
            Proxy::start(Arc::new(host), Settings::new(Reach::Server, DEMO), CancellationToken::new())
        };
        self.proxies.lock().entry(caller.clone()).or_insert_with(start).clone()
    }

    pub fn proxies(&self) -> Vec<Arc<Proxy>> {
        self.proxies.lock().values().cloned().collect()
    }
}

/// The routers have no state, so the only `App` that a handler can get is the one that the guard made for its caller.
impl<S: Sync> FromRequestParts<S> for App {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, ApiError> {
        let unguarded = || ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, "this route is not behind the guard");
        parts.extensions.get().cloned().ok_or_else(unguarded)
    }
}
