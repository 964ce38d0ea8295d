//! Deletes the oldest turns once they are too old or take too much room. By default it deletes nothing.

use std::{sync::Arc, time::Duration};

use trace::{Event, Time};

use super::{Audience, Live, now};
use crate::store::StoreError;

const SHORTEST_INTERVAL: Duration = Duration::from_secs(5);
/// A round may take one part in this many of the time, however large the store.
const IDLE_RATIO: u32 = 100;

#[derive(Clone, Copy, Debug, Default)]
pub struct Retention {
    pub days: Option<f64>,
    pub megabytes: Option<f64>,
}

pub(super) async fn enforce(live: Arc<Live>, retention: Retention) {
    loop {
        let mut started = std::time::Instant::now();
        match round(&live, retention).await {
            Ok(0) => {}
            Ok(turns) => {
                tracing::info!(turns, "retention deleted old turns");
                live.publish(vec![(Audience::default(), Event::Reset)]).await;
                // Time spent deleting was needed; only looking in vain is rationed.
                started = std::time::Instant::now();
            }
            Err(error) => tracing::error!(%error, "retention failed"),
        }
        tokio::time::sleep((started.elapsed() * IDLE_RATIO).clamp(SHORTEST_INTERVAL, Duration::from_secs(60))).await;
    }
}

async fn round(live: &Live, retention: Retention) -> Result<usize, StoreError> {
    let (store, mut deleted) = (&live.store, 0);
    if store.is_shared() {
        store.forget_old_messages().await?;
    }
    if let Some(days) = retention.days {
        deleted += store.delete_oldest(now().plus_ms(-days * 86_400_000.0), usize::MAX).await?;
    }
    while let Some(limit) = retention.megabytes.map(|megabytes| megabytes * 1e6) {
        let size = store.size().await? as f64;
        if size <= limit {
            break;
        }
        // Turns differ in size, so take half of the estimate and measure again.
        let excess_turns = (store.stored_turns().await? as f64 * (1.0 - limit / size) / 2.0).ceil().max(1.0);
        let more = store.delete_oldest(Time::from_micros(i64::MAX), excess_turns as usize).await?;
        if more == 0 {
            break;
        }
        deleted += more;
    }
    if deleted > 0 {
        store.reclaim().await?;
    }
    Ok(deleted)
}
