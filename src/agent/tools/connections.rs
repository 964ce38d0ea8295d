//! Connections to tool servers. One is kept until it breaks or is configured away.

use std::{any::Any, sync::Arc};

use parking_lot::Mutex;

use crate::config::{Config, Target};

#[derive(Default)]
pub struct Connections(Mutex<Vec<(Target, Arc<dyn Any + Send + Sync>)>>);

impl Connections {
    pub(super) fn get<T: Any + Send + Sync>(&self, target: &Target) -> Option<Arc<T>> {
        let kept = self.0.lock();
        kept.iter().filter(|(other, _)| other == target).find_map(|(_, connection)| connection.clone().downcast().ok())
    }

    pub(super) fn keep<T: Any + Send + Sync>(&self, target: &Target, connection: Arc<T>) {
        let mut kept = self.0.lock();
        kept.retain(|(other, _)| other != target);
        kept.push((target.clone(), connection));
    }

    pub(super) fn drop_unconfigured(&self, config: &Config) {
        self.0.lock().retain(|(target, _)| config.tools.values().any(|tool| tool.target == *target));
    }

    pub fn close(&self) {
        self.0.lock().clear();
    }
}
