//! Carries events between replicas. A message with no events means that there is news about a run.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::sync::oneshot;
use trace::Event;

use super::{Audience, Live};
use crate::store::{Notice, Notices, StoreError, Writing};

const RETRY: Duration = Duration::from_millis(500);
const LONGEST_HOLD: Duration = Duration::from_secs(1);

/// A commit's events, waiting for its own notice so that they follow those of other replicas' earlier commits.
struct Held {
    message_id: i64,
    events: Vec<(Audience, Event)>,
    _released: oneshot::Sender<()>,
}

#[derive(Default)]
pub(super) struct Order {
    held: Mutex<Option<Held>>,
    /// A command that opens the store by itself does not listen.
    is_listening: AtomicBool,
}

/// Commits, and publishes the events on every replica in the order of commits.
pub(super) async fn commit(
    live: &Live,
    mut writing: Writing,
    events: Vec<(Audience, Event)>,
) -> Result<(), StoreError> {
    let message_id = writing.tell_replicas(&live.replica, &serde_json::to_vec(&events)?).await?;
    let (_released, release) = oneshot::channel();
    *live.order.held.lock() = Some(Held { message_id, events, _released });
    writing.commit().await?;
    if live.order.is_listening.load(Ordering::Relaxed) && !live.closing.is_cancelled() {
        tokio::time::timeout(LONGEST_HOLD, release).await.ok();
    }
    publish_held(live, message_id);
    Ok(())
}

fn publish_held(live: &Live, message_id: i64) {
    let mut slot = live.order.held.lock();
    if let Some(held) = slot.take_if(|held| held.message_id == message_id) {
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

pub(super) async fn follow(live: Arc<Live>, mut notices: Notices) {
    live.order.is_listening.store(true, Ordering::Relaxed);
    loop {
        let events = match notices.next().await {
            Ok(Notice::Own(message_id)) => {
                publish_held(&live, message_id);
                continue;
            }
            Ok(Notice::Message(message)) => serde_json::from_slice::<Vec<_>>(&message).ok(),
            Ok(Notice::Missed) | Err(_) => None,
        };
        match events {
            Some(events) if events.is_empty() => live.run_news.notify_waiters(),
            Some(events) => live.feed.publish(events),
            None => {
                tracing::warn!("lost touch with the other replicas; listening again");
                notices = listen_again(&live).await;
                live.feed.publish(vec![(Audience::default(), Event::Reset)]);
            }
        }
    }
}

async fn listen_again(live: &Live) -> Notices {
    loop {
        match live.store.listen(&live.replica).await {
            Ok(Some(notices)) => return notices,
            _ => tokio::time::sleep(RETRY).await,
        }
    }
}
