//! The one way into the store: check, redact, price, commit, and only then answer and publish.
//!
//! Invariants: what was acknowledged is committed. Every queue is bounded. A slow reader never slows the writer.
//! A [`Live`] has one caller, and neither reads nor changes a turn outside that caller's project.

mod absorb;
mod admit;
mod batch;
mod chores;
mod deletion;
mod evals;
mod feed;
mod finding;
mod identities;
mod indexer;
mod jobs;
mod joins;
mod keys;
mod metrics;
mod preparing;
mod prompts;
mod queries;
mod receive;
mod reconciling;
mod replicas;
mod rereader;
mod retention;
mod runs;
mod scopes;
mod scores;
mod touched;
mod watchdog;
mod writer;

use std::{
    ops::Deref,
    sync::{Arc, atomic::AtomicBool},
    time::Duration,
};

pub use admit::{flatten_deep, is_valid_id};
pub use deletion::{DeleteError, Doomed, Reach};
pub use feed::{Audience, Item, Subscription};
pub use finding::{JobName, Summing};
use formats::rules::{Identity, Prices, Pseudonyms, Redactor};
pub use jobs::{Condition, Control, Receipt};
pub use keys::{Credential, KeyError};
pub use metrics::Metrics;
use parking_lot::RwLock;
pub use preparing::Preparer;
pub use queries::View;
pub use retention::Retention;
pub use scopes::Scope;
pub use scores::ScoreError;
use tokio::sync::{Notify, mpsc, watch};
use tokio_util::sync::CancellationToken;
use trace::{Delta, Event, Origin, ProjectBreakpoints, SpanUpdate, Time, keys::Caller};

use self::{
    feed::Feed,
    jobs::{Job, Queued},
};
use crate::store::{Deleted, Selection, Store, StoreError};

/// Requests waiting for the writer.
const QUEUE_LENGTH: usize = 1_024;

pub fn now() -> Time {
    jiff::Timestamp::now().into()
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum LiveError {
    #[error("the server is taking in more than it can store; try again in a second")]
    Overloaded,
    #[error("{}", store_failure(.0))]
    Store(Arc<StoreError>),
}

fn store_failure(error: &StoreError) -> String {
    match error {
        StoreError::Damaged(_) | StoreError::NoRoom(_) => error.to_string(),
        _ => format!("the store is not available ({error}); try again"),
    }
}

impl LiveError {
    /// Whether trying again cannot help.
    pub fn is_damage(&self) -> bool {
        matches!(self, Self::Store(error) if error.is_damage())
    }
}

impl From<StoreError> for LiveError {
    fn from(error: StoreError) -> Self {
        Self::Store(Arc::new(error))
    }
}

/// Whether more of a text may come.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Progress {
    Growing,
    Whole,
}

/// What the configuration changes about the way in.
#[derive(Default)]
pub struct Rules {
    pub prices: Prices,
    pub redactor: Redactor,
}

/// What a process is, which decides who may end the runs that it leaves behind.
#[derive(Clone, Copy, PartialEq)]
pub enum Process {
    Server,
    /// It may share a SQLite store with a server.
    Command,
}

impl Process {
    const COMMAND_PREFIX: &str = "command.";

    pub fn of_replica(name: &str) -> Self {
        if name.starts_with(Self::COMMAND_PREFIX) { Self::Command } else { Self::Server }
    }
}

/// The store and its live updates, as one caller reaches them.
pub struct Live {
    core: Arc<Core>,
    store: Store,
    pub caller: Arc<Caller>,
}

impl Deref for Live {
    type Target = Core;

    fn deref(&self) -> &Core {
        &self.core
    }
}

/// What all callers share.
pub struct Core {
    pub metrics: Metrics,
    /// Names this process among the replicas.
    pub replica: String,
    /// Cancelled when the server stops: streams end, and background jobs return.
    pub closing: CancellationToken,
    /// Notified when something about a run has changed, here or on another replica.
    pub run_news: Notify,
    /// As last read from the store, for those who cannot wait for it.
    pub breakpoints: watch::Sender<ProjectBreakpoints>,
    /// Held from reading them to publishing them, so that an older reading never replaces a newer.
    pub reading_breakpoints: tokio::sync::Mutex<()>,
    feed: Feed,
    queue: mpsc::Sender<Queued>,
    rules: RwLock<Arc<Rules>>,
    pseudonyms: RwLock<Arc<Pseudonyms>>,
    indexer: indexer::Indexer,
    order: replicas::Order,
    scans: finding::Scans,
    has_keys: AtomicBool,
    /// A reader kept a deletion from emptying SQLite's log.
    is_log_due: AtomicBool,
    /// Clearing out after a deletion failed, as on a full disk.
    is_purge_due: AtomicBool,
}

