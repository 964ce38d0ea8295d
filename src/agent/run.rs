//! One turn being run: its journal, its spans, and how it ends.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
    time::Duration,
};

use futures::FutureExt;
use parking_lot::Mutex;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use trace::{Kind, SpanUpdate, Status, Time};

use super::{
    Agents, Refusal,
    agent_loop::{self, Place},
    journal::{AFTER, BEFORE, Context, Journal, REQUEST, ROOT, Request, is_within},
    remote,
    state::{SharedScopes, State},
    supervisor::CUT_OFF,
    team,
};
use crate::{
    config::{Config, Runner},
    live::{Audience, Condition, Control, now},
    store::RunChange,
};

const RETRY_STORE: Duration = Duration::from_millis(500);

/// Why a step gave no result.
#[derive(Clone, Debug)]
pub enum Stop {
    Failed(String),
    /// Waiting for a decision. The run unwinds, and is replayed once there is one.
    Paused,
    Cancelled,
}

pub enum Ending {
    Over,
    /// With the journal steps whose arrival would let it go on.
    Paused(Vec<String>),
}

pub struct Run {
    pub agents: Arc<Agents>,
    pub config: Arc<Config>,
    pub turn_id: String,
    pub request: Request,
    pub before: Context,
    /// What the conversation will remember if the run ends now.
    pub after: Mutex<Context>,
    pub journal: Mutex<Journal>,
    /// The number of model calls and tools at work.
    pub working: watch::Sender<usize>,
    pub awaited: Mutex<Vec<String>>,
    pub spent_usd: Mutex<f64>,
    /// Recorded calls that a saved test has used up.
    pub replayed: Mutex<HashSet<usize>>,
    /// Tells a remote agent to stop.
    pub on_cancel: Mutex<Option<reqwest::RequestBuilder>>,
    /// Spans from before a pause, which keep their start.
    earlier_spans: HashSet<String>,
    open_spans: Mutex<BTreeSet<String>>,
    last_start: Mutex<Time>,
    /// The run was stopped while it was paused, and is replayed only to be ended.
    is_stopping: bool,
}

pub struct Working<'a>(&'a watch::Sender<usize>);

impl Drop for Working<'_> {
    fn drop(&mut self) {
        self.0.send_modify(|count| *count -= 1);
    }
}

impl Run {
    pub async fn perform(
        agents: Arc<Agents>,
        turn_id: &str,
        journal: Option<Journal>,
        stop: &CancellationToken,
    ) -> Ending {
        let run = match Self::load(agents.clone(), turn_id, journal).await {
            Ok(run) => run,
            Err(error) => {
                agents.end(turn_id, Status::Error, Some(&error.to_string()), None).await.ok();
                return Ending::Over;
            }
        };
        let work = std::panic::AssertUnwindSafe(run.answer()).catch_unwind();
        let outcome = tokio::select! {
            outcome = work => outcome.unwrap_or_else(|_| Err(Stop::Failed("The run hit a bug in agent-steps; see its log.".into()))),
            () = stop.cancelled() => Err(Stop::Cancelled),
            () = agents.live.closing.cancelled() => {
                let ended = run.finish(Status::Incomplete, None, Some(CUT_OFF.into()), Some(Condition::NotPaused)).await;
                return if ended { Ending::Over } else { Ending::Paused(Vec::new()) };
            }
        };
        match outcome {
            Ok(answer) => run.finish(Status::Ok, Some(answer), None, None).await,
            Err(Stop::Failed(error)) => run.finish(Status::Error, None, Some(error), None).await,
            Err(Stop::Paused) => return Ending::Paused(run.awaited.into_inner()),
            Err(Stop::Cancelled) => {
                let notice = run.on_cancel.lock().take();
                futures::future::OptionFuture::from(
                    notice.map(|request| request.timeout(Duration::from_secs(2)).send()),
                )
                .await;
                run.finish(Status::Cancelled, None, None, None).await
            }
        };
        Ending::Over
    }

