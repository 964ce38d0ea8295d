//! The one task that commits: it takes whatever is queued, merges it, writes one transaction, then publishes.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use lru::LruCache;
use tokio::sync::mpsc;
use trace::TurnState;

use super::{
    Live, LiveError,
    batch::{Batch, Touched},
    jobs::{Job, Queued, Receipt},
    joins::Joiner,
    now, replicas,
};
use crate::store::{Key, StoreError, TurnRow};

const UPDATES_PER_COMMIT: usize = 2_048;
const CACHED_SPANS: usize = 120_000;
/// A finished turn smaller than this is quicker to read again than it is worth keeping.
const WORTH_CACHING: usize = 200;

/// Turns in progress, so that an update need not read its turn again.
struct Cache {
    turns: LruCache<Key, TurnState>,
    spans: usize,
}

impl Cache {
    /// Another replica may have written since, which the revision shows.
    fn take(&mut self, row: &TurnRow) -> Option<TurnState> {
        let state = self.turns.pop(&row.key)?;
        self.spans -= state.span_count();
        (state.head == row.head).then_some(state)
    }

    fn keep(&mut self, key: Key, state: TurnState) {
        if state.is_open() && state.head.silent_since.is_none() || state.span_count() >= WORTH_CACHING {
            self.spans += state.span_count();
            self.turns.put(key, state);
        }
        while self.spans > CACHED_SPANS
            && let Some((_, oldest)) = self.turns.pop_lru()
        {
            self.spans -= oldest.span_count();
        }
    }
}

pub(super) async fn run(live: Arc<Live>, mut queue: mpsc::Receiver<Queued>) {
    let mut cache = Cache { turns: LruCache::unbounded(), spans: 0 };
    let mut joiner = Joiner::new();
    while let Some(first) = queue.recv().await {
        let (mut jobs, mut receipts, mut replies) = (Vec::new(), Vec::new(), Vec::new());
        let (mut next, mut weight) = (Some(first), 0);
        while let Some(Queued { job, receipt, reply }) = next {
            weight += job.weight();
            jobs.push(job);
            receipts.push(receipt);
            replies.push(reply);
            next = if weight < UPDATES_PER_COMMIT { queue.try_recv().ok() } else { None };
        }
        let outcome = commit(&live, &mut cache, &mut joiner, jobs, &mut receipts).await.map_err(LiveError::from);
        if let Err(error) = &outcome {
            tracing::error!(%error, "a commit failed");
        }
        for (reply, receipt) in replies.into_iter().zip(receipts) {
            reply.send(outcome.clone().map(|()| receipt)).ok();
        }
    }
}

async fn commit(
    live: &Live,
    cache: &mut Cache,
    joiner: &mut Joiner,
    mut jobs: Vec<Job>,
    receipts: &mut [Receipt],
) -> Result<(), StoreError> {
    let mut writing = live.store.write(jobs.iter().map(Job::durability).max().unwrap_or_default()).await?;
    let mut plan = joiner.plan(&mut writing, &mut jobs, now()).await?;
    let joined = plan.joins.iter().flat_map(|join| [join.proxied.as_str(), join.other.as_str()]);
    let ids: HashSet<&str> = jobs.iter().flat_map(Job::turn_ids).chain(joined).collect();
    let mut turns = HashMap::new();
    for (id, row) in writing.turn_rows(ids.into_iter().collect()).await? {
        let state = match cache.take(&row) {
            Some(state) => state,
            None => writing.state(&row).await?,
        };
        turns.insert(id, Touched::new(row, state));
    }

    let reached_by_link = std::mem::take(&mut plan.reached_by_link);
    let mut batch = Batch { writing, turns, reached_by_link, rules: live.rules(), replica: &live.replica, now: now() };
    for (job, receipt) in jobs.into_iter().zip(receipts) {
        match job {
            Job::Ingest { origin, updates, heartbeats } => batch.ingest(origin, updates, heartbeats, receipt).await?,
            Job::Control(control) => receipt.refused = !batch.control(*control, receipt).await?,
            Job::Amend(updates) => batch.apply(updates, receipt).await?,
            Job::Poll(turn_id) => batch.poll(&turn_id),
            Job::Silence(turns) => batch.silence(turns),
            Job::Score(scores) => batch.score(scores, receipt).await?,
            Job::Unscore { turn_id, score_id } => receipt.refused = !batch.unscore(&turn_id, &score_id),
            Job::Refresh(turn_ids) => batch.refresh(&turn_ids).await?,
            Job::NoteLostPrompts(calls) => batch.note_lost_prompts(calls).await?,
        }
    }
    let mut events = Vec::new();
    batch.take_early_scores().await?;
    batch.join(plan, &mut events).await?;
    batch.reconcile().await?;

    let Batch { mut writing, turns, .. } = batch;
    let mut turns: Vec<Touched> = turns.into_values().filter(|turn| turn.state.span_count() > 0).collect();
    turns.sort_by_key(|turn| turn.row.key);
    let mut changes = Vec::new();
    for turn in &mut turns {
        changes.push(turn.save(&mut writing, &mut events)?);
    }
    if live.store.is_shared() && !events.is_empty() {
        replicas::commit(live, writing, events).await?;
    } else {
        writing.commit().await?;
        live.feed.publish(events);
    }
    live.metrics.count_commit();
    for (before, after) in turns.iter().zip(&changes).filter(|(turn, _)| turn.state.is_listed()) {
        live.metrics.count_turn(before.row.turn.as_ref().filter(|_| before.row.listed), after);
    }
    live.indexer.wake();
    turns.into_iter().for_each(|turn| cache.keep(turn.row.key, turn.state));
    Ok(())
}
