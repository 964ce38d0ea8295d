//! Spans being put together from a stream of events.

use std::collections::{BTreeSet, HashMap};

use serde_json::Value;
use trace::{Kind, Pause, SpanUpdate, Status, Time};

/// Puts a remote run into a turn that the server has already started.
#[derive(Clone, Debug)]
pub struct Target {
    pub turn_id: String,
    pub root_id: String,
}

/// Spans are addressed by position.
#[derive(Default)]
pub struct Drafts {
    spans: Vec<SpanUpdate>,
    positions: HashMap<(String, String), usize>,
    turns: HashMap<String, Vec<usize>>,
    /// By turn, and by the id that the source gave them all.
    repeats: HashMap<(String, String), Vec<usize>>,
    /// By turn: what sets this log's numbered spans apart from those of an earlier log.
    suffixes: HashMap<String, String>,
    changed: BTreeSet<usize>,
    clock: Option<Time>,
}

impl Drafts {
    /// Time never stands still or goes back, so the order of events is the order of spans.
    pub fn advance(&mut self, at: Option<Time>) {
        self.clock = at.max(self.clock.map(|clock| Time::from_micros(clock.micros() + 1)));
    }

    pub fn now(&self) -> Option<Time> {
        self.clock
    }

    pub fn get(&self, at: usize) -> &SpanUpdate {
        &self.spans[at]
    }

    pub fn edit(&mut self, at: usize) -> &mut SpanUpdate {
        self.changed.insert(at);
        &mut self.spans[at]
    }

    pub fn find(&self, sibling: usize, id: &str) -> Option<usize> {
        self.positions.get(&(self.spans[sibling].turn_id.clone(), id.to_owned())).copied()
    }

    pub fn root(&mut self, turn_id: &str, id: &str) -> usize {
        self.advance(None);
        let at = *self.positions.entry((turn_id.into(), id.into())).or_insert(self.spans.len());
        if at == self.spans.len() {
            self.spans.push(SpanUpdate {
                started_at: self.clock,
                status: Some(Status::Running),
                ..SpanUpdate::new(turn_id, id)
            });
            self.turns.entry(turn_id.into()).or_default().push(at);
            self.changed.insert(at);
        }
        at
    }

    /// For a log that goes on with a turn which another log began.
    pub fn number_apart(&mut self, turn_id: &str, mark: &str) {
        self.suffixes.insert(turn_id.into(), format!("-{mark}"));
    }

    /// With no `id`, the span is numbered within its turn.
    pub fn child(&mut self, parent: usize, id: Option<&str>, kind: Kind, name: &str) -> usize {
        let SpanUpdate { turn_id, id: parent_id, agent, .. } = &self.spans[parent];
        let (turn_id, parent_id, agent) = (turn_id.clone(), parent_id.clone(), agent.clone());
        let suffix = self.suffixes.get(&turn_id).map_or("", String::as_str);
        let numbered = format!("{}-{}{suffix}", kind.as_str(), self.turns.get(&turn_id).map_or(0, Vec::len));
        let at = self.root(&turn_id, id.unwrap_or(&numbered));
        let span = self.edit(at);
        (span.parent_id, span.kind, span.name, span.agent) = (Some(parent_id), Some(kind), Some(name.into()), agent);
        at
    }

    /// A new child, although the source may have used its `id` before.
    pub fn repeat(&mut self, parent: usize, id: &str, kind: Kind, name: &str) -> usize {
        let count = self.repeats(parent, id).len();
        let at = self.child(parent, Some(&if count == 0 { id.into() } else { format!("{id}.{count}") }), kind, name);
        self.repeats.entry((self.spans[parent].turn_id.clone(), id.into())).or_default().push(at);
        at
    }

    /// What [`Self::repeat`] made of this id, oldest first.
    pub fn repeats(&self, sibling: usize, id: &str) -> &[usize] {
        self.repeats.get(&(self.spans[sibling].turn_id.clone(), id.into())).map_or(&[], Vec::as_slice)
    }

    pub fn append(&mut self, at: usize, delta: &str) {
        match &mut self.edit(at).output {
            Some(Value::String(text)) => text.push_str(delta),
            output => *output = Some(delta.into()),
        }
    }

    pub fn status(&self, at: usize) -> Status {
        self.spans[at].status.unwrap_or_default()
    }

    /// The first ending stands.
    pub fn end(&mut self, at: usize, status: Status, error: Option<String>) {
        if !self.status(at).is_finished() {
            let ended_at = self.clock;
            let span = self.edit(at);
            (span.status, span.ended_at, span.error) = (Some(status), ended_at, error);
        }
    }

    /// The unfinished spans of the turn that `sibling` is in, newest first.
    pub fn unfinished(&self, sibling: usize) -> Vec<usize> {
        let turn = self.turns.get(&self.spans[sibling].turn_id).into_iter().flatten();
        turn.rev().copied().filter(|&at| !self.status(at).is_finished()).collect()
    }

    /// The spans that changed since the last call.
    pub fn take_changed(&mut self) -> Vec<SpanUpdate> {
        std::mem::take(&mut self.changed).into_iter().map(|at| self.spans[at].clone()).collect()
    }

    /// For a log, where nobody here can answer a pause.
    pub fn into_updates(mut self) -> Vec<SpanUpdate> {
        for span in self.spans.iter_mut().filter(|span| span.status == Some(Status::Paused)) {
            span.pause = Some(Box::new(Pause { answerable: false, editable: false, ..Pause::default() }));
        }
        self.spans
    }
}
