//! What every handler is given.

use std::{collections::HashMap, sync::Arc};

use axum::extract::FromRef;
use formats::traffic::Reach;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use trace::commands::ImportProgress;

use super::{access::Access, body::Budget};
use crate::{
    agent::{Agents, DEMO},
    live::Live,
    proxy::{LiveHost, Proxy, Settings},
};

#[derive(Clone)]
pub struct App {
    pub live: Arc<Live>,
    pub agents: Arc<Agents>,
    pub proxy: Arc<Proxy>,
    pub(super) access: Arc<Access>,
    pub(super) budget: Budget,
    /// How far each import that was given a `job` name has come.
    pub(super) imports: Arc<Mutex<HashMap<String, ImportProgress>>>,
}

impl App {
    pub fn new(agents: Arc<Agents>, access: Access) -> Self {
        let live = agents.live().clone();
        let host = Arc::new(LiveHost { live: live.clone(), own_turn: None });
        Self {
            // Streams outlast the server's own jobs by a moment, and must still be reported.
            proxy: Proxy::start(host, Settings::new(Reach::Server, DEMO), CancellationToken::new()),
            live,
            agents,
            access: access.into(),
            budget: Budget::default(),
            imports: Arc::default(),
        }
    }
}

impl FromRef<App> for Budget {
    fn from_ref(app: &App) -> Self {
        app.budget.clone()
    }
}
