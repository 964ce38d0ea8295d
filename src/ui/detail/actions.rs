//! Stepping in from a span: fork, replay, and keep as a test.

use std::sync::Arc;

use leptos::prelude::*;
use trace::{Kind, Span, Turn};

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
    view! {
        <div class="actions">
            <Show when=has_ended>
                <button type="button" on:click=toggle(Form::Fork)>
                    {move || if span.read().kind.is_tool_call() { "Edit result and fork" } else { "Fork from here" }}
                </button>
            </Show>
            <Show when=move || span.read().kind == Kind::Llm && has_ended()>
                <button type="button" on:click=toggle(Form::Replay)>"Replay"</button>
            </Show>
            <SaveTest turn />
        </div>
        <Show when=move || open.get() == Some(Form::Fork)><ForkForm span=span.get_untracked() forks /></Show>
        <Show when=move || open.get() == Some(Form::Replay)><ReplayForm span=span.get_untracked() /></Show>
    }
}
