//! What the writer is asked to do, and what it answers.

use std::{collections::HashSet, sync::Arc, time::Instant};

use tokio::sync::oneshot;
use trace::{Origin, Score, SpanUpdate, Status, Time, keys::Caller};

use super::LiveError;
use crate::{
    memory::Share,
    store::{JournalRow, Lock, RunChange},
};

const REASONS_KEPT: usize = 5;

/// A change to one turn, all of which commits or none.
#[derive(Clone, Debug, Default)]
pub struct Control {
    pub turn_id: String,
    /// Creates the turn, which must not exist yet. Otherwise it must exist.
    pub create: Option<Origin>,
    pub only_if: Vec<Condition>,
    pub updates: Vec<SpanUpdate>,
    /// Ends every span that the updates leave unfinished, with this status and error.
    pub end_unfinished: Option<(Status, Option<String>)>,
    /// For a turn that is restored after its sender went silent.
    pub silent_since: Option<Time>,
    pub journal: Vec<JournalRow>,
    /// For a turn that is restored: the key that made it, in place of the caller's.
    pub key_name: Option<String>,
    pub run: Option<RunChange>,
}

impl Control {
    pub fn of(turn_id: &str) -> Self {
        Self { turn_id: turn_id.into(), ..Self::default() }
    }
}

#[derive(Clone, Debug)]
pub enum Condition {
    /// This span is waiting for a decision.
    Paused(String),
    /// No span is waiting for a decision.
    NotPaused,
    /// This replica still holds the run.
    Held,
    /// Nobody has asked the run to stop.
    NotStopping,
    /// The shared value has this real name and value, or is absent if that is null.
    SharedIs { scope: String, name: String, value: serde_json::Value },
}

pub(super) enum Job {
    Ingest {
        origin: Origin,
        updates: Vec<SpanUpdate>,
        heartbeats: Vec<String>,
    },
    Control(Box<Control>),
    /// Changes only turns that exist.
    Amend(Vec<SpanUpdate>),
    Poll(String),
    NoteStop(String, Time),
    /// Each with the id of its turn, which need not exist yet.
    Score(Vec<(String, Score)>),
    Unscore {
        turn_id: String,
        score_id: String,
    },
    /// Works the gists of these turns' spans out again.
    Refresh(Vec<String>),
    /// By the ids of its turn and its span, each model call whose agent used to have a system prompt.
    NoteLostPrompts(Vec<(String, String)>),
    /// Marks each turn silent, unless it has been heard since the time given.
    Silence(Vec<(String, Time)>),
}

impl Default for Job {
    fn default() -> Self {
        Self::Amend(Vec::new())
    }
}

impl Job {
    pub fn turn_ids(&self) -> Vec<&str> {
        match self {
            Self::Ingest { updates, heartbeats, .. } => {
                updates.iter().map(|update| &update.turn_id).chain(heartbeats).map(String::as_str).collect()
            }
            Self::Control(control) => vec![&control.turn_id],
            Self::Amend(updates) => updates.iter().map(|update| update.turn_id.as_str()).collect(),
            Self::Poll(turn_id) | Self::NoteStop(turn_id, _) | Self::Unscore { turn_id, .. } => vec![turn_id],
            Self::Score(scores) => scores.iter().map(|(id, _)| id.as_str()).collect(),
            Self::Refresh(ids) => ids.iter().map(String::as_str).collect(),
            Self::NoteLostPrompts(calls) => calls.iter().map(|(id, _)| id.as_str()).collect(),
            Self::Silence(turns) => turns.iter().map(|(id, _)| id.as_str()).collect(),
        }
    }

    pub fn turn_ids_mut(&mut self) -> Vec<&mut String> {
        match self {
            Self::Ingest { updates, heartbeats, .. } => {
                updates.iter_mut().map(|update| &mut update.turn_id).chain(heartbeats).collect()
            }
            Self::Control(control) => {
                control.updates.iter_mut().map(|update| &mut update.turn_id).chain([&mut control.turn_id]).collect()
            }
            Self::Poll(turn_id) | Self::NoteStop(turn_id, _) | Self::Unscore { turn_id, .. } => vec![turn_id],
            Self::Score(scores) => scores.iter_mut().map(|(id, _)| id).collect(),
            Self::Amend(_) | Self::Silence(_) | Self::Refresh(_) | Self::NoteLostPrompts(_) => Vec::new(),
        }
    }