impl Live {
    pub async fn start(store: Store, process: Process) -> Result<Arc<Self>, StoreError> {
        let pseudonyms = RwLock::new(Arc::new(store.pseudonyms().await?));
        let (queue, jobs) = mpsc::channel(QUEUE_LENGTH);
        let prefix = if process == Process::Command { Process::COMMAND_PREFIX } else { "" };
        let replica = format!("{prefix}{:.12}", uuid::Uuid::new_v4().simple().to_string());
        let core = Arc::new(Core {
            has_keys: store.has_keys().await?.into(),
            is_log_due: AtomicBool::new(false),
            is_purge_due: AtomicBool::new(false),
            metrics: Metrics::default(),
            feed: Feed::new(replica.clone()),
            replica,
            closing: CancellationToken::new(),
            run_news: Notify::new(),
            breakpoints: watch::Sender::default(),
            reading_breakpoints: tokio::sync::Mutex::default(),
            queue,
            rules: RwLock::default(),
            pseudonyms,
            indexer: indexer::Indexer::default(),
            order: replicas::Order::default(),
            scans: finding::Scans::default(),
        });
        let live = Arc::new(Self { core, store, caller: Caller::OWNER.into() });
        tokio::spawn(writer::run(live.clone(), jobs));
        Ok(live)
    }

    pub fn for_caller(&self, caller: Caller) -> Arc<Self> {
        Arc::new(Self {
            core: self.core.clone(),
            store: self.store.in_project(caller.project.as_deref()),
            caller: caller.into(),
        })
    }

    /// For the server's own work, whoever set it off.
    pub fn as_owner(&self) -> Arc<Self> {
        self.for_caller(Caller::OWNER)
    }

    /// False while the store does not answer, or a write is stuck.
    pub async fn is_healthy(&self) -> bool {
        const PATIENCE: Duration = Duration::from_secs(4);
        self.store.longest_wait() < PATIENCE
            && matches!(tokio::time::timeout(PATIENCE, self.store.counts()).await, Ok(Ok(_)))
    }

    /// Whether other replicas may be using the store.
    pub fn is_shared(&self) -> bool {
        self.store.is_shared()
    }

    /// Stale detection, indexing, retention, and listening to other replicas.
    pub async fn start_background_jobs(self: &Arc<Self>, retention: Retention) -> Result<(), StoreError> {
        if let Some(bell) = self.store.bell(&self.replica).await? {
            self.spawn(replicas::listen(self.clone(), bell));
            self.spawn(replicas::follow(self.clone(), self.store.inbox().await?));
        }
        self.spawn(watchdog::watch(self.clone()));
        self.spawn(indexer::keep_up(self.clone()));
        self.spawn(indexer::keep_rollups(self.clone()));
        self.spawn(rereader::reread_old_turns(self.clone()));
        self.spawn(retention::enforce(self.clone(), retention));
        Ok(())
    }

