//! Stepping in from a span: fork, replay, and keep as a test. Where a source cannot, it says so.

use std::sync::Arc;

use leptos::prelude::*;
use trace::{Kind, Origin, Span, Turn};

use super::{fork::ForkForm, replay::ReplayForm, save_test::SaveTest};
use crate::ui::live_turn::LiveTurn;

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Fork,
    Replay,
}

#[component]
pub fn Actions(live: LiveTurn, span: Signal<Arc<Span>>) -> impl IntoView {
    let turn = Signal::<Arc<Turn>>::from(live.turn);
    let forks = RwSignal::from(live.forks);
    let open = RwSignal::new(None::<Form>);
    let toggle =
        move |form: Form| move |_| open.set(if open.get_untracked() == Some(form) { None } else { Some(form) });
    let has_ended = move || span.read().status.is_finished();
    let limit = move || match turn.read().origin {
        Origin::BuiltIn => None,
        Origin::Remote => Some("This agent runs elsewhere, so its turns cannot be forked."),
        _ => Some(
            "This trace came from outside, so it cannot be forked or saved as a test. Its model calls can be replayed.",
        ),
    };
    view! {
        <div class="actions">
            <Show when=move || turn.read().origin == Origin::BuiltIn && has_ended()>
                <button type="button" on:click=toggle(Form::Fork)>
                    {move || if span.read().kind.is_tool_call() { "Edit result and fork" } else { "Fork from here" }}
                </button>
            </Show>
            <Show when=move || span.read().kind == Kind::Llm && has_ended()>
                <button type="button" on:click=toggle(Form::Replay)>"Replay"</button>
            </Show>
            <SaveTest turn />
        </div>
        {move || limit().map(|limit| view! { <p class="muted small">{limit}</p> })}
        <Show when=move || open.get() == Some(Form::Fork)><ForkForm span=span.get_untracked() forks /></Show>
        <Show when=move || open.get() == Some(Form::Replay)><ReplayForm span=span.get_untracked() /></Show>
    }
}
