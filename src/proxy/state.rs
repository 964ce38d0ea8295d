//! What all the requests of one proxy share, and the task that reports them.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use formats::{
    rules::Price,
    traffic::{Claim, Reach, StoredResponses, Tracker},
};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{
    host::{Host, News, Undelivered},
    outbox::Outbox,
    secrets::Secrets,
};
use crate::{
    live::{Rules, now},
    models::Script,
    playback::Playback,
};

const BEAT: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_millis(250);
const SHORTEST_GAP: Duration = Duration::from_millis(10);
/// A server cannot see that a program has ended.
const TOOL_PATIENCE_MS: f64 = 600_000.0;

/// The model that answers with no key.
#[derive(Clone, Copy)]
pub struct Demo {
    pub script: Script,
    pub rate: Price,
}

pub struct Settings {
    pub reach: Reach,
    pub project: Option<String>,
    pub step_mode: bool,
    pub demo: Demo,
    pub playback: Option<Arc<Playback>>,
    /// Set for a turn that the server runs, which keeps a journal.
    pub rules: Option<Arc<Rules>>,
}

impl Settings {
    pub fn new(reach: Reach, demo: Demo) -> Self {
        Self { reach, project: None, step_mode: false, demo, playback: None, rules: None }
    }
}

pub(super) struct Traffic {
    pub tracker: Tracker,
    pub stored: StoredResponses,
    /// The wrapped functions that are running, by the id of their card.
    pub claims: HashMap<String, Claim>,
    /// Those of the latest request.
    pub secrets: Secrets,
}

pub struct Proxy {
    pub(super) host: Arc<dyn Host>,
    pub(super) settings: Settings,
    /// Tells this proxy's own requests from those of others.
    pub(super) id: String,
    pub(super) outbox: Outbox,
    pub(super) exchanges: TaskTracker,
    pub(super) requests_seen: AtomicUsize,
    pub(super) replies_held: AtomicUsize,
    traffic: Mutex<Traffic>,
    last_problem: Mutex<Option<String>>,
}

impl Proxy {
    /// It reports until `stop` is cancelled.
    pub fn start(host: Arc<dyn Host>, settings: Settings, stop: CancellationToken) -> Arc<Self> {
        let random = || uuid::Uuid::new_v4().simple().to_string();
        let traffic = Traffic {
            tracker: Tracker::new(settings.reach.clone(), random()),
            stored: StoredResponses::default(),
            claims: HashMap::new(),
            secrets: Secrets::default(),
        };
        let proxy = Arc::new(Self {
            host,
            settings,
            id: random(),
            outbox: Outbox::default(),
            exchanges: TaskTracker::new(),
            requests_seen: AtomicUsize::new(0),
            replies_held: AtomicUsize::new(0),
            traffic: Mutex::new(traffic),
            last_problem: Mutex::default(),
        });
        tokio::spawn(stop.run_until_cancelled_owned(proxy.clone().report()));
        proxy
    }

    /// What the change does to spans is reported in the order in which the changes happened.
    pub(super) fn change<T>(&self, secrets: &Secrets, change: impl FnOnce(&mut Traffic) -> T) -> T {
        let mut traffic = self.traffic.lock();
        let outcome = change(&mut traffic);
        let mut updates = traffic.tracker.take_updates();
        if !updates.is_empty() {
            updates.iter_mut().for_each(|update| secrets.mask_update(update));
            self.outbox.add(updates, Vec::new());
        }
        outcome
    }

    pub(super) fn latest_secrets(&self) -> Secrets {
        self.traffic.lock().secrets.clone()
    }

    async fn report(self: Arc<Self>) {
        let mut last_beat = Instant::now();
        loop {
            timeout(BEAT, self.outbox.has_news.notified()).await.ok();
            let mut heartbeats = Vec::new();
            if last_beat.elapsed() >= BEAT {
                last_beat = Instant::now();
                heartbeats = self.open_turns();
            }
            let news = News { heartbeats, ..self.outbox.take() };
            let started = Instant::now();
            self.deliver(&news).await;
            // Larger batches cost less, and leave the processor to the streams.
            sleep(started.elapsed().clamp(SHORTEST_GAP, RETRY)).await;
        }
    }

    fn open_turns(&self) -> Vec<String> {
        self.change(&self.latest_secrets(), |traffic| {
            if matches!(self.settings.reach, Reach::Server) {
                let cutoff = now().plus_ms(-TOOL_PATIENCE_MS);
                traffic.tracker.give_up_before(cutoff, "No result came for this call in ten minutes.", now());
            }
            let mut turns = traffic.tracker.open_turns();
            turns.extend(traffic.claims.values().map(|claim| claim.place.turn_id.clone()));
            turns.into_iter().collect()
        })
    }

    async fn deliver(&self, news: &News) {
        let is_empty = news.updates.is_empty() && news.entries.is_empty() && news.drafts.is_empty();
        if is_empty && news.heartbeats.is_empty() {
            return;
        }
        loop {
            let problem = self.host.deliver(news).await.err();
            if let Some(problem) = &problem {
                *self.last_problem.lock() = Some(problem.to_string());
            }
            match problem {
                Some(Undelivered::ForNow(_)) => sleep(RETRY).await,
                problem => return self.outbox.settle(news, problem.is_some()),
            }
        }
    }

    pub fn has_seen_requests(&self) -> bool {
        self.requests_seen.load(Ordering::Relaxed) > 0
    }

    pub fn is_holding(&self) -> bool {
        self.replies_held.load(Ordering::Relaxed) > 0
    }

    /// Ends what the program left open. `cause` is a sentence.
    pub async fn end_program(&self, cause: &str) {
        // Its connections have closed with it, unless something that it started still has them.
        self.exchanges.close();
        timeout(BEAT, self.exchanges.wait()).await.ok();
        self.change(&self.latest_secrets(), |traffic| {
            for (_, claim) in traffic.claims.drain().filter(|(_, claim)| claim.is_programs_own) {
                traffic.tracker.end_cards(&claim.place, &[claim.card], cause, now());
            }
            traffic.tracker.give_up_before(now(), cause, now());
        });
    }

    /// Waits until the host has everything. Returns false once it has taken nothing for as long as `patience`.
    pub async fn flush(&self, patience: Duration) -> bool {
        let mut undelivered = self.outbox.undelivered.subscribe();
        while *undelivered.borrow_and_update() > 0 {
            if timeout(patience, undelivered.changed()).await.is_err() {
                return false;
            }
        }
        true
    }

    /// Whether a delivery has failed, rather than only taken long.
    pub fn has_failed_to_deliver(&self) -> bool {
        self.last_problem.lock().is_some()
    }

    /// How many updates the host does not have, and the last reason that it gave.
    pub fn loss(&self) -> Option<(usize, String)> {
        let count = Some(self.outbox.missing()).filter(|&count| count > 0)?;
        Some((count, self.last_problem.lock().clone().unwrap_or_else(|| "it did not answer".into())))
    }
}
