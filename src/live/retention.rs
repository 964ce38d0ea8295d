//! Deletes the oldest turns once they are too old or take too much room. By default it deletes nothing.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use trace::{Event, Time};

use super::{Audience, Live, now};
use crate::store::{Gauge, StoreError};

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
    loop {
        let mut started = Instant::now();
        let mut idle_ratio = IDLE_RATIO;
        match delete_excess(&live, retention, &mut gauge).await {
            Ok(0) => {}
            Ok(turns) => {
                // Deleting is work that had to be done, so only the time of the purge makes the next wait longer.
                started = Instant::now();
                idle_ratio = PURGE_IDLE_RATIO;
                if let Err(error) = live.store.purge().await {
                    tracing::error!(%error, "retention could not clear out what it deleted");
                }
                live.publish(vec![(Audience::default(), Event::Reset)]).await;
                tracing::info!(turns, "retention deleted old turns");
            }
            Err(error) => tracing::error!(%error, "retention failed"),
        }
        tokio::time::sleep((started.elapsed() * idle_ratio).clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL)).await;
    }
}

async fn delete_excess(live: &Live, retention: Retention, gauge: &mut Gauge) -> Result<usize, StoreError> {
    let store = &live.store;
    let mut deleted = 0;
    if store.is_shared() {
        store.forget_old_messages().await?;
    }
    store.forget_leftovers(now()).await?;
    if let Some(days) = retention.days {
        deleted += store.delete_oldest(now().plus_ms(-days * 86_400_000.0), usize::MAX).await?;
    }
    let Some(limit) = retention.megabytes.map(|megabytes| megabytes * 1e6) else { return Ok(deleted) };
    loop {
        let size = store.size(gauge, limit).await?;
        if size <= limit {
            return Ok(deleted);
        }
        // Turns differ in size, so take half of the estimate and measure again.
        let excess_turns = (store.stored_turns().await? as f64 * (1.0 - limit / size) / 2.0).ceil().max(1.0);
        match store.delete_oldest(Time::from_micros(i64::MAX), excess_turns as usize).await? {
            0 => return Ok(deleted),
            more => deleted += more,
        }
    }
}