    fn spawn(&self, job: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.closing.clone().run_until_cancelled_owned(job));
    }

    pub fn rules(&self) -> Arc<Rules> {
        self.rules.read().clone()
    }

    pub fn set_rules(&self, rules: Rules) {
        *self.rules.write() = Arc::new(rules);
    }

    /// Takes spans and heartbeats from outside. A bad span is refused alone, and named in the receipt.
    async fn ingest(
        &self,
        origin: Origin,
        updates: Vec<SpanUpdate>,
        heartbeats: Vec<String>,
    ) -> Result<Receipt, LiveError> {
        let slot = self.queue.try_reserve().map_err(|_| LiveError::Overloaded)?;
        let mut receipt = Receipt::default();
        let updates = self.admit(updates, &mut receipt);
        let (queued, outcome) = Queued::new(Job::Ingest { origin, updates, heartbeats }, &self.caller, receipt);
        slot.send(queued);
        let receipt = outcome.await.map_err(|_| LiveError::Overloaded)??;
        self.metrics.count_spans(receipt.accepted, receipt.rejected);
        Ok(receipt)
    }

    fn admit(&self, updates: Vec<SpanUpdate>, receipt: &mut Receipt) -> Vec<SpanUpdate> {
        let pseudonyms = self.pseudonyms.read().clone();
        admit::Gate { redactor: &self.rules().redactor, pseudonyms: &pseudonyms }.admit_all(updates, receipt)
    }

    /// Notes that the turn's sender is waiting for a decision, which counts as hearing from it.
    pub async fn note_poll(&self, turn_id: &str) -> Result<(), LiveError> {
        self.commit(Job::Poll(turn_id.into()), Receipt::default()).await.map(drop)
    }

    /// Names the caller's key in the turn's audit log.
    pub async fn note_stop(&self, turn_id: &str, at: Time) -> Result<(), LiveError> {
        if self.caller.key_name.is_some() {
            self.commit(Job::NoteStop(turn_id.into(), at), Receipt::default()).await?;
        }
        Ok(())
    }

    /// Waits for room in the queue, and then for the commit.
    async fn commit(&self, job: Job, receipt: Receipt) -> Result<Receipt, LiveError> {
        let (queued, outcome) = Queued::new(job, &self.caller, receipt);
        self.queue.send(queued).await.map_err(|_| LiveError::Overloaded)?;
        outcome.await.map_err(|_| LiveError::Overloaded)?
    }

    /// A change by the server itself. Returns false, with nothing changed, if its condition does not hold.
    pub async fn control(&self, control: Control) -> Result<bool, LiveError> {
        Ok(!self.submit(control).await?.refused)
    }

    pub async fn submit(&self, mut control: Control) -> Result<Receipt, LiveError> {
        if let Some((_, error)) = &mut control.end_unfinished {
            self.rules().redactor.optional_text(error);
            control.updates.splice(0..0, self.feed.drafts_as_outputs(&control.turn_id));
        }
        let mut receipt = Receipt::default();
        control.updates = self.admit(control.updates, &mut receipt);
        self.commit(Job::Control(Box::new(control)), receipt).await
    }

    /// Publishes what is new in the text that a running span has produced. `so_far` holds all of it.
    pub async fn stream_text(&self, audience: &Audience, mut so_far: Delta, progress: Progress) {
        let redactor = &self.rules().redactor;
        match progress {
            Progress::Whole => redactor.string(&mut so_far.text),
            Progress::Growing => so_far.text = redactor.unfinished_text(&so_far.text),
        }
        if let Some(delta) = self.feed.news_in(so_far) {
            self.publish(vec![(audience.clone(), Event::Delta(Arc::new(delta)))]).await;
        }
    }

    /// The same for a proxy's texts. Of the server's own turns, only `own_turn` may have one.
    pub async fn stream_drafts(&self, drafts: &[Delta], own_turn: Option<&str>) {
        if drafts.is_empty() {
            return;
        }
        let turn_ids: Vec<String> = drafts.iter().map(|draft| draft.turn_id.clone()).collect();
        for turn in self.store.turn_refs(Selection::Ids(&turn_ids)).await.unwrap_or_default() {
            if turn.is_own && own_turn != Some(&turn.id) {
                continue;
            }
            let audience = Audience::of(turn.place, false);
            for draft in drafts.iter().filter(|draft| draft.turn_id == turn.id) {
                self.stream_text(&audience, Delta { offset: 0, ..draft.clone() }, Progress::Growing).await;
            }
        }
    }

    /// For events that no commit carries.
    async fn publish(&self, events: Vec<(Audience, Event)>) {
        replicas::tell(self, &events).await;
        self.feed.publish(events);
    }

    /// Tells the readers of these places to load again.
    async fn announce_deletion(&self, deleted: Deleted) {
        if deleted.turns > 0 {
            self.publish(vec![(Audience::of_deleted(deleted.places), Event::Reset)]).await;
        }
    }

    pub async fn announce_run_news(&self) {
        self.run_news.notify_waiters();
        replicas::tell(self, &[]).await;
    }

    /// `None` when there are too many subscribers already.
    pub fn subscribe(
        self: &Arc<Self>,
        conversation_id: Option<String>,
        last_event_id: Option<&str>,
    ) -> Option<Subscription> {
        let ids = conversation_id.map(|id| self.stored_ids(Identity::Conversation, &id));
        Subscription::open(self.clone(), ids, last_event_id)
    }

    pub fn limit_subscribers(&self, most: usize) {
        self.feed.limit_subscribers(most);
    }

    pub async fn close_store(&self) {
        self.store.close().await;
    }

    pub fn render_metrics(&self) -> String {
        self.metrics.render(QUEUE_LENGTH - self.queue.capacity(), self.feed.subscribers())
    }
}
