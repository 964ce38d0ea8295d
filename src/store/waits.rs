//! How long the writes that are under way have waited for the database.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

#[derive(Clone, Default)]
pub struct Waits(Arc<Mutex<Vec<Instant>>>);

pub struct Waiting {
    waits: Waits,
    since: Instant,
}

impl Waits {
    pub fn begin(&self) -> Waiting {
        let since = Instant::now();
        self.0.lock().push(since);
        Waiting { waits: self.clone(), since }
    }

    pub fn longest(&self) -> Duration {
        self.0.lock().iter().min().map(Instant::elapsed).unwrap_or_default()
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        let mut all = self.waits.0.lock();
        if let Some(at) = all.iter().position(|&since| since == self.since) {
            all.swap_remove(at);
        }
    }
}
