//! The turns that change, for a background job that the configuration turns on and off.

use std::{sync::Arc, time::Duration};

use trace::{Event, Turn};

use super::host::Host;
use crate::{config::Config, live::Subscription};

const LOOK_AGAIN: Duration = Duration::from_millis(500);

pub struct TurnNews {
    host: Arc<Host>,
    is_wanted: fn(&Config) -> bool,
    /// Only while it is wanted, so that a server without such jobs pays nothing for them.
    subscription: Option<Subscription>,
}

impl TurnNews {
    pub fn new(host: Arc<Host>, is_wanted: fn(&Config) -> bool) -> Self {
        let mut news = Self { host, is_wanted, subscription: None };
        news.follow_configuration();
        news
    }

    fn follow_configuration(&mut self) {
        if !(self.is_wanted)(&self.host.source.config()) {
            self.subscription = None;
        } else if self.subscription.is_none() {
            self.subscription = self.host.live.subscribe(None, None);
        }
    }

    /// Returns within half a second, perhaps with nothing. The turns of test runs are left out.
    pub async fn next(&mut self) -> Vec<Arc<Turn>> {
        self.follow_configuration();
        let items = match &mut self.subscription {
            Some(subscription) => {
                tokio::time::timeout(LOOK_AGAIN, subscription.next()).await.unwrap_or(Some(Default::default()))
            }
            None => None,
        };
        // A subscription that has ended answers at once, and a caller's loop must not spin on it.
        if items.is_none() {
            self.subscription = None;
            tokio::time::sleep(LOOK_AGAIN).await;
        }
        let turns = items
            .iter()
            .flatten()
            .filter_map(|item| if let Event::Turn(turn) = &item.event { Some(turn) } else { None });
        turns.filter(|turn| turn.test_run.is_none()).cloned().collect()
    }
}