    async fn load(agents: Arc<Agents>, turn_id: &str, journal: Option<Journal>) -> Result<Self, Refusal> {
        let (live, is_resumed) = (&agents.live, journal.is_none());
        let mut journal = match journal {
            Some(journal) => journal,
            None => Journal::load(live, turn_id).await?,
        };
        let request: Request =
            journal.get(REQUEST).ok_or_else(|| Refusal::Invalid("The turn's journal cannot be read.".into()))?;
        let (mut earlier_spans, mut is_stopping) = (HashSet::new(), false);
        if is_resumed {
            let turn = live.stored_turn(turn_id).await?.ok_or_else(|| Refusal::no_turn(turn_id))?;
            earlier_spans.extend(turn.state.shown_spans().iter().map(|span| span.id.clone()));
            is_stopping = live.runs().await?.iter().any(|run| run.turn_id == turn_id && run.stop_asked);
        }
        let before = match journal.get(BEFORE) {
            Some(context) => context,
            None => {
                let mut context = agents.last_context(&request.conversation_id).await?.unwrap_or_default();
                if !context.isolated {
                    SharedScopes::of(&request.agent, request.user_id.as_deref())
                        .load_into(&mut context.state, live)
                        .await?;
                }
                live.control(Control { journal: vec![journal.put(live, BEFORE, &context)], ..Control::of(turn_id) })
                    .await?;
                context
            }
        };
        let mut after =
            Context { agent: request.agent.clone(), user_id: request.user_id.clone(), ..Context::clone(&before) };
        after.history.push(json!({"role": "user", "content": request.user_text()}));
        Ok(Self {
            config: agents.config(),
            agents,
            turn_id: turn_id.into(),
            request,
            before,
            after: after.into(),
            journal: journal.into(),
            working: watch::Sender::new(0),
            awaited: Mutex::default(),
            spent_usd: Mutex::default(),
            replayed: Mutex::default(),
            on_cancel: Mutex::default(),
            earlier_spans,
            open_spans: Mutex::default(),
            last_start: Mutex::default(),
            is_stopping,
        })
    }

    async fn answer(&self) -> Result<String, Stop> {
        match &self.request.runner {
            Runner::Agent(agent) => {
                let history = self.after.lock().history.clone();
                agent_loop::converse(self, &Place::top(&agent.name), agent, history).await
            }
            Runner::Team(team) => team::work(self, team).await,
            Runner::Remote(_) => remote::drive(self).await,
        }
    }

    /// Saves state and history and ends the turn, all in one commit.
    async fn finish(
        &self,
        status: Status,
        answer: Option<String>,
        error: Option<String>,
        only_if: Option<Condition>,
    ) -> bool {
        let (live, after) = (&self.agents.live, self.after.lock().clone());
        let mut updates = Vec::new();
        // A remote agent's stream has shown its own state.
        if !matches!(self.request.runner, Runner::Remote(_)) {
            for ((scope, old), (_, new)) in self.before.state.scopes().into_iter().zip(after.state.scopes()) {
                let (input, output) = (Some(old.clone().into()), Some(new.clone().into()));
                let change = self.span(&format!("state.{scope}"), ROOT, Kind::State, scope, &self.request.agent);
                updates.extend((old != new).then_some(SpanUpdate {
                    status: Some(Status::Ok),
                    input,
                    output,
                    ..change
                }));
            }
        }
        let output = answer.filter(|answer| !answer.is_empty()).map(Value::from);
        let ending = SpanUpdate { output, error: error.clone(), ..SpanUpdate::new(&self.turn_id, ROOT) };
        let scopes = SharedScopes::of(&self.request.agent, self.request.user_id.as_deref());
        let mut shared = if after.isolated { Vec::new() } else { scopes.changes(&self.before.state, &after.state) };
        for change in &mut shared {
            live.rules().redactor.field(&change.name, &mut change.value);
        }
        let entry = self.journal.lock().put(live, AFTER, &after);
        self.commit(Control {
            only_if,
            updates: updates.into_iter().chain([ending]).collect(),
            end_unfinished: Some((status, error)),
            journal: vec![entry],
            run: Some(RunChange::End { shared }),
            ..Control::of(&self.turn_id)
        })
        .await
    }

