//! One turn being run: what it has done so far, and the one way in which it writes to the store.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
    time::Duration,
};

use formats::rules::Identity;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{Semaphore, watch};
use trace::{Delta, Kind, SpanUpdate, Status, Time};

use super::{host::Host, rehearsal::Rehearsal};
use crate::{
    config::Config,
    journal::{Context, Entry, Journal, Request, StepId, TurnStart},
    live::{Audience, Condition, Control, Live, Progress, now},
    playback::Playback,
    store::Place,
};

const TOOLS_AT_ONCE: usize = 32;
pub const RETRY_STORE: Duration = Duration::from_millis(500);
pub const CUT_OFF: &str = "The server stopped while this was running.";

/// Why a step gave no result.
#[derive(Clone, Debug)]
pub enum Stop {
    Failed(String),
    /// Waiting for a decision. The run unwinds, and is replayed once there is one.
    Paused,
    /// Someone stopped it, or this process no longer holds it.
    Cancelled,
}

impl Stop {
    pub fn failed(cause: impl ToString) -> Self {
        Self::Failed(cause.to_string())
    }
}

/// The results of work done in parallel. If any part was cancelled or waits, so does the whole.
pub fn settle<T>(outcomes: Vec<Result<T, Stop>>) -> Result<Vec<T>, Stop> {
    let stops = outcomes.iter().filter_map(|outcome| outcome.as_ref().err());
    match stops.max_by_key(|stop| (matches!(stop, Stop::Cancelled), matches!(stop, Stop::Paused))) {
        Some(stop) => Err(stop.clone()),
        None => outcomes.into_iter().collect(),
    }
}

/// What some model calls have cost.
#[derive(Clone, Debug, Default)]
pub struct Spend {
    pub usd: f64,
    /// A model whose call had no known cost.
    pub unpriced_model: Option<String>,
}

/// All that changes while a run goes on. Steps that run in parallel take turns at it, and never hold it while they wait.
#[derive(Default)]
pub struct RunState {
    pub journal: Journal,
    /// What the conversation will remember if the run ends now.
    pub after: Context,
    pub spend: Spend,
    /// The calls whose decision would let the run go on.
    pub awaited: Vec<StepId>,
    /// Tells a remote agent to stop.
    pub stop_notice: Option<reqwest::RequestBuilder>,
    /// Spans from before a pause, which keep their start.
    earlier_spans: HashSet<String>,
    open_spans: BTreeSet<StepId>,
    last_start: Time,
    changes: u64,
}

/// What a run is made from.
pub struct Setup {
    pub project: Option<String>,
    pub turn_id: String,
    pub journal: Journal,
    pub request: Request,
    pub before: Context,
    pub earlier_spans: HashSet<String>,
    pub rehearsal: Option<Arc<Rehearsal>>,
    pub playback: Option<Arc<Playback>>,
    /// It was stopped while it was paused, and is replayed only to be ended.
    pub is_stopping: bool,
}

pub struct Run {
    pub host: Arc<Host>,
    pub config: Arc<Config>,
    pub project: Option<String>,
    pub turn_id: String,
    pub request: Request,
    pub before: Context,
    /// Set for a saved test, which never pauses.
    pub rehearsal: Option<Arc<Rehearsal>>,
    /// Set for a saved test, and for a fork of a program.
    pub playback: Option<Arc<Playback>>,
    is_stopping: bool,
    place: Place,
    pub tool_slots: Semaphore,
    /// How many times the conversation had been changed when it was last stored.
    remembered: tokio::sync::Mutex<u64>,
    /// The number of model calls and tools at work.
    working: watch::Sender<usize>,
    state: Mutex<RunState>,
}

pub struct Working<'a>(&'a watch::Sender<usize>);

impl Drop for Working<'_> {
    fn drop(&mut self) {
        self.0.send_modify(|count| *count -= 1);
    }
}

impl Run {
    pub fn new(host: Arc<Host>, setup: Setup) -> Self {
        let Setup { project, turn_id, journal, request, before, earlier_spans, rehearsal, playback, is_stopping } =
            setup;
        let mut after = Context {
            agent: request.agent.clone(),
            conversation_id: Some(request.conversation_id.clone()),
            user_id: request.user_id.clone(),
            thread: Vec::new(),
            ..before.clone()
        };
        after.turn_starts.push(TurnStart { turn_id: turn_id.clone(), at: after.history.len() });
        after.history.extend(request.opening());
        Self {
            config: host.config(),
            place: Place::new(
                project.as_deref(),
                Some(&host.live.stored_id(Identity::Conversation, &request.conversation_id)),
            ),
            project,
            tool_slots: Semaphore::new(TOOLS_AT_ONCE),
            remembered: tokio::sync::Mutex::default(),
            host,
            turn_id,
            request,
            before,
            rehearsal,
            playback,
            is_stopping,
            working: watch::Sender::new(0),
            state: Mutex::new(RunState { journal, after, earlier_spans, ..RunState::default() }),
        }
    }

    pub fn live(&self) -> &Live {
        &self.host.live
    }

