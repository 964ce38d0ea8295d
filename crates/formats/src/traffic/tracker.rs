//! Keeps a proxy's rounds, and opens and ends the spans above them.
//!
//! Invariant: an agent's span is open exactly while one of its rounds is. So a turn that seemed over is reopened
//! when a request goes on with it.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use trace::{Kind, SpanUpdate, Status, Time};

use super::{
    prints::{ReplyPrint, print, real_call_ids},
    quoting::Words,
    round::{Ending, Handed, Place, Round, RoundId, Texts},
};

const ROUNDS_KEPT: usize = 10_000;
/// Their texts are kept, to tell a guard or a judge by.
pub(super) const RECENT_ROUNDS: usize = 128;

/// Whose traffic a proxy carries, which says how much may be inferred from timing.
#[derive(Clone, Debug)]
pub enum Reach {
    /// That of any number of programs.
    Server,
    /// That of one program, which has this name.
    Process(String),
    /// That of one program, and all of it is this one turn.
    Turn(Place),
}

#[derive(Hash)]
pub(super) enum Key<'a> {
    ProviderId(&'a str),
    Reply { gist: u64 },
    ReplyAfter { gist: u64, text: Option<u64> },
    Request(u64),
    Trace(&'a str),
}

pub struct Tracker {
    pub(super) reach: Reach,
    /// Random, so that ids differ from those of every other proxy.
    seed: String,
    ids_made: u64,
    pub(super) rounds: BTreeMap<RoundId, Round>,
    pub(super) open: BTreeSet<RoundId>,
    index: HashMap<u64, Vec<RoundId>>,
    pub(super) updates: Vec<SpanUpdate>,
}

impl Tracker {
    pub fn new(reach: Reach, seed: String) -> Self {
        let (rounds, open, index, updates) = Default::default();
        Self { reach, seed, ids_made: 0, rounds, open, index, updates }
    }

    /// What has changed since the last call, in order.
    pub fn take_updates(&mut self) -> Vec<SpanUpdate> {
        std::mem::take(&mut self.updates)
    }

    pub fn open_turns(&self) -> BTreeSet<String> {
        self.open_rounds().map(|round| round.place.turn_id.clone()).collect()
    }

    pub(super) fn open_rounds(&self) -> impl DoubleEndedIterator<Item = &Round> {
        self.open.iter().filter_map(|id| self.rounds.get(id))
    }

    pub(super) fn new_id(&mut self, digits: usize) -> String {
        self.ids_made += 1;
        blake3::hash(format!("{} {}", self.seed, self.ids_made).as_bytes()).to_hex()[..digits].into()
    }

    /// Newest first.
    pub(super) fn find(&self, key: Key) -> impl Iterator<Item = (RoundId, &Round)> {
        const LOOKED_AT: usize = 1_000;
        let ids = self.index.get(&print(key)).into_iter().flatten().rev().take(LOOKED_AT);
        ids.filter_map(|id| Some((*id, self.rounds.get(id)?)))
    }

    pub(super) fn list_under(&mut self, id: RoundId, key: Key) {
        if let Some(round) = self.rounds.get_mut(&id) {
            let key = print(key);
            round.keys.push(key);
            self.index.entry(key).or_default().push(id);
        }
    }

    pub(super) fn opening(place: &Place, span_id: &str, kind: Kind, name: &str, now: Time) -> SpanUpdate {
        SpanUpdate {
            kind: Some(kind),
            name: Some(name.into()),
            status: Some(Status::Running),
            started_at: Some(now),
            agent: place.agent.clone(),
            proxied: Some(true),
            ..place.update(span_id)
        }
    }

    pub(super) fn start_round(&mut self, mut round: Round, now: Time) -> RoundId {
        let id = self.rounds.last_key_value().map_or(0, |(last, _)| last + 1);
        round.span_id = self.new_id(12);
        round.started_at = now;
        round.active_at = now;
        let name = format!("Iteration {}", round.earlier_count + 1);
        let opening = Self::opening(&round.place, &round.span_id, Kind::Iteration, &name, now);
        self.updates.push(SpanUpdate { parent_id: Some(round.place.span_id.clone()), ..opening });
        self.rounds.insert(id, round);
        self.open.insert(id);
        self.forget_old_rounds(id);
        id
    }

    fn forget_old_rounds(&mut self, newest: RoundId) {
        if let Some(old) = newest.checked_sub(RECENT_ROUNDS as u64).and_then(|id| self.rounds.get_mut(&id)) {
            old.texts = Texts::default();
        }
        let oldest = self.rounds.keys().copied().find(|id| !self.open.contains(id));
        let Some(id) = oldest.filter(|_| self.rounds.len() > ROUNDS_KEPT) else { return };
        for key in self.rounds.remove(&id).map(|round| round.keys).unwrap_or_default() {
            let listed = self.index.entry(key).or_default();
            listed.retain(|other| *other != id);
            if listed.is_empty() {
                self.index.remove(&key);
            }
        }
    }

    pub fn span_of(&self, id: RoundId) -> String {
        self.rounds.get(&id).map(|round| round.span_id.clone()).unwrap_or_default()
    }

    /// The program got none of the round's calls, so the model is asked again for the same request.
    pub fn next_round(&mut self, id: RoundId, now: Time) -> RoundId {
        self.end_round(id, Status::Ok, None, now);
        let Some(round) = self.rounds.get_mut(&id) else { return id };
        let keys = round.keys.clone();
        let next = Round {
            place: round.place.clone(),
            earlier_count: round.earlier_count + 1,
            asker: round.asker.clone(),
            trail: round.trail.clone(),
            texts: std::mem::take(&mut round.texts),
            amendments: round.amendments.clone(),
            keys: keys.clone(),
            ..Round::default()
        };
        let next_id = self.start_round(next, now);
        keys.into_iter().for_each(|key| self.index.entry(key).or_default().push(next_id));
        next_id
    }

    /// Call before the program can have the end of the reply, since it may send its next request at once.
    pub fn hand_over(&mut self, id: RoundId, handed: Handed, now: Time) {
        let Some(round) = self.rounds.get_mut(&id) else { return };
        let reply = ReplyPrint::of(&handed.message);
        let (gist, text) = (reply.gist, round.trail.latest());
        round.reply = Some(reply);
        round.cards = handed.cards;
        round.amendments = handed.amendments;
        round.texts.answer = Words::to_find(&handed.message.text());
        round.active_at = now;
        self.list_under(id, Key::Reply { gist });
        self.list_under(id, Key::ReplyAfter { gist, text });
        for provider_id in real_call_ids(&handed.message).into_iter().chain(handed.response_id.as_deref()) {
            self.list_under(id, Key::ProviderId(provider_id));
        }
    }

    /// The exchange is over. A round that handed over calls stays open for their results.
    pub fn close(&mut self, id: RoundId, ending: Ending, now: Time) {
        let Some(round) = self.rounds.get_mut(&id).filter(|round| round.cards.is_empty()) else { return };
        round.has_failed = matches!(ending, Ending::Short(..));
        self.finish(id, ending, now);
    }

    /// Ends the round, and its agent too unless that has another at work.
    pub(super) fn finish(&mut self, id: RoundId, ending: Ending, now: Time) {
        let (status, output, error) = match ending {
            Ending::Answer(text) => (Status::Ok, Some(text).filter(|text| !text.is_empty()), None),
            Ending::Short(status, error) => (status, None, Some(error)),
        };
        let Some(place) = self.end_round(id, status, error.clone(), now) else { return };
        let is_hosts = matches!(self.reach, Reach::Turn(_)) && !place.is_member();
        if !is_hosts && !self.open_rounds().any(|round| round.place.span_id == place.span_id) {
            let output = output.map(Into::into);
            let update = place.update(&place.span_id);
            self.updates.push(SpanUpdate { status: Some(status), ended_at: Some(now), output, error, ..update });
        }
    }

    /// Returns its place, if it was open.
    pub(super) fn end_round(&mut self, id: RoundId, status: Status, error: Option<String>, now: Time) -> Option<Place> {
        let round = self.rounds.get_mut(&id).filter(|_| self.open.remove(&id))?;
        round.active_at = now;
        let error = error.filter(|_| status == Status::Error);
        let update = round.place.update(&round.span_id);
        self.updates.push(SpanUpdate { status: Some(status), ended_at: Some(now), error, ..update });
        Some(round.place.clone())
    }
}
