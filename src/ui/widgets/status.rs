//! How a step stands: its mark and its timer.

use leptos::prelude::*;
use trace::{Status, Time, format};

use crate::ui::shared::use_shared;

pub fn status_word(status: Status, is_stale: bool) -> &'static str {
    if is_stale { "stale" } else { status.as_str() }
}

/// A shape for each status, with its name for those who cannot see it.
pub fn status_mark(word: Signal<&'static str>) -> AnyView {
    view! { <span class="mark" role="img" data-mark=word aria-label=word title=word></span> }.into_any()
}

/// Counts up while `state` is running. It gives the status, the start, and the duration if there is one.
pub fn timer(state: Signal<(Status, Time, Option<f64>)>) -> AnyView {
    let now = use_shared().now;
    let text = move || match state.get() {
        (Status::Running, start, _) => {
            let ms = now.get().ms_since(start);
            if ms < 1e3 { format!("{:.1}s", ms / 1e3) } else { format::duration(Some(ms)) }
        }
        (Status::Paused, ..) => "paused".into(),
        (_, _, duration) => format::duration(duration),
    };
    view! { <span class="timer" class:running=move || state.get().0 == Status::Running>{text}</span> }.into_any()
}
