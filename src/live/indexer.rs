//! Keeps the search index close behind the commits, and brings it up to date for a query that needs it.

use std::{sync::Arc, time::Duration};

use tokio::sync::{Mutex, Notify};

use super::{
    Live, LiveError,
    jobs::{Job, Receipt},
    now,
};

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
    pub(super) async fn catch_up(&self) -> Result<(), LiveError> {
        let mut asked_at = now();
        loop {
            let _turn = self.indexer.one_at_a_time.lock().await;
            let pass = self.store.index_some(asked_at, now()).await?;
            if pass.turns == 0 {
                return Ok(());
            }
            if !pass.lost_prompts.is_empty() {
                let calls = pass.lost_prompts.into_iter().map(|call| (call.turn_id, call.span_id)).collect();
                self.commit(Job::NoteLostPrompts(calls), Receipt::default()).await?;
                asked_at = now();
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
