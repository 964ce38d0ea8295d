//! The one task that commits: it takes whatever is queued, merges it, writes one transaction, then publishes.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use lru::LruCache;
use tokio::{sync::mpsc, time::timeout};
use trace::TurnState;

use super::{
    Live, LiveError,
    batch::Batch,
    jobs::{Job, Queued},
    joins::{Joiner, Plan},
    now, replicas,
    touched::Touched,
};
use crate::store::{Fresh, Key, Lock, StoreError, TurnRow, Writing};

const UPDATES_PER_COMMIT: usize = 2_048;
const JOBS_PER_COMMIT: usize = 256;
/// A job whose turn another replica is writing is tried again so often, and for so long. Others go ahead of it.
const LOCK_RETRY: Duration = Duration::from_millis(5);
const LOCK_PATIENCE: Duration = Duration::from_secs(3);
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

struct Writer<'a> {
    live: &'a Live,
    cache: Cache,
    joiner: Joiner,
    deferred: Vec<Queued>,
}

pub(super) async fn run(live: Arc<Live>, mut queue: mpsc::Receiver<Queued>) {
    let cache = Cache { turns: LruCache::unbounded(), spans: 0 };
    let mut writer = Writer { live: &live, cache, joiner: Joiner::new(), deferred: Vec::new() };
    loop {
        let mut jobs = std::mem::take(&mut writer.deferred);
        let mut next = match jobs.first() {
            None => queue.recv().await,
            // A longer wait keeps two replicas from meeting each other's locks again and again.
            Some(oldest) => timeout(LOCK_RETRY + oldest.since.elapsed() / 10, queue.recv()).await.ok().flatten(),
        };
        let mut weight = 0;
        while let Some(queued) = next {
            weight += queued.job.weight();
            jobs.push(queued);
            next =
                if weight < UPDATES_PER_COMMIT && jobs.len() < JOBS_PER_COMMIT { queue.try_recv().ok() } else { None };
        }
        if jobs.is_empty() {
            return;
        }
        let outcome = writer.commit(&mut jobs).await.map_err(LiveError::from);
        if let Err(error) = &outcome {
            tracing::error!(%error, "a commit failed");
        }
        jobs.into_iter().for_each(|queued| queued.answer(outcome.clone()));
    }
}

impl<'a> Writer<'a> {
    /// Takes out of `jobs` those that are not part of this commit.
    async fn commit(&mut self, jobs: &mut Vec<Queued>) -> Result<(), StoreError> {
        let (mut batch, plan) = match self.load(jobs).await {
            Err(error) if error.is_damage() => {
                self.leave_out_damaged(jobs).await;
                self.load(jobs).await?
            }
            loaded => loaded?,
        };
        for queued in jobs {
            perform(&mut batch, queued).await?;
        }
        self.save(batch, plan).await
    }

    /// Begins the transaction, and reads all that the jobs will change. It leaves them to be tried again.
    async fn load(&mut self, jobs: &mut Vec<Queued>) -> Result<(Batch<'a>, Plan), StoreError> {
        let live = self.live;
        let mut writing = live.store.write().await?;
        let held = self.lock(&mut writing, jobs).await?;
        let mut plan = self.joiner.plan(&mut writing, jobs, now()).await?;
        let joined = plan.joins.iter().flat_map(|join| [join.proxied.as_str(), join.other.as_str()]);
        let ids: HashSet<&str> = jobs.iter().flat_map(|queued| queued.job.turn_ids()).chain(joined).collect();
        if live.is_shared() {
            let reached_by_links: Vec<Lock> =
                ids.iter().map(|&id| Lock::Turn(id.into())).filter(|lock| !held.contains(lock)).collect();
            writing.lock(reached_by_links).await?;
        }
        let id_count = ids.len();
        let mut turns = HashMap::new();
        for (id, row) in writing.turn_rows(ids.into_iter().collect()).await? {
            let state = match self.cache.take(&row) {
                Some(state) => state,
                None => writing.state(&row).await?,
            };
            turns.insert(id, Touched::new(row, state));
        }
        writing.take_keys(id_count - turns.len()).await?;
        let reached_by_link = std::mem::take(&mut plan.reached_by_link);
        let mut batch =
            Batch { writing, turns, reached_by_link, rules: live.rules(), replica: &live.replica, now: now() };
        batch.load_for(jobs.iter().flat_map(|queued| queued.job.updates()).collect()).await?;
        Ok((batch, plan))
    }

