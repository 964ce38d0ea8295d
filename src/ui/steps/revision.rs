//! For a view of a turn that only the server can work out, and that is loaded again as the turn changes.

use std::{sync::Arc, time::Duration};

use leptos::prelude::*;
use trace::Turn;

use crate::ui::shared::every;

const REST: Duration = Duration::from_millis(500);

/// The turn's revision, changing no more than twice a second.
pub fn paced_revision(turn: Signal<Arc<Turn>>) -> Memo<u32> {
    let seen = RwSignal::new(turn.read_untracked().revision);
    every(REST, move || seen.set(turn.read_untracked().revision));
    Memo::new(move |_| seen.get())
}
