//! Carries events between replicas. A message with no events means that there is news about a run.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    sync::{Notify, oneshot},
    time::timeout,
};
use trace::Event;

use super::{Audience, Live};
use crate::store::{Bell, Inbox, Notice, StoreError, Writing};

/// A replica that dies just after a commit never rings, so the others also look by themselves.
const LOOK_AGAIN: Duration = Duration::from_millis(250);
const LONGEST_HOLD: Duration = Duration::from_secs(1);
/// A commit whose answer was lost may still have happened, so its events are kept for a while.
const MOST_HELD: usize = 8;

/// A commit's events, waiting for its own message so that they follow those of other replicas' earlier commits.
struct Held {
    events: Vec<(Audience, Event)>,
    _released: oneshot::Sender<()>,
}

#[derive(Default)]
pub(super) struct Order {
    /// By the id of their message.
    held: Mutex<BTreeMap<i64, Held>>,
    /// A command that opens the store by itself does not read messages.
    is_following: AtomicBool,
    has_mail: Notify,
    must_ring: AtomicBool,
    /// A database that has crashed meanwhile has lost the messages.
    was_away: AtomicBool,
}

/// Commits, and publishes each turn's events on every replica in the order of its commits.
pub(super) async fn commit(
    live: &Live,
    mut writing: Writing,
    events: Vec<(Audience, Event)>,
) -> Result<(), StoreError> {
    let order = &live.order;
    let message_id = writing.tell_replicas(&live.replica, &serde_json::to_vec(&events)?).await?;
    let (_released, release) = oneshot::channel();
    {
        let mut held = order.held.lock();
        held.insert(message_id, Held { events, _released });
        if held.len() > MOST_HELD {
            held.pop_first();
        }
    }
    writing.commit().await?;

    if order.is_following.load(Relaxed) && !live.closing.is_cancelled() {
        order.must_ring.store(true, Relaxed);
        order.has_mail.notify_one();
        timeout(LONGEST_HOLD, release).await.ok();
    }
    publish_held(live, message_id);
    Ok(())
}

fn publish_held(live: &Live, message_id: i64) {
    // The lock lasts until they are published, so that nothing overtakes them.
    let mut all = live.order.held.lock();
    if let Some(held) = all.remove(&message_id) {
        live.feed.publish(held.events);
    }
}

/// Best effort: text is sent whole when its span ends, and runs also poll.
pub(super) async fn tell(live: &Live, events: &[(Audience, Event)]) {
    if live.store.is_shared()
        && let Ok(message) = serde_json::to_vec(events)
        && let Err(error) = live.store.tell_replicas(&live.replica, &message).await
    {
        tracing::debug!(%error, "could not tell the other replicas");
    }
}

/// Reads the messages of all replicas.
pub(super) async fn follow(live: Arc<Live>, mut inbox: Inbox) {
    let order = &live.order;

    order.is_following.store(true, Relaxed);
    loop {
        timeout(LOOK_AGAIN, order.has_mail.notified()).await.ok();
        let rings = order.must_ring.swap(false, Relaxed);
        let Ok(notices) = live.store.read_messages(&mut inbox, &live.replica, rings).await else {
            order.was_away.store(true, Relaxed);
            continue;
        };
        let mut has_missed = order.was_away.swap(false, Relaxed);
        for notice in notices {
            match notice {
                Notice::Own(message_id) => publish_held(&live, message_id),
                Notice::Message(message) => match serde_json::from_slice::<Vec<_>>(&message) {
                    Ok(events) if events.is_empty() => live.run_news.notify_waiters(),
                    Ok(events) => live.feed.publish(events),
                    Err(_) => has_missed = true,
                },
                Notice::Missed => has_missed = true,
            }
        }
        if has_missed {
            live.feed.publish(vec![(Audience::default(), Event::Reset)]);
        }
    }
}

/// Has messages read as soon as they are sent.
pub(super) async fn listen(live: Arc<Live>, mut bell: Bell) {
    loop {
        if bell.rung().await.is_err() {
            tracing::warn!("lost touch with the other replicas; listening again");
            live.order.was_away.store(true, Relaxed);
            bell = new_bell(&live).await;
        }
        live.order.has_mail.notify_one();
    }
}

async fn new_bell(live: &Live) -> Bell {
    loop {
        match live.store.bell(&live.replica).await {
            Ok(Some(bell)) => return bell,
            _ => tokio::time::sleep(LOOK_AGAIN).await,
        }
    }
}
