//! One turn on the Traces page, as cards, a waterfall, stats or its log.

use std::sync::Arc;

use leptos::prelude::*;
use trace::{Turn, TurnFilter, format, links, stats::causes};

use super::{
    audit::AuditLog,
    export::ExportLinks,
    finder::{Finder, go_to},
    row::PICKING,
    waterfall::Waterfall,
};
use crate::ui::{
    api,
    detail::SaveTest,
    live_turn::LiveTurn,
    query::{Query, href},
    snapshot::{self, Known},
    steps::{FoldButtons, ShowChoice, Tree, TurnCard, TurnStats, move_by_keys},
    tasks::Tasks,
    widgets::{Menu, Notice, Switch},
};

const VIEWS: [(&str, &str); 4] =
    [("", "Cards"), ("waterfall", "Waterfall"), ("stats", "Stats"), ("audit", "Audit log")];

/// `followed` is the turn that the stream follows. It is set anew whenever events may have been missed.
#[component]
pub fn TurnView(query: Query, live: LiveTurn, followed: RwSignal<Option<String>>) -> impl IntoView {
    let turn = Signal::<Arc<Turn>>::from(live.turn.clone());
    let tree = Tree::of(live);
    let loaded = RwSignal::new(None::<api::Result<()>>);
    let is_busy = RwSignal::new(true);
    let known = StoredValue::new(Known::default());
    let tasks = Tasks::new();
    let load = move || {
        let (live, known) = (tree.live(), known.get_value());
        tasks.spawn(async move {
            let show_so_far = || loaded.set(Some(Ok(())));
            let outcome = snapshot::load(
                &TurnFilter::of_turn(&live.id),
                &mut *known.lock().await,
                &|_| live.clone(),
                &show_so_far,
            )
            .await;
            loaded.set(Some(outcome.map(drop)));
            is_busy.set(false);
        });
    };
    // Once at the start, and again for whatever happened before the stream opened.
    load();
    Effect::new(move |_| (followed.read().as_deref() == Some(&tree.live().id)).then(load));
    // A link may be opened before its turn has begun.
    let has_appeared = Memo::new(move |_| turn.read().revision > 0 && matches!(*loaded.read(), Some(Err(_))));
    Effect::new(move |_| has_appeared.get().then(load));

    let view = Memo::new(move |_| {
        VIEWS.map(|(name, _)| name).into_iter().find(|&name| query.get("view").as_deref() == Some(name)).unwrap_or("")
    });
    let tab = move |(name, label): (&'static str, &'static str)| {
        view! { <button type="button" aria-pressed=move || (view.get() == name).to_string() on:click=move |_| query.set(&[("view", name)])>{label}</button> }
    };
    let content = move |name: &'static str| match name {
        "waterfall" => view! { <Waterfall tree /> }.into_any(),
        "stats" => view! { <TurnStats turn /> }.into_any(),
        "audit" => view! { <AuditLog turn /> }.into_any(),
        _ => view! { <TurnCard tree /> }.into_any(),
    };
    let not_loaded = move || match loaded.get() {
        Some(Err(error)) => view! {
            <Notice title=error.to_string()><button type="button" on:click=move |_| load()>"Try again"</button></Notice>
        }
        .into_any(),
        _ => view! { <Notice title="Loading the turn…" /> }.into_any(),
    };
    let close =
        move |_| query.push(&[("turn", ""), ("span", ""), ("compare", ""), ("view", ""), ("find", ""), ("review", "")]);
    view! {
        <section class="steps" aria-label="Agent Steps" data-keys="" on:keydown=move_by_keys>
            <div class="bar">
                <div class="tabs" role="group" aria-label="View">{VIEWS.map(tab).into_iter().collect_view()}</div>
                <span class="spacer"></span>
                <button type="button" on:click=move |_| query.set(&[("compare", PICKING), ("span", "")])>"Compare"</button>
                <Menu label="More">
                    <a class="entry" href=href("/", &[("turn", &tree.live().id)])>"Open in Chat"</a>
                    <SaveTest turn class="entry" />
                    <p class="label">"Export this turn"</p>
                    <ExportLinks filter=format!("turn={}", links::encode(&tree.live().id)) />
                </Menu>
                <button type="button" class="close" aria-label="Close the turn" on:click=close></button>
            </div>
            <div class="bar second">
                <Finder tree />
                <Show when=move || turn.read().error_count != 0 && !is_busy.get()><FirstFailure tree turn /></Show>
                <span class="spacer"></span>
                <Switch query label="Raw spans" key="raw" />
                <ShowChoice query />
                <Show when=move || view.get().is_empty()>
                    <FoldButtons turn_ids=Signal::derive(move || [tree.live().id].into()) />
                </Show>
            </div>
            <div class="scroll" tabindex="0" role="group" aria-label="Steps" aria-busy=move || is_busy.get().to_string()>
                <div class="inner">
                    <Show when=move || *loaded.read() == Some(Ok(())) fallback=move || not_loaded>
                        <For each=move || [view.get()] key=|name| *name children=content />
                    </Show>
                </div>
            </div>
        </section>
    }
}

#[component]
fn FirstFailure(tree: Tree, turn: Signal<Arc<Turn>>) -> impl IntoView {
    let select = move |_| {
        if let Some(id) = untrack(|| tree.live().with_spans(|spans| causes(spans).first().map(|span| span.id.clone())))
        {
            go_to(tree, &id);
        }
    };
    let label = move || match turn.read().error_count {
        ..=1 => "First failure".into(),
        count => format!("First failure of {}", format::number(Some(count))),
    };
    view! { <button type="button" class="danger" on:click=select>{label}</button> }
}
