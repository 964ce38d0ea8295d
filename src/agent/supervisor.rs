//! Keeps each run with exactly one owner: launching, leases, stopping, and runs whose server died.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use trace::{Event, Origin, Status, Time, commands::Decide, keys::Caller};

use super::{
    host::Host,
    run::CUT_OFF,
    turn::{self, Ending, Fresh},
};
use crate::{
    journal::{Journal, JournalError, StepId},
    live::{Live, Process, now},
    pause,
    refusal::Refusal,
    store::{Lease, LeaseState},
};

const ROUND: Duration = Duration::from_secs(1);
/// A run whose owner has not renewed it for this long is cut off.
const LEASE_MS: f64 = 8_000.0;
const DRAIN: Duration = Duration::from_secs(10);

/// Which runs a process looks after.
#[derive(Clone, Copy, PartialEq)]
pub enum Charge {
    OwnRuns,
    /// Also those that have no owner, as a server does.
    AllRuns,
}

pub struct Agents {
    pub host: Arc<Host>,
    /// The runs in progress here, by turn id.
    active: Arc<Mutex<HashMap<String, CancellationToken>>>,
    pub(super) tasks: TaskTracker,
}

impl Agents {
    pub fn new(host: Host) -> Arc<Self> {
        Arc::new(Self { host: Arc::new(host), active: Arc::default(), tasks: TaskTracker::new() })
    }

    pub fn for_caller(&self, caller: Caller) -> Arc<Self> {
        Arc::new(Self {
            host: self.host.for_caller(caller).into(),
            active: self.active.clone(),
            tasks: self.tasks.clone(),
        })
    }

    pub fn live(&self) -> &Arc<Live> {
        &self.host.live
    }

    pub(super) fn active_count(&self) -> usize {
        self.active.lock().len()
    }

    fn activate(&self, turn_id: &str) -> CancellationToken {
        let stop = CancellationToken::new();
        self.active.lock().insert(turn_id.into(), stop.clone());
        stop
    }

    /// Runs a turn that this replica holds.
    pub(super) fn launch(self: &Arc<Self>, turn_id: &str, mut fresh: Option<Fresh>) {
        // A run is the same whoever starts or resumes it.
        let agents = self.for_caller(Caller::OWNER);
        let turn_id = turn_id.to_owned();
        let mut stop = self.activate(&turn_id);
        self.tasks.spawn(async move {
            loop {
                let ending = turn::perform(&agents.host, &turn_id, fresh.take(), &stop).await;
                agents.active.lock().remove(&turn_id);
                let Ending::Paused(awaited) = ending else { break };
                // A decision made while the run was unwinding found nothing to resume.
                if !agents.park(&turn_id, &awaited).await.unwrap_or(false) {
                    return;
                }
                stop = agents.activate(&turn_id);
            }
            agents.live().announce_run_news().await;
        });
    }

    /// Returns true if the run is this replica's again, because there is a reason to go on already.
    async fn park(&self, turn_id: &str, awaited: &[StepId]) -> Result<bool, Refusal> {
        let live = self.live();
        live.park(turn_id, &live.replica).await?;
        for step in awaited {
            if Journal::stored_decision(live, turn_id, step).await?.is_some() {
                return Ok(live.claim(turn_id, now()).await?);
            }
        }
        Ok(false)
    }

    /// Goes on with a run if nobody is running it and its conversation is free.
    pub(super) async fn resume(self: &Arc<Self>, turn_id: &str) -> Result<bool, Refusal> {
        let is_claimed = !self.tasks.is_closed() && self.live().claim(turn_id, now()).await?;
        if is_claimed {
            self.launch(turn_id, None);
        }
        Ok(is_claimed)
    }

    pub async fn decide(self: &Arc<Self>, turn_id: &str, span_id: &str, choice: Decide) -> Result<(), Refusal> {
        let origin = pause::decide(self.live(), &self.host.config(), turn_id, span_id, choice).await?;
        // The decision is stored, so if this fails the next round acts on it.
        if !origin.is_own() || !self.resume(turn_id).await.unwrap_or(false) {
            self.live().announce_run_news().await;
        }
        Ok(())
    }

    pub async fn cancel(self: &Arc<Self>, turn_id: &str) -> Result<(), Refusal> {
        let live = self.live();
        let turn = live.listed_turn(turn_id).await?.ok_or_else(|| Refusal::no_turn(turn_id))?;
        let asked_at = now();
        if !turn.origin.is_own() {
            pause::stop_outside_turn(live, turn_id).await?;
            return Ok(live.note_stop(turn_id, asked_at).await?);
        }
        let has_ended = || Refusal::conflict(format!("this turn has already ended as {}", turn.status.as_str()));
        self.stop(&live.ask_to_stop(turn_id).await?.ok_or_else(has_ended)?).await?;
        live.note_stop(turn_id, asked_at).await?;
        live.announce_run_news().await;
        tokio::time::timeout(DRAIN, self.wait(turn_id, Status::is_finished)).await.unwrap_or(Ok(()))
    }

    async fn stop(self: &Arc<Self>, lease: &Lease) -> Result<(), Refusal> {
        match lease.state {
            LeaseState::Queued => {
                _ = turn::end(self.live(), &lease.turn_id, Status::Cancelled, None, Vec::new()).await?
            }
            LeaseState::Parked => _ = self.resume(&lease.turn_id).await?,
            LeaseState::Active => {
                self.active.lock().get(&lease.turn_id).into_iter().for_each(CancellationToken::cancel)
            }
        }
        Ok(())
    }

