//! Deletes the oldest turns once they are too old or take too much room. By default it deletes nothing.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

use trace::Time;

use super::{Live, now};
use crate::store::{Deleted, Gauge, StoreError};

/// Senders can fill a small disk within one usual interval.
const NEARLY_FULL_INTERVAL: Duration = Duration::from_millis(250);
/// If what is spared takes this share of the limit, meeting it would leave next to nothing else.
const MOST_SPARED: f64 = 0.9;
const SHORTEST_INTERVAL: Duration = Duration::from_secs(5);
const LONGEST_INTERVAL: Duration = Duration::from_secs(60);
/// A round may take one part in this many of the time, however large the store.
const IDLE_RATIO: u32 = 100;
/// The same for a round that deleted something, after which there may soon be more.
const PURGE_IDLE_RATIO: u32 = 10;

#[derive(Clone, Copy, Debug, Default)]
pub struct Retention {
    pub days: Option<f64>,
    pub megabytes: Option<f64>,
}

pub(super) async fn enforce(live: Arc<Live>, retention: Retention) {
    let mut gauge = Gauge::default();
    let mut complained_at = None;
    loop {
        let mut started = Instant::now();
        let mut idle_ratio = IDLE_RATIO;
        let mut deleted = Deleted::default();
        match delete_excess(&live, retention, &mut gauge, &mut deleted).await {
            Ok(Some(spared)) if complained_at.is_none_or(|at: Instant| at.elapsed() > LONGEST_INTERVAL) => {
                complained_at = Some(Instant::now());
                tracing::error!(
                    spared_megabytes = (spared / 1e5).round() / 10.0,
                    "the size limit cannot be met: running, paused and test turns, which retention spares, fill it; end or delete them, or raise --keep-megabytes"
                );
            }
            Ok(_) => {}
            Err(error) => tracing::error!(%error, "retention failed"),
        }
        if deleted.turns > 0 {
            // Deleting is work that had to be done, so only the time of the purge makes the next wait longer.
            started = Instant::now();
            idle_ratio = PURGE_IDLE_RATIO;
            if let Err(error) = live.purge().await {
                tracing::error!(%error, "retention could not clear out what it deleted");
            }
            tracing::info!(turns = deleted.turns, "retention deleted old turns");
            live.announce_deletion(deleted).await;
        }
        if let Err(error) = tidy(&live).await {
            tracing::warn!(%error, "the store could not be tidied");
        }
        let rest = (started.elapsed() * idle_ratio).clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL);
        let is_urgent = retention.megabytes.is_some() && live.store.is_nearly_full();
        tokio::time::sleep(if is_urgent { NEARLY_FULL_INTERVAL } else { rest }).await;
    }
}

async fn tidy(live: &Live) -> Result<(), StoreError> {
    let store = &live.store;
    // Another program may be filling the disk. The writer reports it if that has happened.
    store.hold_room().ok();
    if live.is_purge_due.load(Relaxed) {
        live.purge().await?;
    }
    if live.is_log_due.swap(false, Relaxed) && !store.empty_log().await.unwrap_or(false) {
        live.is_log_due.store(true, Relaxed);
    }
    if store.is_shared() {
        store.forget_old_messages().await?;
        store.gather_totals().await?;
    }
    store.forget_leftovers(now()).await
}

/// Returns the size of what is spared, if that keeps the limit from being met. Other turns then get as much again.
async fn delete_excess(
    live: &Live,
    retention: Retention,
    gauge: &mut Gauge,
    deleted: &mut Deleted,
) -> Result<Option<f64>, StoreError> {
    let store = &live.store;
    if let Some(days) = retention.days {
        store.delete_oldest(now().plus_ms(-days * 86_400_000.0), usize::MAX, deleted).await?;
    }
    let Some(limit) = retention.megabytes.map(|megabytes| megabytes * 1e6) else { return Ok(None) };
    let mut size = store.size(gauge, limit).await?;
    if size <= limit {
        return Ok(None);
    }
    let spared = match store.spared_size(size, limit).await {
        Err(error) if error.is_damage() => None,
        spared => Some(spared?).filter(|&spared| spared > limit * MOST_SPARED),
    };
    let target = limit + spared.unwrap_or(0.0);
    while size > target {
        // Turns differ in size, so take half of the estimate and measure again.
        let excess_turns = (store.stored_turns().await? as f64 * (1.0 - target / size) / 2.0).ceil().max(1.0);
        let before = deleted.turns;
        store.delete_oldest(Time::from_micros(i64::MAX), excess_turns as usize, deleted).await?;
        if deleted.turns == before {
            return Ok(Some(size));
        }
        size = store.size(gauge, target).await?;
    }
    Ok(spared)
}
