//! The jobs of one transaction, applied to the turns that they touch.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use trace::{Head, Origin, PayloadChange, SpanUpdate, Status, Time, TurnState, keys::Caller};

use super::{
    Rules,
    jobs::{Condition, Control, Receipt},
    touched::Touched,
};
use crate::store::{Indexing, LeaseState, SharedValue, StoreError, Writing, unpacked_payload};

const SPANS_PER_TURN: usize = 100_000;

pub struct Batch<'a> {
    pub writing: Writing,
    pub turns: HashMap<String, Touched>,
    pub reached_by_link: HashSet<String>,
    pub rules: Arc<Rules>,
    pub replica: &'a str,
    pub now: Time,
}

impl Batch<'_> {
    fn create(&mut self, id: &str, origin: Origin, caller: &Caller) {
        let head = Head {
            id: id.into(),
            origin,
            project: caller.project.clone(),
            is_project_fixed: caller.project.is_some(),
            key_name: caller.key_name.clone(),
            ..Head::default()
        };
        let row = self.writing.new_row(head, self.now);
        let state = TurnState::new(row.head.clone(), []);
        self.turns.insert(id.into(), Touched::new(row, state));
    }

    /// `None` for a turn of another project, too.
    pub fn turn_of(&mut self, caller: &Caller, id: &str) -> Option<&mut Touched> {
        self.turns.get_mut(id).filter(|turn| turn.is_reached_by(caller))
    }

    pub async fn ingest(
        &mut self,
        caller: &Caller,
        origin: Origin,
        mut updates: Vec<SpanUpdate>,
        heartbeats: Vec<String>,
        receipt: &mut Receipt,
    ) -> Result<(), StoreError> {
        let now = self.now;
        for id in heartbeats {
            if let Some(turn) = self.turn_of(caller, &id).filter(|turn| !turn.state.head.origin.is_own()) {
                turn.hear(Origin::Live, now);
            }
        }
        updates.retain_mut(|update| {
            if !self.turns.contains_key(&update.turn_id) {
                self.create(&update.turn_id, origin, caller);
            }
            let is_reached_by_link = self.reached_by_link.contains(&update.turn_id);
            let Some(turn) = self.turn_of(caller, &update.turn_id) else {
                receipt.reject_foreign(&update.turn_id);
                return false;
            };
            if !turn.takes(update, is_reached_by_link) {
                receipt.reject(format!("the turn {} is run by this server; use another turn id", update.turn_id));
                return false;
            }
            turn.hear(origin, now);
            turn.hold_project(caller, update);
            true
        });
        self.apply(updates, receipt).await
    }

    pub async fn amend(
        &mut self,
        caller: &Caller,
        mut updates: Vec<SpanUpdate>,
        receipt: &mut Receipt,
    ) -> Result<(), StoreError> {
        updates.retain_mut(|update| {
            self.turn_of(caller, &update.turn_id).map(|turn| turn.hold_project(caller, update)).is_some()
        });
        self.apply(updates, receipt).await
    }

    /// Reads what these updates need, a turn at a time.
    pub async fn load_for(&mut self, updates: Vec<&SpanUpdate>) -> Result<(), StoreError> {
        let mut by_turn = HashMap::<&str, Vec<&SpanUpdate>>::new();
        for update in updates {
            if self.turns.get(&update.turn_id).is_some_and(|turn| turn.row.span_count > 0) {
                by_turn.entry(&update.turn_id).or_default().push(update);
            }
        }
        for (id, updates) in by_turn {
            if let Some(turn) = self.turns.get_mut(id) {
                turn.load_for(&mut self.writing, &updates).await?;
            }
        }
        Ok(())
    }

    pub async fn apply(&mut self, updates: Vec<SpanUpdate>, receipt: &mut Receipt) -> Result<(), StoreError> {
        self.load_for(updates.iter().collect()).await?;
        let prices = &self.rules.prices;
        for (mut update, index) in updates.into_iter().zip(0..) {
            let Some(turn) = self.turns.get_mut(&update.turn_id) else { continue };
            let count = turn.state.span_count();
            let at = turn.state.position(&update.id).unwrap_or(count);
            if at >= SPANS_PER_TURN {
                receipt.reject(format!("the turn {} already has {SPANS_PER_TURN} spans, the limit", update.turn_id));
                continue;
            }
            receipt.accepted += 1;
            receipt.added += usize::from(at == count);
            if let Some(prepared) = update.prepared.take() {
                // The update may have been moved to the turn that its own was joined to.
                if at == count && prepared.span.turn_id == update.turn_id {
                    turn.add(update, *prepared);
                    continue;
                }
                update.take_back(unpacked_payload(&prepared.payload.bytes)?);
            }
            // A microsecond apart, so that spans with no times keep the order they were sent in.
            let arrival = Time::from_micros(self.now.micros() + index);
            let leaves_payload = turn.can_leave_payload(at, &update);
            if !leaves_payload && at < count {
                // An earlier update may have changed what this one needs.
                turn.load_payloads(&mut self.writing, [at].into_iter()).await?;
            }
            let payload = if leaves_payload { None } else { Some(turn.payloads.entry(at).or_default()) };
            if let Some(applied) =
                turn.state.apply(update, payload, arrival, &|model, usage, at| prices.cost(model, usage, at))
            {
                turn.changed.insert(applied.at);
                if applied.payload == PayloadChange::Replaced && at < turn.row.span_count {
                    turn.indexing = Indexing::StartOver;
                }
            }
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
    pub async fn control(
        &mut self,
        caller: &Caller,
        mut control: Control,
        receipt: &mut Receipt,
    ) -> Result<bool, StoreError> {
        let id = control.turn_id.as_str();
        match (control.create, self.turns.get(id)) {
            (_, Some(turn)) if !turn.is_reached_by(caller) => {
                control.updates.iter().for_each(|_| receipt.reject_foreign(id));
                return Ok(false);
            }
            (Some(origin), None) => {
                let key_name = control.key_name.or(caller.key_name.clone());
                self.create(id, origin, &Caller { key_name, ..caller.clone() });
            }
            (None, Some(_)) => {}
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
        control.updates.iter_mut().for_each(|update| turn.hold_project(caller, update));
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

    pub fn note_stop(&mut self, caller: &Caller, turn_id: &str, at: Time) {
        if let Some(turn) = self.turn_of(caller, turn_id) {
            turn.state.head.stopped_by = caller.key_name.clone().map(|name| (at, name));
        }
    }

    pub fn poll(&mut self, caller: &Caller, turn_id: &str) {
        let now = self.now;
        if let Some(turn) = self.turn_of(caller, turn_id).filter(|turn| !turn.state.head.origin.is_own()) {
            turn.hear(Origin::Live, now);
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