    /// Returns once the turn's status is one that `is_awaited`, or the server stops.
    pub async fn wait(&self, turn_id: &str, is_awaited: impl Fn(Status) -> bool) -> Result<(), Refusal> {
        let live = self.live();
        let mut events = live.subscribe(None, None);
        let is_news =
            |event: &Event| matches!(event, Event::Turn(turn) if turn.id == turn_id && is_awaited(turn.status));
        loop {
            let turn = live.listed_turn(turn_id).await?.ok_or_else(|| Refusal::no_turn(turn_id))?;
            if is_awaited(turn.status) || live.closing.is_cancelled() {
                return Ok(());
            }
            let news = async {
                let Some(events) = &mut events else { return std::future::pending().await };
                while events.next().await.is_some_and(|items| !items.iter().any(|item| is_news(&item.event))) {}
            };
            tokio::time::timeout(ROUND, news).await.ok();
        }
    }

    async fn has_unused_decision(&self, turn_id: &str) -> Result<bool, Refusal> {
        match Journal::load(self.live(), turn_id).await {
            Ok(journal) => Ok(journal.has_unused_decision()),
            Err(JournalError::Store(error)) if error.is_damage() => Ok(false),
            Err(JournalError::Store(error)) => Err(error.into()),
            // Running it is what ends it with that error.
            Err(_) => Ok(true),
        }
    }

    /// A run that waits for a decision, or has yet to act on one, goes on; any other ends here.
    async fn cut_off(&self, lease: &Lease) -> Result<(), Refusal> {
        let live = self.live();
        let origin = match live.listed_turn(&lease.turn_id).await {
            // Trying to end it is what frees its conversation.
            Err(error) if error.is_damage() => Origin::Program,
            turn => turn?.map(|turn| turn.origin).unwrap_or_default(),
        };
        let end =
            turn::end(live, &lease.turn_id, Status::Incomplete, Some(CUT_OFF.into()), turn::unless_it_can_wait(origin));
        if origin != Origin::Program && self.has_unused_decision(&lease.turn_id).await? || !end.await? {
            live.park(&lease.turn_id, &lease.owner).await?;
        }
        Ok(())
    }

    /// For a process that starts. The one server of a SQLite store knows that the server before it is gone.
    pub async fn cut_off_abandoned(&self) -> Result<(), Refusal> {
        let live = self.live();
        for lease in live.leases().await?.iter().filter(|lease| lease.state == LeaseState::Active) {
            let is_overdue = now().ms_since(lease.beat_at) > LEASE_MS;
            let is_abandoned = match (Process::of_replica(&lease.owner), Process::of_replica(&live.replica)) {
                (Process::Command, _) => is_overdue,
                // The database may have been away, and a replica's lease is for the others to judge.
                (Process::Server, _) if live.is_shared() => false,
                (Process::Server, Process::Server) => true,
                (Process::Server, Process::Command) => is_overdue,
            };
            if is_abandoned && let Err(error) = self.cut_off(lease).await {
                tracing::warn!(%error, turn = lease.turn_id, "an abandoned run could not be ended");
            }
        }
        Ok(())
    }

    /// Renews leases and carries out stops, until the process ends.
    pub fn supervise(self: &Arc<Self>, charge: Charge) {
        let agents = self.clone();
        let rounds = async move {
            // Another replica's silence counts only while this one could have heard it.
            let mut hearing_since = now();
            let mut last_round = now();
            loop {
                let news = agents.live().run_news.notified();
                agents.host.config();
                if now().ms_since(last_round) > LEASE_MS / 2.0 {
                    hearing_since = now();
                }
                last_round = now();
                if let Err(error) = agents.round(charge, hearing_since).await {
                    tracing::warn!(%error, "could not look after the runs");
                    hearing_since = now();
                }
                tokio::time::timeout(ROUND, news).await.ok();
            }
        };
        tokio::spawn(self.live().closing.clone().run_until_cancelled_owned(rounds));
    }

    async fn round(self: &Arc<Self>, charge: Charge, hearing_since: Time) -> Result<(), Refusal> {
        let mine = Vec::from_iter(self.active.lock().keys().cloned());
        if !mine.is_empty() {
            self.live().beat(&mine, now()).await?;
        }
        // Another replica or an import may have changed them.
        pause::breakpoints::load_all(self.live()).await?;
        let mut queues_tried = HashSet::new();
        for lease in self.live().leases().await? {
            let is_overdue = now().ms_since(lease.beat_at.max(hearing_since)) > LEASE_MS;
            match lease.state {
                LeaseState::Active if is_overdue => self.cut_off(&lease).await?,
                _ if lease.stop_asked => self.stop(&lease).await?,
                _ if charge == Charge::OwnRuns => {}
                LeaseState::Queued if queues_tried.insert(lease.conversation_id.clone()) => {
                    self.resume(&lease.turn_id).await?;
                }
                LeaseState::Parked => self.resume_if_decided(&lease.turn_id).await?,
                LeaseState::Queued | LeaseState::Active => {}
            }
        }
        Ok(())
    }

    /// Its server may have died between storing a decision and acting on it.
    async fn resume_if_decided(self: &Arc<Self>, turn_id: &str) -> Result<(), Refusal> {
        let is_running = self.live().listed_turn(turn_id).await?.is_some_and(|turn| turn.status == Status::Running);
        if is_running && self.has_unused_decision(turn_id).await? {
            self.resume(turn_id).await?;
        }
        Ok(())
    }

    /// Gives the runs in progress a moment to finish, then cuts off the rest.
    pub async fn drain(&self) {
        self.tasks.close();
        tokio::time::timeout(DRAIN, self.tasks.wait()).await.ok();
        self.live().closing.cancel();
        tokio::time::timeout(DRAIN, self.tasks.wait()).await.ok();
        self.host.connections.close();
    }
}
