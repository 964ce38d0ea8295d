//! Carries events between replicas. A message with no events means that there is news about a run.

use std::{sync::Arc, time::Duration};

use super::{Audience, Live};
use crate::{
    store::{Notice, Notices},
    trace::Event,
};

const RETRY: Duration = Duration::from_millis(500);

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
    loop {
        let events = match notices.next().await {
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
