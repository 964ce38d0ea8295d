//! Keeps each run with exactly one owner: launching, leases, stopping, and runs whose server died.

use std::{sync::Arc, time::Duration};

use tokio_util::sync::CancellationToken;
use trace::{Status, Time};

use super::{
    Agents, Refusal,
    journal::Journal,
    run::{Ending, Run},
};
use crate::{
    live::{Condition, Control, now},
    store::{self, RunChange},
};

const ROUND: Duration = Duration::from_secs(1);
/// A run whose owner has not renewed it for this long is cut off.
const LEASE_MS: f64 = 8_000.0;
const DRAIN: Duration = Duration::from_secs(10);
pub(super) const CUT_OFF: &str = "The server stopped while this was running.";

impl Agents {
    /// Runs a turn that this replica owns. A new turn brings its journal; a resumed one reads it.
    pub(super) fn launch(self: &Arc<Self>, turn_id: &str, mut journal: Option<Journal>) {
        let (agents, turn_id, mut stop) = (self.clone(), turn_id.to_owned(), CancellationToken::new());
        self.active.lock().insert(turn_id.clone(), stop.clone());
        self.tasks.spawn(async move {
            loop {
                let ending = Run::perform(agents.clone(), &turn_id, journal.take(), &stop).await;
                agents.active.lock().remove(&turn_id);
                let Ending::Paused(steps) = ending else { break };
                // A decision made while the run was unwinding found nothing to resume.
                if !agents.park(&turn_id, &steps).await.unwrap_or(false) {
                    return;
                }
                stop = CancellationToken::new();
                agents.active.lock().insert(turn_id.clone(), stop.clone());
            }
            agents.live.announce_run_news().await;
        });
    }

    /// Returns true if the run is this replica's again, because there is a reason to go on already.
    async fn park(&self, turn_id: &str, waiting_steps: &[String]) -> Result<bool, Refusal> {
        let store = &self.live;
        store.park(turn_id, &self.live.replica).await?;
        for step in waiting_steps {
            if !store.journal(turn_id, Some(step)).await?.is_empty() {
                return Ok(store.claim(turn_id, &self.live.replica, now()).await?);
            }
        }
        Ok(false)
    }

    /// Goes on with a run if nobody is running it and its conversation is free.
    pub(super) async fn resume(self: &Arc<Self>, turn_id: &str) -> Result<bool, Refusal> {
        let claimed = !self.tasks.is_closed() && self.live.claim(turn_id, &self.live.replica, now()).await?;
        if claimed {
            self.launch(turn_id, None);
        }
        Ok(claimed)
    }

    pub async fn cancel(self: &Arc<Self>, turn_id: &str) -> Result<(), Refusal> {
        let turn = self.live.listed_turn(turn_id).await?.ok_or_else(|| Refusal::no_turn(turn_id))?;
        let Some(run) = self.live.ask_to_stop(turn_id).await? else {
            return Err(Refusal::Conflict(match turn.origin.is_own() {
                true => format!("this turn has already ended as {}", turn.status.as_str()),
                false => "this turn is run by another program, and only that program can stop it".into(),
            }));
        };
        self.stop(&run).await?;
        self.live.announce_run_news().await;
        tokio::time::timeout(DRAIN, self.wait(turn_id, Status::is_finished)).await.unwrap_or(Ok(()))
    }

    async fn stop(self: &Arc<Self>, run: &store::Run) -> Result<(), Refusal> {
        if run.is_queued {
            self.end(&run.turn_id, Status::Cancelled, None, None).await?;
        } else if !run.is_active {
            self.resume(&run.turn_id).await?;
        } else if let Some(stop) = self.active.lock().get(&run.turn_id) {
            stop.cancel();
        }
        Ok(())
    }

    pub(super) async fn end(
        &self,
        turn_id: &str,
        status: Status,
        error: Option<&str>,
        only_if: Option<Condition>,
    ) -> Result<bool, Refusal> {
        let (end_unfinished, run) =
            (Some((status, error.map(Into::into))), Some(RunChange::End { shared: Vec::new() }));
        Ok(self.live.control(Control { only_if, end_unfinished, run, ..Control::of(turn_id) }).await?)
    }

    /// A run that waits for a decision, or has yet to act on one, goes on; any other ends here.
    async fn cut_off(&self, run: &store::Run) -> Result<(), Refusal> {
        let is_decided = Journal::load(&self.live, &run.turn_id).await?.has_unused_decision();
        if is_decided || !self.end(&run.turn_id, Status::Incomplete, Some(CUT_OFF), Some(Condition::NotPaused)).await? {
            self.live.park(&run.turn_id, &run.owner).await?;
        }
        Ok(())
    }

    /// For the one server of a SQLite store, which knows at its start that no run is alive.
    pub async fn cut_off_all(&self) -> Result<(), Refusal> {
        for run in self.live.runs().await?.iter().filter(|run| run.is_active) {
            self.cut_off(run).await?;
        }
        Ok(())
    }

    /// Renews leases and carries out stops. A server also `adopts` the runs that have no owner.
    pub fn supervise(self: &Arc<Self>, adopts: bool) {
        let agents = self.clone();
        let rounds = async move {
            let (mut hearing_since, mut last_round) = (now(), now());
            loop {
                let news = agents.live.run_news.notified();
                agents.config();
                if now().ms_since(last_round) > LEASE_MS / 2.0 {
                    hearing_since = now();
                }
                last_round = now();
                if let Err(error) = agents.round(adopts, hearing_since).await {
                    tracing::warn!(%error, "could not look after the runs");
                    hearing_since = now();
                }
                tokio::time::timeout(ROUND, news).await.ok();
            }
        };
        tokio::spawn(self.live.closing.clone().run_until_cancelled_owned(rounds));
    }

    async fn round(self: &Arc<Self>, adopts: bool, hearing_since: Time) -> Result<(), Refusal> {
        let (store, mine) = (&self.live, Vec::from_iter(self.active.lock().keys().cloned()));
        if !mine.is_empty() {
            store.beat(&self.live.replica, &mine, now()).await?;
        }
        let mut queues_tried = std::collections::HashSet::new();
        for run in store.runs().await? {
            let is_overdue = now().ms_since(run.beat_at.max(hearing_since)) > LEASE_MS;
            if run.is_active && is_overdue && adopts {
                self.cut_off(&run).await?;
            } else if run.stop_asked {
                self.stop(&run).await?;
            } else if run.is_queued && queues_tried.insert(run.conversation_id.clone()) && adopts {
                self.resume(&run.turn_id).await?;
            } else if !run.is_active && !run.is_queued && adopts {
                // Its server died between storing a decision and acting on it.
                if store.listed_turn(&run.turn_id).await?.is_some_and(|turn| turn.status == Status::Running) {
                    self.resume(&run.turn_id).await?;
                }
            }
        }
        Ok(())
    }

    /// Gives the runs in progress a moment to finish, then cuts off the rest.
    pub async fn drain(&self) {
        self.tasks.close();
        tokio::time::timeout(DRAIN, self.tasks.wait()).await.ok();
        self.live.closing.cancel();
        tokio::time::timeout(DRAIN, self.tasks.wait()).await.ok();
        self.mcp.close();
    }
}
