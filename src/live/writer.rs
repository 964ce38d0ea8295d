//! The one task that commits: it takes whatever is queued, merges it, writes one transaction, then publishes.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use lru::LruCache;
use tokio::sync::mpsc;
use trace::{Event, Head, Origin, Payload, SpanUpdate, Status, Time, TurnState};

use super::{
    Audience, Condition, Control, Live, LiveError, Receipt, Rules,
    jobs::{Job, Queued},
    now, replicas,
};
use crate::store::{Key, StoreError, TurnRow, Writing};

const UPDATES_PER_COMMIT: usize = 2_048;
const SPANS_PER_TURN: usize = 100_000;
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
        let outcome = commit(&live, &mut cache, jobs, &mut receipts).await.map_err(LiveError::from);
        if let Err(error) = &outcome {
            tracing::error!(%error, "a commit failed");
        }
        for (reply, receipt) in replies.into_iter().zip(receipts) {
            reply.send(outcome.clone().map(|()| receipt)).ok();
        }
    }
}

async fn commit(live: &Live, cache: &mut Cache, jobs: Vec<Job>, receipts: &mut [Receipt]) -> Result<(), StoreError> {
    let mut writing = live.store.write().await?;
    let ids: HashSet<&str> = jobs.iter().flat_map(Job::turn_ids).collect();
    let mut turns = HashMap::new();
    for (id, row) in writing.turn_rows(ids.into_iter().collect()).await? {
        let state = match cache.take(&row) {
            Some(state) => state,
            None => writing.state(&row).await?,
        };
        turns.insert(id, Touched::new(row, state));
    }

    let mut batch = Batch { writing, turns, rules: live.rules(), now: now() };
    for (job, receipt) in jobs.into_iter().zip(receipts) {
        match job {
            Job::Ingest { origin, updates, heartbeats } => batch.ingest(origin, updates, heartbeats, receipt).await?,
            Job::Control(control) => receipt.refused = !batch.control(*control, receipt).await?,
            Job::Silence(turns) => batch.silence(turns),
        }
    }

    let Batch { mut writing, turns, .. } = batch;
    let mut turns: Vec<Touched> = turns.into_values().filter(|turn| turn.state.span_count() > 0).collect();
    turns.sort_by_key(|turn| turn.row.key);
    let mut events = Vec::new();
    for turn in &mut turns {
        turn.save(&mut writing, &mut events)?;
    }
    if live.store.is_shared() && !events.is_empty() {
        replicas::commit(live, writing, events).await?;
    } else {
        writing.commit().await?;
        live.feed.publish(events);
    }
    live.metrics.count_commit();
    live.indexer.wake();
    turns.into_iter().for_each(|turn| cache.keep(turn.row.key, turn.state));
    Ok(())
}

/// A turn that this transaction has read or made.
struct Touched {
    row: TurnRow,
    state: TurnState,
    heard_at: Time,
    payloads: BTreeMap<usize, Payload>,
    changed: BTreeSet<usize>,
    had_paused: bool,
}

impl Touched {
    fn new(row: TurnRow, state: TurnState) -> Self {
        let had_paused = state.has_paused();
        Self { heard_at: row.heard_at, row, state, payloads: BTreeMap::new(), changed: BTreeSet::new(), had_paused }
    }

    fn hear(&mut self, origin: Origin, now: Time) {
        let head = &mut self.state.head;
        if origin == Origin::Live || head.origin == Origin::File {
            head.origin = origin;
        }
        // Reading a file again says nothing about a sender.
        if origin != Origin::File {
            (self.heard_at, head.silent_since) = (now, None);
        }
    }

    fn save(&mut self, writing: &mut Writing, events: &mut Vec<(Audience, Event)>) -> Result<(), StoreError> {
        let (state, before) = (&mut self.state, &self.row.head);
        if state.head.origin == Origin::File {
            state.head.silent_since = Some(self.heard_at);
        }
        let is_news = !self.changed.is_empty() || state.head != *before;
        state.head.revision += u32::from(is_news);
        for &at in &self.changed {
            writing.put_span(self.row.key, state, at, &self.payloads.remove(&at).unwrap_or_default())?;
        }
        let turn = state.turn();
        writing.put_turn(&self.row, state, &turn, self.heard_at)?;
        if !is_news || !state.is_listed() {
            return Ok(());
        }

        let mut shown = std::mem::take(&mut self.changed);
        if state.head.conversation_id != before.conversation_id || !self.row.listed {
            // The conversation's readers have seen none of this turn.
            shown.extend(0..state.span_count());
        } else if state.head.silent_since != before.silent_since || self.had_paused || state.has_paused() {
            shown.extend(state.unfinished());
        }
        let conversation_id: Option<Arc<str>> = turn.conversation_id.as_deref().map(Into::into);
        let audience = |in_member| Audience { conversation_id: conversation_id.clone(), in_member };
        events.extend(shown.into_iter().map(|at| (audience(state.is_in_member(at)), Event::Span(state.shown(at)))));
        events.push((audience(false), Event::Turn(Arc::new(turn))));
        Ok(())
    }
}

