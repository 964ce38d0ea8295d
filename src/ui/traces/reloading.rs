//! A view of a turn that only the server can work out, kept current while the turn runs.

use std::time::Duration;

use leptos::prelude::*;

use crate::ui::{
    api::{self, Tasks},
    clock,
    live_turn::LiveTurn,
};

const REST: Duration = Duration::from_millis(500);

pub type Loaded<T> = RwSignal<Option<api::Result<T>>>;

/// Waits for each answer, so a slow one still shows.
pub fn reloading<T: Send + Sync + 'static>(
    live: LiveTurn,
    load: impl AsyncFn(&str) -> api::Result<T> + 'static,
) -> Loaded<T> {
    let (loaded, mut shown) = (RwSignal::new(None), None);
    Tasks::new().spawn(async move {
        loop {
            let revision = live.turn.read_untracked().revision;
            if shown.replace(revision) != Some(revision) {
                loaded.set(Some(load(&live.id).await));
            }
            clock::sleep(REST).await;
        }
    });
    loaded
}
