//! A turn that a transaction has read or made, and how it is saved.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use trace::{Event, Origin, PackedPayload, Payload, Prepared, SpanUpdate, Time, Turn, TurnState, keys::Caller};

use super::feed::Audience;
use crate::store::{Gathered, Indexing, Place, Record, StoreError, TurnRow, Writing, unpacked_payload};

pub struct Touched {
    pub row: TurnRow,
    pub state: TurnState,
    pub heard_at: Time,
    pub payloads: BTreeMap<usize, Payload>,
    /// Those of new spans that came prepared, until something needs their values or changes their spans.
    packed: HashMap<usize, PackedPayload>,
    /// The stored form of spans whose payloads are left as they are.
    records: HashMap<usize, Record>,
    /// The positions of the spans that this transaction has changed.
    pub changed: BTreeSet<usize>,
    had_paused: bool,
    pub indexing: Indexing,
    /// Once it is saved, for a turn that came whole.
    pub gathered: Option<Gathered>,
}

impl Touched {
    pub fn new(row: TurnRow, state: TurnState) -> Self {
        let had_paused = state.has_paused();
        Self {
            heard_at: row.heard_at,
            row,
            state,
            payloads: BTreeMap::new(),
            packed: HashMap::new(),
            records: HashMap::new(),
            gathered: None,
            changed: BTreeSet::new(),
            had_paused,
            indexing: Indexing::AddChanges,
        }
    }

    pub fn hear(&mut self, origin: Origin, now: Time) {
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

    pub fn is_reached_by(&self, caller: &Caller) -> bool {
        caller.reaches(self.state.head.project.as_deref())
    }

    /// Keeps an update from moving the turn to a project whose keys could then read it.
    pub fn hold_project(&mut self, caller: &Caller, update: &mut SpanUpdate) {
        self.state.head.is_project_fixed |= caller.project.is_some();
        if !caller.is_admin() && self.state.head.project.is_some() {
            let root = self.state.root().map(|at| self.state.stored(at).0);
            if root.is_some_and(|root| root.parent_id.is_none()) {
                update.project = None;
            }
        }
    }

    /// For an update whose span is new.
    pub fn add(&mut self, update: SpanUpdate, Prepared { span, marks, payload }: Prepared) {
        let at = self.state.add(update, span, marks);
        self.changed.insert(at);
        self.packed.insert(at, payload);
    }

    /// Reads what these updates need of the spans that are stored.
    pub async fn load_for(&mut self, writing: &mut Writing, updates: &[&SpanUpdate]) -> Result<(), StoreError> {
        let (mut light, mut heavy) = (BTreeSet::new(), BTreeSet::new());
        for update in updates {
            let positions = if self.state.leaves_payload(update) { &mut light } else { &mut heavy };
            positions.extend(self.state.position(&update.id));
        }
        self.load_payloads(writing, heavy.into_iter()).await?;
        light.retain(|at| !self.payloads.contains_key(at) && !self.records.contains_key(at));
        self.records.extend(writing.records(self.row.key, &Vec::from_iter(light)).await?);
        Ok(())
    }

    /// Whether the update can do with the stored form of its span.
    pub fn can_leave_payload(&self, at: usize, update: &SpanUpdate) -> bool {
        self.records.contains_key(&at) && !self.payloads.contains_key(&at) && self.state.leaves_payload(update)
    }

    pub async fn load_payloads(
        &mut self,
        writing: &mut Writing,
        positions: impl Iterator<Item = usize>,
    ) -> Result<(), StoreError> {
        let mut unread = Vec::new();
        for at in positions {
            if let Some(packed) = self.packed.remove(&at) {
                self.payloads.insert(at, unpacked_payload(&packed.bytes)?);
            } else if !self.payloads.contains_key(&at) {
                unread.push(at);
            }
        }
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
        self.load_payloads(writing, 0..self.state.span_count()).await?;
        Ok(std::mem::take(&mut self.payloads).into_values().collect())
    }

    /// The program of one of the server's own turns may add its spans to it, and change none of the proxy's.
    pub fn takes(&self, update: &SpanUpdate, is_reached_by_link: bool) -> bool {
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
        self.gathered = (self.row.span_count == 0 && !state.is_open()).then(Gathered::default);
        for &at in &self.changed {
            if let Some(packed) = self.packed.remove(&at) {
                writing.put_packed_span(self.row.key, state, at, &packed.bytes)?;
                if let Some(gathered) = &mut self.gathered {
                    gathered.add_packed(packed);
                }
                continue;
            }
            match (self.payloads.remove(&at), self.records.get(&at)) {
                (None, Some(stored)) => writing.put_light_span(self.row.key, state, at, stored)?,
                (payload, _) => {
                    let payload = payload.unwrap_or_default();
                    writing.put_span(self.row.key, state, at, &payload)?;
                    if let Some(gathered) = &mut self.gathered {
                        gathered.add(state.stored(at).0, &payload);
                    }
                }
            }
        }
        let turn = Arc::new(state.turn());
        writing.put_turn(&self.row, state, &turn, self.heard_at, self.indexing)?;
        if !is_news || !state.is_listed() {
            return Ok(turn);
        }

        let mut shown = std::mem::take(&mut self.changed);
        if state.head.conversation_id != before.conversation_id
            || state.head.project != before.project
            || !self.row.listed
        {
            // The conversation's readers have seen none of this turn.
            shown.extend(0..state.span_count());
        } else if state.head.silent_since != before.silent_since || self.had_paused || state.has_paused() {
            shown.extend(state.unfinished());
        }
        let place = Place::new(turn.project.as_deref(), turn.conversation_id.as_deref());
        let audience = |in_member| Audience::of(place.clone(), in_member);
        events.extend(shown.into_iter().map(|at| (audience(state.is_in_member(at)), Event::Span(state.shown(at)))));
        events.push((audience(false), Event::Turn(turn.clone())));
        Ok(turn)
    }
}
