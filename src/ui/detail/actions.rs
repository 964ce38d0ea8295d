//! Stepping in from a span: fork, replay, score, and keep as a test.

use std::sync::Arc;

use leptos::prelude::*;
use trace::{Kind, Span, Turn};

use super::{fork::ForkForm, save_test::SaveTest};
use crate::ui::{
    live_turn::LiveTurn,
    query::Query,
    scores::{AddScore, ScoreList},
    shared::use_shared,
};

#[component]
pub fn Actions(query: Query, live: LiveTurn, span: Signal<Arc<Span>>) -> impl IntoView {
    let turn = Signal::<Arc<Turn>>::from(live.turn);
    let forks = RwSignal::from(live.forks);
    let is_forking = RwSignal::new(false);
    let shared = use_shared();
    let can_run_again = move || span.read().status.is_finished() && !shared.only_reads();
    let span_id = span.read_untracked().id.clone();
    view! {
        <div class="actions">
            <Show when=can_run_again>
                <button type="button" on:click=move |_| is_forking.update(|forking| *forking = !*forking)>
                    {move || if span.read().kind.is_tool_call() { "Edit result and fork" } else { "Fork from here" }}
                </button>
            </Show>
            <Show when=move || span.read().kind == Kind::Llm && can_run_again()>
                <button type="button" on:click=move |_| query.push(&[("replay", "true")])>"Replay"</button>
            </Show>
            <SaveTest turn />
            <AddScore turn_id=live.id.to_string() span_id=span_id.clone() />
        </div>
        <Show when=move || is_forking.get()><ForkForm span=span.get_untracked() forks /></Show>
        <ScoreList turn span_id />
    }
}
