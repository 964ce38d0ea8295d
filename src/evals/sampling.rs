//! The configured judges, which score a sample of the turns that arrive, each within its daily budget.

use std::{sync::Arc, time::Duration};

use tokio::{sync::mpsc, time::Instant};
use trace::{Origin, Status, Turn, hash};

use super::judge::judge;
use crate::{
    agent::{Host, TurnNews},
    config::Judge,
    live::{View, now},
    refusal::Refusal,
};

/// A turn's last spans may come a moment after its root.
const SETTLING: Duration = Duration::from_secs(1);
/// When the judges fall further behind than this many turns, the sample gets smaller.
const MOST_WAITING: usize = 1_000;
/// An older turn has not arrived: it was imported, or only changed.
const NEWEST_MS: f64 = 86_400_000.0;

pub fn judge_arrivals(host: &Arc<Host>) {
    let (queue, mut waiting) = mpsc::channel(MOST_WAITING);
    let mut news = TurnNews::new(host.clone(), |config| !config.judges.is_empty());
    let closing = host.live.closing.clone();
    let config_of = host.clone();
    tokio::spawn(closing.clone().run_until_cancelled_owned(async move {
        loop {
            for turn in news.next().await {
                for judge in config_of.source.config().judges.iter().filter(|judge| is_sampled(judge, &turn)) {
                    queue.try_send((Instant::now() + SETTLING, turn.id.clone(), judge.clone())).ok();
                }
            }
        }
    }));
    let host = host.clone();
    tokio::spawn(closing.run_until_cancelled_owned(async move {
        while let Some((due, turn_id, judge)) = waiting.recv().await {
            tokio::time::sleep_until(due).await;
            if let Err(error) = score(&host, &judge, &turn_id).await {
                tracing::warn!(%error, judge = judge.name, "a turn was not judged");
            }
        }
    }));
}

/// By a hash, so that every replica picks the same turns.
fn is_sampled(judge: &Judge, turn: &Turn) -> bool {
    let has_arrived =
        turn.origin != Origin::File && turn.forked_from.is_none() && now().ms_since(turn.started_at) < NEWEST_MS;
    let is_its_own = judge.project.is_none() || judge.project == turn.project;
    let is_exchange = turn.status == Status::Ok && (turn.final_text.is_some() || turn.llm_calls > 0);
    let place = (hash::of([turn.id.as_str(), &judge.name]) % 1_000_003) as f64 / 1_000_003.0;
    has_arrived
        && is_its_own
        && is_exchange
        && place < judge.sample
        && turn.scores.iter().all(|score| score.name != judge.name)
}

async fn score(host: &Host, it: &Judge, turn_id: &str) -> Result<(), Refusal> {
    let live = &host.live;
    let today = format!("{} {:.10}", it.name, now().to_string());
    let [spent, unpriced] = ["judge spent", "judge unpriced"].map(|what| format!("{what} {today}"));
    let is_within_budget =
        live.sum(&spent).await? < it.daily_budget_usd && !live.is_claimed(&format!("{unpriced} {}", it.model)).await?;
    if !is_within_budget || !live.claim_once(&format!("judge {} {turn_id}", it.name)).await? {
        return Ok(());
    }
    let Some((turn, spans)) = live.whole(turn_id, View::Shown).await? else { return Ok(()) };
    let judged = judge(host, &it.model, &it.statement, &turn, &spans).await;
    match judged.cost_usd {
        Some(usd) => drop(live.add_to_sum(&spent, usd).await?),
        None => {
            live.claim_once(&format!("{unpriced} {}", it.model)).await?;
            tracing::warn!(
                judge = it.name,
                "a judge stops for today: its cost is unknown, so its budget cannot be kept; give its model a price under [prices]"
            );
        }
    }
    // A turn that was deleted meanwhile must not leave a reason behind that quotes it.
    if live.listed_turn(turn_id).await?.is_some() {
        live.score(turn_id, judged.as_score(&it.name)).await?;
    }
    Ok(())
}