    /// A run outlasts a store that is down: it waits, rather than lose what a tool has already done.
    pub async fn commit(&self, control: Control) -> bool {
        for update in &control.updates {
            match update.status.map(Status::is_finished) {
                Some(true) => self.open_spans.lock().remove(&update.id),
                Some(false) => self.open_spans.lock().insert(update.id.clone()),
                None => false,
            };
        }
        loop {
            match self.agents.live.control(control.clone()).await {
                Ok(done) => return done,
                Err(_) if self.agents.live.closing.is_cancelled() => return false,
                Err(_) => tokio::time::sleep(RETRY_STORE).await,
            }
        }
    }

    pub async fn show(&self, updates: Vec<SpanUpdate>) {
        self.commit(Control { updates, ..Control::of(&self.turn_id) }).await;
    }

    /// Stores a step's outcome together with the spans that show it.
    pub async fn record(&self, step: &str, outcome: &(impl Serialize + Sync), updates: Vec<SpanUpdate>) {
        let journal = vec![self.journal.lock().put(&self.agents.live, step, outcome)];
        self.commit(Control { updates, journal, ..Control::of(&self.turn_id) }).await;
    }

    /// Stores the conversation as it stands, in case the run never gets to finish.
    pub async fn remember(&self) {
        let after = self.after.lock().clone();
        self.record(AFTER, &after, Vec::new()).await;
    }

    pub fn recorded<T: DeserializeOwned>(&self, step: &str) -> Option<T> {
        self.journal.lock().get(step)
    }

    /// Whether this step, or some step within it, was taken over from the turn that this one is a fork of.
    pub fn reused(&self, step: &str) -> Option<bool> {
        self.request.fork.as_ref()?.reused.iter().any(|reused| is_within(reused, step)).then_some(true)
    }

    /// Call before doing anything real, and keep the guard until it is done.
    pub fn begin_work(&self) -> Result<Working<'_>, Stop> {
        if self.is_stopping {
            return Err(Stop::Cancelled);
        }
        self.working.send_modify(|count| *count += 1);
        Ok(Working(&self.working))
    }

    /// The start of a running span. Sending it again on a replay changes nothing.
    pub fn span(&self, id: &str, parent: &str, kind: Kind, name: &str, agent: &str) -> SpanUpdate {
        let mut last_start = self.last_start.lock();
        *last_start = now().max(Time::from_micros(last_start.micros() + 1));
        SpanUpdate {
            parent_id: Some(parent.into()),
            kind: Some(kind),
            name: Some(name.into()),
            agent: Some(agent.into()),
            status: Some(Status::Running),
            started_at: (!self.earlier_spans.contains(id)).then_some(*last_start),
            ..SpanUpdate::new(&self.turn_id, id)
        }
    }

    pub fn ending(&self, id: &str, error: Option<&str>) -> SpanUpdate {
        let status = Some(if error.is_some() { Status::Error } else { Status::Ok });
        SpanUpdate { status, error: error.map(Into::into), ..SpanUpdate::new(&self.turn_id, id) }
    }

    /// Ends what a timeout left open within a step.
    pub fn endings_within(&self, step: &str, error: &str) -> Vec<SpanUpdate> {
        let open = self.open_spans.lock();
        open.iter()
            .rev()
            .filter(|id| is_within(id, step) && *id != step)
            .map(|id| self.ending(id, Some(error)))
            .collect()
    }

    pub async fn stream(&self, span_id: &str, kind: Kind, text: &str, in_member: bool, is_whole: bool) {
        let audience = Audience { conversation_id: Some(self.request.conversation_id.as_str().into()), in_member };
        self.agents.live.stream_text(&audience, &self.turn_id, span_id, kind, text, is_whole).await;
    }

    pub fn state(&self) -> State {
        self.after.lock().state.clone()
    }
}