    pub fn state(&self) -> MutexGuard<'_, RunState> {
        self.state.lock()
    }

    /// A run outlasts a store that is down: it waits, rather than lose what a tool has already done.
    /// Returns false if a condition does not hold, or this process no longer holds the run.
    pub async fn try_commit(&self, mut control: Control) -> bool {
        control.only_if.push(Condition::Held);
        self.note_open_spans(&control.updates);
        loop {
            match self.live().control(control.clone()).await {
                Ok(is_done) => return is_done,
                Err(error) if error.is_damage() || self.live().closing.is_cancelled() => return false,
                Err(_) => tokio::time::sleep(RETRY_STORE).await,
            }
        }
    }

    async fn commit(&self, control: Control) -> Result<(), Stop> {
        if self.try_commit(control).await { Ok(()) } else { Err(Stop::Cancelled) }
    }

    fn note_open_spans(&self, updates: &[SpanUpdate]) {
        let open = &mut self.state().open_spans;
        for update in updates {
            match update.status {
                Some(status) if status.is_finished() => drop(open.remove(&StepId::of_span(&update.id))),
                Some(_) => drop(open.insert(StepId::of_span(&update.id))),
                None => {}
            }
        }
    }

    pub async fn show(&self, updates: Vec<SpanUpdate>) -> Result<(), Stop> {
        self.commit(Control { updates, ..Control::of(&self.turn_id) }).await
    }

    /// A change that stores the entry together with the spans that show it.
    pub fn recording(&self, entry: Entry, updates: Vec<SpanUpdate>) -> Control {
        let row = self.state().journal.put(entry, self.live());
        Control { updates, journal: vec![row], ..Control::of(&self.turn_id) }
    }

    pub async fn record(&self, entry: Entry, updates: Vec<SpanUpdate>) -> Result<(), Stop> {
        self.commit(self.recording(entry, updates)).await
    }

    /// Call before doing what must never happen twice. The mark is on the disk before this returns.
    pub async fn mark_started(&self, step: &StepId, updates: Vec<SpanUpdate>) -> Result<(), Stop> {
        let control = self.recording(Entry::Started(step.clone()), updates);
        self.commit(Control { only_if: vec![Condition::NotStopping], ..control }).await
    }

    /// Stores the conversation as it stands, in case the run never gets to finish. Those who ask meanwhile share the next write.
    pub async fn remember(&self) -> Result<(), Stop> {
        self.state().changes += 1;
        let wanted = self.state().changes;
        let mut remembered = self.remembered.lock().await;
        if *remembered < wanted {
            let changes = self.state().changes;
            let after = self.state().after.clone();
            self.record(Entry::After(after), Vec::new()).await?;
            *remembered = changes;
        }
        Ok(())
    }

    /// Whether this step, or some step within it, was taken over from the turn that this one is a fork of.
    pub fn is_reused(&self, step: &StepId) -> bool {
        self.request.fork.as_ref().is_some_and(|fork| fork.reused.iter().any(|reused| reused.is_within(step)))
    }

    /// Whether a step that has not ended has a span already.
    pub fn has_shown(&self, step: &StepId) -> bool {
        let state = self.state();
        state.open_spans.contains(step) || state.earlier_spans.contains(step.as_str())
    }

    pub fn check_not_stopping(&self) -> Result<(), Stop> {
        if self.is_stopping { Err(Stop::Cancelled) } else { Ok(()) }
    }

    /// Call before doing anything real, and keep the guard until it is done.
    pub fn begin_work(&self) -> Result<Working<'_>, Stop> {
        self.check_not_stopping()?;
        self.working.send_modify(|count| *count += 1);
        Ok(Working(&self.working))
    }

    pub fn watch_work(&self) -> watch::Receiver<usize> {
        self.working.subscribe()
    }

    /// An update that says nothing yet.
    pub fn update(&self, step: &StepId) -> SpanUpdate {
        SpanUpdate::new(&self.turn_id, step.as_str())
    }

    /// The start of a running span. Sending it again on a replay changes nothing.
    pub fn opening(&self, step: &StepId, parent: &StepId, kind: Kind, name: &str, agent: &str) -> SpanUpdate {
        let mut state = self.state();
        state.last_start = now().max(Time::from_micros(state.last_start.micros() + 1));
        let is_new = !state.earlier_spans.contains(step.as_str());
        SpanUpdate {
            parent_id: Some(parent.to_string()),
            kind: Some(kind),
            name: Some(name.into()),
            agent: Some(agent.into()),
            status: Some(Status::Running),
            started_at: if is_new { Some(state.last_start) } else { None },
            ..self.update(step)
        }
    }

    pub fn ending(&self, step: &StepId, error: Option<&str>) -> SpanUpdate {
        let status = if error.is_some() { Status::Error } else { Status::Ok };
        SpanUpdate { status: Some(status), error: error.map(Into::into), ..self.update(step) }
    }

    /// Ends what a timeout left open within a step.
    pub fn endings_within(&self, step: &StepId, error: &str) -> Vec<SpanUpdate> {
        let state = self.state();
        let within = state.open_spans.iter().rev().filter(|open| open.is_within(step) && *open != step);
        within.map(|open| self.ending(open, Some(error))).collect()
    }

    /// Tells readers of the text that a span has so far.
    pub async fn stream(&self, text: Streamed<'_>, progress: Progress) {
        let audience = Audience::of(self.place.clone(), text.in_member);
        let so_far = Delta {
            turn_id: self.turn_id.clone(),
            span_id: text.span_id.into(),
            kind: text.kind,
            offset: 0,
            text: text.so_far.into(),
        };
        self.live().stream_text(&audience, so_far, progress).await;
    }
}

pub struct Streamed<'a> {
    pub span_id: &'a str,
    pub kind: Kind,
    pub so_far: &'a str,
    pub in_member: bool,
}
