//! The jobs of one transaction, applied to the turns that they touch.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use trace::{Event, Head, Origin, Payload, PayloadChange, SpanUpdate, Status, Time, Turn, TurnState};

use super::{
    Rules,
    feed::Audience,
    jobs::{Condition, Control, Receipt},
};
use crate::store::{Indexing, LeaseState, SharedValue, StoreError, TurnRow, Writing};

const SPANS_PER_TURN: usize = 100_000;

/// A turn that this transaction has read or made.
pub struct Touched {
    pub row: TurnRow,
    pub state: TurnState,
    heard_at: Time,
    payloads: BTreeMap<usize, Payload>,
    changed: BTreeSet<usize>,
    had_paused: bool,
    indexing: Indexing,
}

impl Touched {
    pub fn new(row: TurnRow, state: TurnState) -> Self {
        let had_paused = state.has_paused();
        Self {
            heard_at: row.heard_at,
            row,
            state,
            payloads: BTreeMap::new(),
            changed: BTreeSet::new(),
            had_paused,
            indexing: Indexing::AddChanges,
        }
    }

    fn hear(&mut self, origin: Origin, now: Time) {
        let head = &mut self.state.head;
        if origin == Origin::Live && !head.origin.is_own() || head.origin == Origin::File {
            head.origin = origin;
        }
        // Reading a file again says nothing about a sender.
        if origin != Origin::File {
            self.heard_at = now;
            head.silent_since = None;
        }
    }

    /// The positions of the spans that this transaction has changed.
    pub fn changed(&self) -> &BTreeSet<usize> {
        &self.changed
    }

    pub async fn load_payloads(
        &mut self,
        writing: &mut Writing,
        positions: impl Iterator<Item = usize>,
    ) -> Result<(), StoreError> {
        let unread: Vec<usize> = positions.filter(|at| !self.payloads.contains_key(at)).collect();
        if !unread.is_empty() {
            let payloads = writing.payloads(self.row.key, &unread).await?;
            self.payloads.extend(unread.into_iter().zip(payloads));
        }
        Ok(())
    }

    /// If it has been loaded or written.
    pub fn payload(&self, at: usize) -> Option<&Payload> {
        self.payloads.get(&at)
    }

    /// Those of all its spans, in their order.
    pub async fn take_payloads(&mut self, writing: &mut Writing) -> Result<Vec<Payload>, StoreError> {
        let mut payloads = writing.payloads(self.row.key, &Vec::from_iter(0..self.state.span_count())).await?;
        for (at, changed) in std::mem::take(&mut self.payloads) {
            payloads.get_mut(at).into_iter().zip([changed]).for_each(|(stored, changed)| *stored = changed);
        }
        Ok(payloads)
    }

    /// The program of one of the server's own turns may add its spans to it, and change none of the proxy's.
    fn takes(&self, update: &SpanUpdate, is_reached_by_link: bool) -> bool {
        let is_proxys = || self.state.position(&update.id).is_some_and(|at| self.state.stored(at).0.proxied);
        let is_addition = || update.root.is_none() && update.proxied.is_none() && !is_proxys();
        !self.state.head.origin.is_own() || is_reached_by_link && is_addition()
    }

    /// Returns the turn as it now stands.
    pub fn save(
        &mut self,
        writing: &mut Writing,
        events: &mut Vec<(Audience, Event)>,
    ) -> Result<Arc<Turn>, StoreError> {
        let (state, before) = (&mut self.state, &self.row.head);
        if state.head.origin == Origin::File {
            state.head.silent_since = Some(self.heard_at);
        }
        let is_news = !self.changed.is_empty() || state.head != *before;
        state.head.revision += u32::from(is_news);
        for &at in &self.changed {
            writing.put_span(self.row.key, state, at, &self.payloads.remove(&at).unwrap_or_default())?;
        }
        let turn = Arc::new(state.turn());
        writing.put_turn(&self.row, state, &turn, self.heard_at, self.indexing)?;
        if !is_news || !state.is_listed() {
            return Ok(turn);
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
        events.push((audience(false), Event::Turn(turn.clone())));
        Ok(turn)
    }
}

pub struct Batch<'a> {
    pub writing: Writing,
    pub turns: HashMap<String, Touched>,
    pub reached_by_link: HashSet<String>,
    pub rules: Arc<Rules>,
    pub replica: &'a str,
    pub now: Time,
}