    pub fn updates(&self) -> &[SpanUpdate] {
        match self {
            Self::Ingest { updates, .. } => updates,
            Self::Control(control) => &control.updates,
            _ => &[],
        }
    }

    /// Of spans from outside.
    pub fn origin(&self) -> Option<Origin> {
        if let Self::Ingest { origin, .. } = self { Some(*origin) } else { None }
    }

    pub fn locks(&self) -> Vec<Lock> {
        let turn_ids: HashSet<&str> = self.turn_ids().into_iter().collect();
        let mut locks: Vec<Lock> = turn_ids.into_iter().map(|id| Lock::Turn(id.into())).collect();
        if let Self::Control(control) = self {
            locks.extend(control.run.iter().flat_map(RunChange::locks));
            for condition in &control.only_if {
                if let Condition::SharedIs { scope, .. } = condition {
                    locks.push(Lock::Scope(scope.clone()));
                }
            }
        }
        locks
    }

    /// Takes out what concerns these turns. Returns false if the job cannot do without.
    pub fn leave_out(&mut self, damaged: &HashSet<String>, receipt: &mut Receipt) -> bool {
        let mut is_kept = |id: &String| {
            if damaged.contains(id) {
                receipt.reject(format!("the stored turn {id} is damaged; delete it, or use another turn id"));
            }
            !damaged.contains(id)
        };
        match self {
            Self::Ingest { updates, heartbeats, .. } => {
                updates.retain(|update| is_kept(&update.turn_id));
                heartbeats.retain(|id| !damaged.contains(id));
            }
            Self::Amend(updates) => updates.retain(|update| is_kept(&update.turn_id)),
            Self::Score(scores) => scores.retain(|(id, _)| is_kept(id)),
            Self::Refresh(ids) => ids.retain(is_kept),
            Self::NoteLostPrompts(calls) => calls.retain(|(id, _)| is_kept(id)),
            Self::Silence(turns) => turns.retain(|(id, _)| is_kept(id)),
            Self::Control(_) | Self::Poll(_) | Self::NoteStop(..) | Self::Unscore { .. } => {
                return !damaged.contains(self.turn_ids()[0]);
            }
        }
        true
    }

    pub fn weight(&self) -> usize {
        if let Self::Ingest { updates, .. } | Self::Amend(updates) = self { updates.len() } else { 1 }
    }
}

pub(super) struct Queued {
    pub job: Job,
    pub receipt: Receipt,
    pub caller: Arc<Caller>,
    pub since: Instant,
    reply: oneshot::Sender<Result<Receipt, LiveError>>,
    /// The job takes memory even if its request is given up.
    _memory: Share,
}

impl Queued {
    pub fn new(
        job: Job,
        caller: &Arc<Caller>,
        receipt: Receipt,
    ) -> (Self, oneshot::Receiver<Result<Receipt, LiveError>>) {
        let (reply, outcome) = oneshot::channel();
        (
            Self { job, receipt, caller: caller.clone(), since: Instant::now(), reply, _memory: Share::current() },
            outcome,
        )
    }

    pub fn answer(self, outcome: Result<(), LiveError>) {
        self.reply.send(outcome.map(|()| self.receipt)).ok();
    }
}

#[derive(Clone, Debug, Default)]
pub struct Receipt {
    pub accepted: usize,
    /// Of those accepted, the spans that the store did not have.
    pub added: usize,
    pub rejected: usize,
    /// The first few distinct reasons for rejections.
    pub reasons: Vec<String>,
    pub(super) refused: bool,
}

impl Receipt {
    pub fn add(&mut self, other: Self) {
        self.accepted += other.accepted;
        self.added += other.added;
        self.rejected += other.rejected;
        self.reasons.extend(other.reasons);
    }

    /// It does not say whose the turn is.
    pub(super) fn reject_foreign(&mut self, turn_id: &str) {
        self.reject(format!("the turn {turn_id} is not in this key's project; use another turn id"));
    }

    pub fn reject(&mut self, reason: String) {
        self.rejected += 1;
        if self.reasons.len() < REASONS_KEPT && !self.reasons.contains(&reason) {
            self.reasons.push(reason);
        }
    }
}