    /// Returns the locks that it holds. A job that needs another replica's is put off.
    async fn lock(&mut self, writing: &mut Writing, jobs: &mut Vec<Queued>) -> Result<HashSet<Lock>, StoreError> {
        if !self.live.is_shared() {
            return Ok(HashSet::new());
        }
        let mut held: HashSet<Lock> = jobs.iter().flat_map(|queued| queued.job.locks()).collect();
        let busy = writing.try_lock(held.clone()).await?;
        held.retain(|lock| !busy.contains(lock));
        for queued in
            jobs.extract_if(.., |queued| !busy.is_empty() && queued.job.locks().iter().any(|lock| busy.contains(lock)))
        {
            if queued.since.elapsed() < LOCK_PATIENCE {
                self.deferred.push(queued);
            } else {
                queued.answer(Err(StoreError::Locked.into()));
            }
        }
        Ok(held)
    }

    async fn leave_out_damaged(&self, jobs: &mut Vec<Queued>) {
        let store = &self.live.store;
        let mut span_ids = HashMap::<&str, Vec<&str>>::new();
        for Queued { job, .. } in jobs.iter() {
            job.turn_ids().into_iter().for_each(|id| _ = span_ids.entry(id).or_default());
            job.updates().iter().for_each(|update| span_ids.entry(&update.turn_id).or_default().push(&update.id));
        }
        let mut damaged = HashSet::new();
        for (id, span_ids) in span_ids {
            if let Err(error) = store.check_turn(id, &span_ids).await
                && error.is_damage()
            {
                tracing::error!(%error, turn = id, "a turn cannot be written");
                store.give_up_on(id).await.ok();
                damaged.insert(id.to_owned());
            }
        }
        for queued in jobs.extract_if(.., |queued| !queued.job.leave_out(&damaged, &mut queued.receipt)) {
            queued.answer(Err(StoreError::Damaged("this turn cannot be read".into()).into()));
        }
    }

    async fn save(&mut self, mut batch: Batch<'a>, plan: Plan) -> Result<(), StoreError> {
        let live = self.live;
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
        if live.is_shared() && !events.is_empty() {
            replicas::commit(live, writing, events).await?;
        } else {
            writing.commit().await?;
            live.feed.publish(events);
        }

        live.metrics.count_commit();
        for (before, after) in turns.iter().zip(&changes).filter(|(turn, _)| turn.state.is_listed()) {
            live.metrics.count_turn(before.row.turn.as_ref().filter(|_| before.row.listed), after);
        }
        let mut fresh = Vec::new();
        for Touched { row, state, gathered, .. } in turns {
            match gathered {
                Some(gathered) => {
                    if state.span_count() >= WORTH_CACHING {
                        self.cache.keep(row.key, state.clone());
                    }
                    fresh.push(Fresh { key: row.key, state, gathered });
                }
                None => self.cache.keep(row.key, state),
            }
        }
        live.index_fresh(fresh);
        live.indexer.wake();
        Ok(())
    }
}

async fn perform(batch: &mut Batch<'_>, Queued { job, caller, receipt, .. }: &mut Queued) -> Result<(), StoreError> {
    match std::mem::take(job) {
        Job::Ingest { origin, updates, heartbeats } => {
            batch.ingest(caller, origin, updates, heartbeats, receipt).await?
        }
        Job::Control(control) => receipt.refused = !batch.control(caller, *control, receipt).await?,
        Job::Amend(updates) => batch.amend(caller, updates, receipt).await?,
        Job::Poll(turn_id) => batch.poll(caller, &turn_id),
        Job::NoteStop(turn_id, at) => batch.note_stop(caller, &turn_id, at),
        Job::Silence(turns) => batch.silence(turns),
        Job::Score(scores) => batch.score(caller, scores, receipt).await?,
        Job::Unscore { turn_id, score_id } => receipt.refused = !batch.unscore(caller, &turn_id, &score_id),
        Job::Refresh(turn_ids) => batch.refresh(&turn_ids).await?,
        Job::NoteLostPrompts(calls) => batch.note_lost_prompts(calls).await?,
    }
    Ok(())
}
