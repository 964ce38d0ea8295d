//! Keeps the search index and the rollups close behind the commits, and brings the index up to date for a query.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{
    Live, LiveError,
    jobs::{Job, Receipt},
    now,
};
use crate::store::{Fresh, IndexPass, Indexed, Key};

/// Lets a burst of spans finish first, and a running turn's changes gather.
const DELAY: Duration = Duration::from_millis(500);
/// Picks up what another replica or a crash left behind, and what has rested.
const IDLE_CHECK: Duration = Duration::from_secs(2);
/// Newer turns may still be on their way from the writer, and are left to the next pass.
const WRITERS_HEAD_START_MS: f64 = 250.0;
/// A replica leaves newer turns to the one that wrote them, which has them in memory.
const OTHERS_HEAD_START_MS: f64 = 1_500.0;
/// Beyond this, turns are read back from the store.
const FRESH_BYTES: usize = 16 << 20;
const FRESH_AT_ONCE: usize = 512;
/// In spans and kilobytes. Any change has a turn read again, so in the background a larger one rests in proportion.
const LEAST_EFFORT_TO_REST: usize = 1_000;
const REST_PER_EFFORT: Duration = Duration::from_millis(1);
const LOCK_RETRY: Duration = Duration::from_millis(10);
const LOCK_ATTEMPTS: u32 = 200;

#[derive(Default)]
pub(super) struct Indexer {
    news: Notify,
    one_at_a_time: tokio::sync::Mutex<()>,
    /// What turns that came whole will add, with its size.
    fresh: Mutex<(Vec<Indexed>, usize)>,
    resting_until: Mutex<HashMap<Key, Instant>>,
}

impl Indexer {
    pub fn wake(&self) {
        self.news.notify_one();
    }

    fn keep(&self, turn: Indexed) {
        let (turns, bytes) = &mut *self.fresh.lock();
        if *bytes + turn.size() <= FRESH_BYTES {
            *bytes += turn.size();
            turns.push(turn);
        }
    }

    fn take_fresh(&self) -> Vec<Indexed> {
        let (turns, bytes) = &mut *self.fresh.lock();
        let some: Vec<Indexed> = turns.drain(..turns.len().min(FRESH_AT_ONCE)).collect();
        *bytes -= some.iter().map(Indexed::size).sum::<usize>();
        some
    }

    fn let_rest(&self, efforts: &[(Key, usize)]) {
        let mut resting = self.resting_until.lock();
        resting.retain(|_, until| *until > Instant::now());
        for &(key, effort) in efforts.iter().filter(|(_, effort)| *effort >= LEAST_EFFORT_TO_REST) {
            resting.insert(key, Instant::now() + REST_PER_EFFORT * effort as u32);
        }
    }

    fn is_resting(&self, key: Key) -> bool {
        self.resting_until.lock().get(&key).is_some_and(|&until| until > Instant::now())
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Need {
    Query,
    Background,
}

impl Live {
    /// Works out what these will add to the index, beside the next commit and before their text leaves the cache.
    pub(super) fn index_fresh(&self, turns: Vec<Fresh>) {
        if !turns.is_empty() {
            let live = self.as_owner();
            // One that fails here is read back from the store.
            tokio::spawn(async move {
                turns.into_iter().flat_map(Fresh::into_indexed).for_each(|turn| live.indexer.keep(turn))
            });
        }
    }

    /// Returns once all that was committed before the call can be searched.
    pub(super) async fn catch_up(&self) -> Result<(), LiveError> {
        for _ in 0..LOCK_ATTEMPTS {
            if self.index_queue(Need::Query).await? {
                break;
            }
            tokio::time::sleep(LOCK_RETRY).await;
        }
        Ok(())
    }

    /// Goes through the queue once. Returns false if that left something to do.
    async fn index_queue(&self, need: Need) -> Result<bool, LiveError> {
        let started = now();
        let mut is_done = true;
        let passes = self.indexer.fresh.lock().0.len().div_ceil(FRESH_AT_ONCE);
        // The last pass takes nothing, but waits for one that another task has begun.
        for pass in 0..=passes {
            let _turn = self.indexer.one_at_a_time.lock().await;
            let fresh = if pass < passes { self.indexer.take_fresh() } else { Vec::new() };
            self.follow_up(self.store.add_to_index(fresh, now()).await?).await?;
        }
        let queued_by = match need {
            Need::Query => now(),
            Need::Background => {
                started.plus_ms(if self.is_shared() { -OTHERS_HEAD_START_MS } else { -WRITERS_HEAD_START_MS })
            }
        };
        let mut after = None;
        loop {
            let _turn = self.indexer.one_at_a_time.lock().await;
            let in_memory: Vec<Key> = self.indexer.fresh.lock().0.iter().map(Indexed::key).collect();
            let is_skipped =
                |key| need == Need::Background && (self.indexer.is_resting(key) || in_memory.contains(&key));
            let pass = self.store.index_some(after, queued_by, is_skipped, now()).await?;
            after = pass.last;
            is_done &= !pass.met_locks && pass.lost_prompts.is_empty();
            self.follow_up(pass).await?;
            if after.is_none() {
                return Ok(is_done);
            }
        }
    }

    async fn follow_up(&self, pass: IndexPass) -> Result<(), LiveError> {
        self.indexer.let_rest(&pass.efforts);
        if !pass.lost_prompts.is_empty() {
            let calls = pass.lost_prompts.into_iter().map(|call| (call.turn_id, call.span_id)).collect();
            self.commit(Job::NoteLostPrompts(calls), Receipt::default()).await?;
        }
        Ok(())
    }
}

pub(super) async fn keep_up(live: Arc<Live>) {
    loop {
        tokio::time::sleep(DELAY).await;
        if let Err(error) = live.index_queue(Need::Background).await {
            tracing::error!(%error, "indexing failed");
        }
        tokio::time::timeout(IDLE_CHECK, live.indexer.news.notified()).await.ok();
    }
}

/// A period that keeps changing is added up again and again, so this rests ten times as long as it works.
pub(super) async fn keep_rollups(live: Arc<Live>) {
    let mut rest = IDLE_CHECK;
    loop {
        tokio::time::sleep(rest).await;
        let started = Instant::now();
        let mut has_more = true;
        while has_more && started.elapsed() < IDLE_CHECK {
            has_more = live.store.renew_rollups(now()).await.unwrap_or_else(|error| {
                tracing::error!(%error, "adding turns up for Insights failed");
                false
            });
        }
        rest = IDLE_CHECK.max(10 * started.elapsed());
    }
}
