//! Keeps the search index close behind the commits, and brings it up to date for a query that needs it.

use std::{sync::Arc, time::Duration};

use tokio::sync::{Mutex, Notify};

use super::{Live, now};
use crate::store::StoreError;

/// Lets a burst of spans finish first, and a running turn's changes gather.
const DELAY: Duration = Duration::from_millis(500);
/// Picks up what another replica or a crash left behind.
const IDLE_CHECK: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct Indexer {
    news: Notify,
    one_at_a_time: Mutex<()>,
}

impl Indexer {
    pub fn wake(&self) {
        self.news.notify_one();
    }
}

impl Live {
    /// Returns once all that was committed before the call can be searched.
    pub(super) async fn catch_up(&self) -> Result<(), StoreError> {
        let asked_at = now();
        loop {
            let _turn = self.indexer.one_at_a_time.lock().await;
            if self.store.index_some(asked_at, now()).await? == 0 {
                return Ok(());
            }
        }
    }
}

pub(super) async fn keep_up(live: Arc<Live>) {
    loop {
        tokio::time::sleep(DELAY).await;
        if let Err(error) = live.catch_up().await {
            tracing::error!(%error, "indexing failed");
        }
        tokio::time::timeout(IDLE_CHECK, live.indexer.news.notified()).await.ok();
    }
}
