//! The memory that requests may hold together. Each takes its share before it reads or parses something large.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use formats::weight::HEAVIEST;

const ROOM: usize = 736 << 20;
/// Of that room, large requests leave this much to small ones.
const KEPT_FOR_SMALL: usize = 64 << 20;
const LARGEST_SMALL: usize = 16 << 20;
/// Reading what is stored waits for room, since a person does not try again as a sender does.
const PATIENCE: Duration = Duration::from_secs(10);

static USED: AtomicUsize = AtomicUsize::new(0);

tokio::task_local! {
    static SHARE: Share;
}

#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("other requests hold the memory that this one needs; try again in a second")]
pub struct NoRoom;

#[derive(Default)]
struct Held(AtomicUsize);

impl Drop for Held {
    fn drop(&mut self) {
        USED.fetch_sub(*self.0.get_mut(), Relaxed);
    }
}

/// What one request holds. It is given back when the last clone is dropped.
#[derive(Clone, Default)]
pub struct Share(Arc<Held>);

impl Share {
    /// That of the work being [`metered`], or else a new one.
    pub fn current() -> Self {
        SHARE.try_with(Clone::clone).unwrap_or_default()
    }

    pub fn add(&self, bytes: usize) -> Result<(), NoRoom> {
        let is_small = self.0.0.load(Relaxed) + bytes <= LARGEST_SMALL;
        let room = if is_small { ROOM } else { ROOM - KEPT_FOR_SMALL };
        USED.fetch_update(Relaxed, Relaxed, |used| Some(used + bytes).filter(|&sum| sum <= room))
            .map_err(|_| NoRoom)?;
        self.0.0.fetch_add(bytes, Relaxed);
        Ok(())
    }
}

/// Gives the work a share of its own.
pub async fn metered<T>(work: impl Future<Output = T>) -> T {
    SHARE.scope(Share::default(), work).await
}

/// Work that is not metered never waits. What is stored must be readable, so one share never asks for all the room.
pub async fn wait_for_room(bytes: usize) -> Result<(), NoRoom> {
    let Ok(share) = SHARE.try_with(Clone::clone) else { return Ok(()) };
    let wanted = bytes.min(HEAVIEST.saturating_sub(share.0.0.load(Relaxed)));
    let started = Instant::now();
    while wanted > 0
        && let Err(no_room) = share.add(wanted)
    {
        if started.elapsed() > PATIENCE {
            return Err(no_room);
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    Ok(())
}