struct Batch {
    writing: Writing,
    turns: HashMap<String, Touched>,
    rules: Arc<Rules>,
    now: Time,
}

impl Batch {
    fn create(&mut self, id: &str, origin: Origin) {
        let row = self.writing.new_row(Head { id: id.into(), origin, ..Head::default() }, self.now);
        let state = TurnState::new(row.head.clone(), []);
        self.turns.insert(id.into(), Touched::new(row, state));
    }

    async fn ingest(
        &mut self,
        origin: Origin,
        mut updates: Vec<SpanUpdate>,
        heartbeats: Vec<String>,
        receipt: &mut Receipt,
    ) -> Result<(), StoreError> {
        for id in heartbeats {
            if let Some(turn) = self.turns.get_mut(&id).filter(|turn| !turn.state.head.origin.is_own()) {
                turn.hear(Origin::Live, self.now);
            }
        }
        updates.retain(|update| {
            if !self.turns.contains_key(&update.turn_id) {
                self.create(&update.turn_id, origin);
            }
            let turn = self.turns.get_mut(&update.turn_id).filter(|turn| !turn.state.head.origin.is_own());
            let is_outside = turn.map(|turn| turn.hear(origin, self.now)).is_some();
            if !is_outside {
                receipt.reject(format!("the turn {} is run by this server; use another turn id", update.turn_id));
            }
            is_outside
        });
        self.apply(updates, receipt).await
    }

    async fn apply(&mut self, updates: Vec<SpanUpdate>, receipt: &mut Receipt) -> Result<(), StoreError> {
        let mut unread = BTreeMap::<&str, BTreeSet<usize>>::new();
        for update in &updates {
            let Some(turn) = self.turns.get(&update.turn_id) else { continue };
            if let Some(at) = turn.state.position(&update.id).filter(|at| !turn.payloads.contains_key(at)) {
                unread.entry(&update.turn_id).or_default().insert(at);
            }
        }
        for (id, positions) in unread {
            let (Some(turn), positions) = (self.turns.get_mut(id), Vec::from_iter(positions)) else { continue };
            let payloads = self.writing.payloads(turn.row.key, &positions).await?;
            turn.payloads.extend(positions.into_iter().zip(payloads));
        }

        let prices = &self.rules.prices;
        for (update, index) in updates.into_iter().zip(0..) {
            let Some(turn) = self.turns.get_mut(&update.turn_id) else { continue };
            let count = turn.state.span_count();
            let at = turn.state.position(&update.id).unwrap_or(count);
            if at >= SPANS_PER_TURN {
                receipt.reject(format!("the turn {} already has {SPANS_PER_TURN} spans, the limit", update.turn_id));
                continue;
            }
            // A microsecond apart, so that spans with no times keep the order they were sent in.
            let arrival = Time::from_micros(self.now.micros() + index);
            let payload = turn.payloads.entry(at).or_default();
            turn.changed.extend(turn.state.apply(update, payload, arrival, &|model, usage| prices.cost(model, usage)));
            receipt.accepted += 1;
            receipt.added += usize::from(at == count);
        }
        Ok(())
    }

    async fn control(&mut self, control: Control, receipt: &mut Receipt) -> Result<bool, StoreError> {
        let id = control.turn_id.as_str();
        match (control.create, self.turns.contains_key(id)) {
            (Some(origin), false) => self.create(id, origin),
            (None, true) => {}
            _ => return Ok(false),
        }
        let Some(turn) = self.turns.get_mut(id) else { return Ok(false) };
        let (key, state) = (turn.row.key, &turn.state);
        let holds = control.only_if.is_none_or(|condition| match condition {
            Condition::Paused(span) => {
                state.position(&span).is_some_and(|at| state.stored(at).0.status == Status::Paused)
            }
            Condition::NotPaused => !state.has_paused(),
        });
        if !holds {
            return Ok(false);
        }
        if let Some(change) = control.run.clone().filter(|change| !change.ends())
            && !self.writing.change_run(key, id, change, self.now).await?
        {
            return Ok(false);
        }
        turn.hear(turn.state.head.origin, self.now);
        turn.state.head.silent_since = control.silent_since;
        self.apply(control.updates, receipt).await?;

        if let Some(((status, error), turn)) = control.end_unfinished.zip(self.turns.get(id)) {
            let end = |at| SpanUpdate {
                status: Some(status),
                error: error.clone(),
                ..SpanUpdate::new(id, &turn.state.stored(at).0.id)
            };
            let mut endings: Vec<_> = turn.state.unfinished().map(end).collect();
            // Children first, so that none outlasts its parent.
            endings.reverse();
            self.apply(endings, receipt).await?;
        }
        self.writing.put_journal(key, control.journal).await?;
        if let Some(change) = control.run.filter(|change| change.ends()) {
            self.writing.change_run(key, id, change, self.now).await?;
        }
        Ok(true)
    }

    fn silence(&mut self, turns: Vec<(String, Time)>) {
        for (id, heard_at) in turns {
            if let Some(turn) = self.turns.get_mut(&id).filter(|turn| turn.heard_at == heard_at) {
                turn.state.head.silent_since = Some(heard_at);
            }
        }
    }
}
