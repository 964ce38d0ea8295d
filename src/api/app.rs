//! What every handler is given.

use std::{collections::HashMap, sync::Arc};

use axum::extract::FromRef;
use parking_lot::Mutex;
use trace::commands::ImportProgress;

use super::{access::Access, body::Budget};
use crate::{agent::Agents, live::Live};

#[derive(Clone)]
pub struct App {
    pub live: Arc<Live>,
    pub agents: Arc<Agents>,
    pub(super) access: Arc<Access>,
    pub(super) budget: Budget,
    /// How far each import that was given a `job` name has come.
    pub(super) imports: Arc<Mutex<HashMap<String, ImportProgress>>>,
}

impl App {
    pub fn new(agents: Arc<Agents>, access: Access) -> Self {
        Self {
            live: agents.live().clone(),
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
