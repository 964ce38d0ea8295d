//! One turn: its heading, its tree of cards, and its total line.

use std::sync::Arc;

use leptos::{html, prelude::*};
use trace::{Status, Turn, format, outline::Item, shorten};
use web_sys::ScrollLogicalPosition;

use super::{labels::TurnLabels, rows::Rows, stats::TurnStats, tree::Tree};
use crate::ui::{
    clock,
    lazy::{split_off, when_fetched},
    live_turn::LiveTurn,
    query::href,
    scores::{AddScore, ScoreList},
    shared::use_shared,
    widgets::{StatusMark, Timer, Timing, scroll_to, status_word},
};

split_off!(details, fetch_stats: fn(Signal<Arc<Turn>>) -> AnyView = |turn| view! { <TurnStats turn /> }.into_any());

#[component]
pub fn TurnCard(tree: Tree, #[prop(optional)] offers_stats: bool) -> impl IntoView {
    let now = use_shared().now;
    let element = NodeRef::<html::Div>::new();
    let turn = Signal::<Arc<Turn>>::from(tree.live().turn);
    let is_open = tree.is_open(Item::Top);
    let is_marked = Memo::new(move |_| tree.panel.marked_turn.read().as_ref() == Some(&tree.live().id));
    Effect::new(move || {
        // Marking the same turn again scrolls to it again.
        tree.panel.marked_turn.track();
        if let Some(element) = element.get().filter(|_| is_marked.get()) {
            scroll_to(&element, ScrollLogicalPosition::Nearest);
        }
    });
    // A selection made elsewhere, as by a search, opens the cards above it.
    Effect::new(move || {
        if tree.selected.get().is_some() {
            let above = tree.path.get_untracked().into_iter().rev().skip(1);
            for item in std::iter::once(Item::Top).chain(above) {
                tree.panel.set_open(&tree.live().id, item, true);
            }
        }
    });

    let word = Memo::new(move |_| turn.with(|turn| status_word(turn.status, turn.stale)));
    let trigger = Memo::new(move |_| turn.read().trigger.clone());
    let has_failed_steps = move || turn.with(|turn| turn.error_count > 0 && turn.status != Status::Error);
    let shows_total = move || turn.read().status.is_finished() && is_open.get();
    let timer = move || view! { <Timer timing=Signal::derive(move || Timing::of_turn(&turn.read())) /> };
    view! {
        <div
            class="turn"
            node_ref=element
            class:trigger=move || trigger.read().is_some()
            class:marked=is_marked
            class:long=tree.is_long
            data-turn=tree.live().id.to_string()
            data-anchor=move || (tree.team.read().is_some() && turn.read().status != Status::Paused).then_some("")
            data-status=move || turn.read().status.as_str()
        >
            <div class="head">
                <button type="button" class="main stop caret" aria-expanded=move || is_open.get().to_string() on:click=move |_| tree.toggle(Item::Top)>
                    <Show when=move || trigger.read().is_some()><span class="kind">"Trigger"</span></Show>
                    <span class="name">{move || shorten(turn.read().title(), 300)}</span>
                    <Show when=move || trigger.read().is_some()><span class="code">{trigger}</span></Show>
                </button>
                <span class="meta">
                    <Show when=has_failed_steps>
                        <span class="failed">{move || format::count(turn.read().error_count, "failed step")}</span>
                    </Show>
                    <Show when=shows_total fallback=timer>
                        <time title=move || clock::full(turn.read().started_at)>
                            {move || clock::brief(turn.read().started_at, now.get_untracked())}
                        </time>
                    </Show>
                    <StatusMark word />
                </span>
            </div>
            <Show when=move || is_open.get()>
                <TurnLabels tree />
                <ScoreList turn />
                <For each=move || turn.read().warnings.clone() key=Clone::clone let:warning>
                    <p class="warning small" role="note">{warning}</p>
                </For>
                <Rows tree holder=Item::Top />
                <Total live=tree.live() offers_stats />
            </Show>
        </div>
    }
}

#[component]
fn Total(live: LiveTurn, offers_stats: bool) -> impl IntoView {
    let turn = Signal::<Arc<Turn>>::from(live.turn);
    let unpriced =
        move || if turn.read().cost_usd.is_some() { "some calls have no known cost" } else { "no known price" };
    let original = Memo::new(move |_| turn.read().forked_from.clone());
    let to_original = move || {
        original.get().map(|original| {
            view! {
                <a href=href("/", &[("turn", &original)])>"Open the original"</a>
                <a href=href("/traces", &[("turn", original.as_str()), ("compare", &live.id)])>"Compare with the original"</a>
            }
        })
    };
    let total =
        move || Some(format::totals(&turn.read(), ", ")).filter(|it| !it.is_empty()).map(|it| format!("Total: {it}"));
    let shows_stats = RwSignal::new(false);
    let stats = NodeRef::<html::Div>::new();
    Effect::new(move || {
        if let Some(stats) = stats.get() {
            request_animation_frame(move || scroll_to(&stats, ScrollLogicalPosition::Nearest));
        }
    });
    let stats_button = move || {
        view! { <button type="button" aria-expanded=move || shows_stats.get().to_string() on:click=move |_| shows_stats.update(|shows| *shows = !*shows)>"Execution stats"</button> }
    };
    let to_fork = |(id, number): (&String, usize)| view! { <a href=href("/", &[("turn", id)])>{format!("Open fork {number}")}</a> };
    view! {
        <div class="total">
            <span title=move || format::exact_usd(turn.read().cost_usd)>{total}</span>
            <Show when=move || turn.read().simulated><span class="pill">"simulated"</span></Show>
            <Show when=move || turn.read().cost_incomplete><span class="pill">{unpriced}</span></Show>
            {to_original}
            {move || live.forks.read().iter().zip(1..).map(to_fork).collect_view()}
            <span class="spacer"></span>
            {offers_stats.then(stats_button)}
            <AddScore turn_id=turn.read_untracked().id.clone() />
        </div>
        <Show when=move || shows_stats.get()><div class="turn-stats" node_ref=stats>{when_fetched(fetch_stats(), move |show| show(turn))}</div></Show>
    }
}
