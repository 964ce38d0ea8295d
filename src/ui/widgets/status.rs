//! How a step stands: its mark and its timer.

use leptos::prelude::*;
use trace::{
    Kind, Span, Status, Time, Turn, format,
    team::{Ruling, ruling_of},
};

use crate::ui::shared::use_shared;

pub const SENT_BACK: &str = "sent back";

pub fn status_word(status: Status, is_stale: bool) -> &'static str {
    if is_stale { "stale" } else { status.as_str() }
}

/// A review that went well may still have sent its work back.
pub fn span_word(span: &Span) -> &'static str {
    let is_sent_back = span.kind == Kind::Review && ruling_of(span) == Some(Ruling::SentBack);
    if is_sent_back { SENT_BACK } else { status_word(span.status, span.stale) }
}

/// A shape for each status, with its name for those who cannot see it.
#[component]
pub fn StatusMark(#[prop(into)] word: Signal<&'static str>) -> impl IntoView {
    view! { <span class="mark" role="img" data-mark=word aria-label=word title=word></span> }
}

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Timing {
    pub status: Status,
    pub since: Time,
    pub duration_ms: Option<f64>,
}

impl Timing {
    pub fn of_span(span: &Span) -> Self {
        Self { status: span.status, since: span.working_since(), duration_ms: span.duration_ms() }
    }

    pub fn is_known(self) -> bool {
        !self.status.is_finished() || format::duration(self.duration_ms) != format::UNKNOWN
    }

    /// A figure that stands before the timer, with a dot between them where there is a time to show.
    pub fn after(self, figure: String) -> String {
        let figure = format::known([figure], "");
        if self.is_known() && !figure.is_empty() { format!("{figure} ·") } else { figure }
    }

    pub fn of_turn(turn: &Turn) -> Self {
        Self { status: turn.status, since: turn.started_at, duration_ms: turn.duration_ms }
    }
}

/// Counts up while it is running.
#[component]
pub fn Timer(#[prop(into)] timing: Signal<Timing>) -> impl IntoView {
    let now = use_shared().now;
    let text = move || match timing.get() {
        Timing { status: Status::Running, since, .. } => {
            let ms = now.get().ms_since(since);
            if ms < 1e3 { format!("{:.1}s", ms / 1e3) } else { format::duration(Some(ms)) }
        }
        Timing { status: Status::Paused, .. } => "paused".into(),
        Timing { duration_ms, .. } => format::known([format::duration(duration_ms)], ""),
    };
    view! { <span class="timer" class:running=move || timing.get().status == Status::Running>{text}</span> }
}