impl Batch<'_> {
    fn create(&mut self, id: &str, origin: Origin) {
        let row = self.writing.new_row(Head { id: id.into(), origin, ..Head::default() }, self.now);
        let state = TurnState::new(row.head.clone(), []);
        self.turns.insert(id.into(), Touched::new(row, state));
    }

    pub async fn ingest(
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
            let is_reached_by_link = self.reached_by_link.contains(&update.turn_id);
            let turn = self.turns.get_mut(&update.turn_id).filter(|turn| turn.takes(update, is_reached_by_link));
            let is_outside = turn.map(|turn| turn.hear(origin, self.now)).is_some();
            if !is_outside {
                receipt.reject(format!("the turn {} is run by this server; use another turn id", update.turn_id));
            }
            is_outside
        });
        self.apply(updates, receipt).await
    }

    pub async fn apply(&mut self, updates: Vec<SpanUpdate>, receipt: &mut Receipt) -> Result<(), StoreError> {
        let mut unread = BTreeMap::<&str, BTreeSet<usize>>::new();
        for update in &updates {
            let Some(turn) = self.turns.get(&update.turn_id) else { continue };
            if let Some(at) = turn.state.position(&update.id) {
                unread.entry(&update.turn_id).or_default().insert(at);
            }
        }
        for (id, positions) in unread {
            let Some(turn) = self.turns.get_mut(id) else { continue };
            turn.load_payloads(&mut self.writing, positions.into_iter()).await?;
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
            if let Some(applied) =
                turn.state.apply(update, payload, arrival, &|model, usage, at| prices.cost(model, usage, at))
            {
                turn.changed.insert(applied.at);
                if applied.payload == PayloadChange::Replaced && at < turn.row.span_count {
                    turn.indexing = Indexing::StartOver;
                }
            }
            receipt.accepted += 1;
            receipt.added += usize::from(at == count);
        }
        Ok(())
    }

    async fn holds(&mut self, turn_id: &str, condition: Condition) -> Result<bool, StoreError> {
        let Some(Touched { state, .. }) = self.turns.get(turn_id) else { return Ok(false) };
        Ok(match condition {
            Condition::Paused(span_id) => {
                state.position(&span_id).is_some_and(|at| state.stored(at).0.status == Status::Paused)
            }
            Condition::NotPaused => !state.has_paused(),
            Condition::Held => {
                let lease = self.writing.lease(turn_id).await?;
                lease.is_some_and(|lease| lease.state == LeaseState::Active && lease.owner == self.replica)
            }
            Condition::NotStopping => self.writing.lease(turn_id).await?.is_none_or(|lease| !lease.stop_asked),
            Condition::SharedIs { scope, name, value } => {
                let mut stored = self.writing.shared(&scope).await?.into_iter().map(SharedValue::into_real);
                stored.find(|(other, _)| *other == name).map(|(_, value)| value).unwrap_or_default() == value
            }
        })
    }

    /// Returns false, with nothing changed, if it is refused.
    pub async fn control(&mut self, control: Control, receipt: &mut Receipt) -> Result<bool, StoreError> {
        let id = control.turn_id.as_str();
        match (control.create, self.turns.contains_key(id)) {
            (Some(origin), false) => self.create(id, origin),
            (None, true) => {}
            _ => return Ok(false),
        }
        for condition in control.only_if {
            if !self.holds(id, condition).await? {
                return Ok(false);
            }
        }
        if let Some(change) = control.run
            && !self.writing.change_run(id, change, self.now).await?
        {
            return Ok(false);
        }
        let Some(turn) = self.turns.get_mut(id) else { return Ok(false) };
        let key = turn.row.key;
        turn.hear(turn.state.head.origin, self.now);
        turn.state.head.silent_since = control.silent_since;
        self.apply(control.updates, receipt).await?;
        if let Some((status, error)) = control.end_unfinished {
            self.apply(self.endings(id, status, error), receipt).await?;
        }
        self.writing.put_journal(key, control.journal).await?;
        Ok(true)
    }

    /// Children first, so that none outlasts its parent.
    fn endings(&self, turn_id: &str, status: Status, error: Option<String>) -> Vec<SpanUpdate> {
        let Some(Touched { state, .. }) = self.turns.get(turn_id) else { return Vec::new() };
        let end = |at| SpanUpdate {
            status: Some(status),
            error: error.clone(),
            ..SpanUpdate::new(turn_id, &state.stored(at).0.id)
        };
        let mut endings: Vec<SpanUpdate> = state.unfinished().map(end).collect();
        endings.reverse();
        endings
    }

    /// A span that waits keeps the form that it was stored in, since only its payload says what its pause allows.
    pub async fn refresh(&mut self, turn_ids: &[String]) -> Result<(), StoreError> {
        for id in turn_ids {
            let Some(turn) = self.turns.get_mut(id) else { continue };
            let has_gist = |span: &trace::Span| {
                span.status.is_finished() && (span.kind == trace::Kind::Llm || span.kind.is_tool_call())
            };
            let positions: Vec<usize> =
                (0..turn.state.span_count()).filter(|&at| has_gist(turn.state.stored(at).0)).collect();
            let own_root = turn
                .state
                .root()
                .filter(|_| turn.state.head.origin == trace::Origin::BuiltIn && turn.state.head.prompt.is_none());
            turn.load_payloads(&mut self.writing, positions.iter().copied().chain(own_root)).await?;
            if let Some(root) = own_root {
                let instructions = turn.payloads.get(&root).and_then(|it| it.attributes.get("instructions")?.as_str());
                turn.state.head.prompt = instructions.filter(|text| !text.is_empty()).map(trace::prompt::version_of);
            }
            for at in positions {
                if turn.payloads.get(&at).is_some_and(|payload| turn.state.refresh(at, payload)) {
                    turn.changed.insert(at);
                }
            }
        }
        Ok(())
    }

    pub async fn note_lost_prompts(&mut self, calls: Vec<(String, String)>) -> Result<(), StoreError> {
        for (turn_id, span_id) in calls {
            let Some(turn) = self.turns.get_mut(&turn_id) else { continue };
            let Some(at) = turn.state.position(&span_id).filter(|&at| turn.state.stored(at).0.gist.prompt.is_none())
            else {
                continue;
            };
            turn.load_payloads(&mut self.writing, [at].into_iter()).await?;
            if turn.state.note_lost_prompt(at) {
                turn.changed.insert(at);
            }
        }
        Ok(())
    }

    pub fn poll(&mut self, turn_id: &str) {
        if let Some(turn) = self.turns.get_mut(turn_id).filter(|turn| !turn.state.head.origin.is_own()) {
            turn.hear(Origin::Live, self.now);
            turn.state.head.is_polled = true;
        }
    }

    pub fn silence(&mut self, turns: Vec<(String, Time)>) {
        for (id, heard_at) in turns {
            if let Some(turn) = self.turns.get_mut(&id).filter(|turn| turn.heard_at == heard_at) {
                turn.state.head.silent_since = Some(heard_at);
            }
        }
    }
}
