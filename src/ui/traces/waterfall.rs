//! A turn against time, which shows what ran in parallel and how long the first token took.

use std::{collections::HashMap, sync::Arc};

use leptos::{html, prelude::*};
use trace::{Kind, Span, Status, Time, format, outline::Item};

use crate::ui::{
    shared::use_shared,
    steps::Tree,
    widgets::{StatusMark, Timer, Timing, Windowed, WindowedList, span_word},
};

/// As in the stylesheet.
const ROW_HEIGHT: usize = 28;

/// `scale` is the turn's start, and its length in ms.
#[component]
fn Lane(tree: Tree, at: usize, depth: Signal<usize>, scale: Memo<(Time, f64)>) -> impl IntoView {
    let it = Signal::<Arc<Span>>::from(tree.live().cell(at).span);
    let now = use_shared().now;
    let element = NodeRef::<html::Div>::new();
    let is_selected = tree.reveal(at, element);
    let length = move || it.with(|it| it.duration_ms().unwrap_or_else(|| now.get().ms_since(it.working_since())));
    let percent = move |ms: f64, whole: f64| format!("{:.3}%", (100.0 * ms / whole.max(0.001)).min(100.0));
    let first_token = move || {
        it.read().ttft_ms.map(|ms| view! { <span class="first-token" style:width=percent(ms, length()) title=format!("First token after {}", format::duration(Some(ms)))></span> })
    };
    let name =
        move || it.with(|it| it.model.clone().filter(|_| it.kind == Kind::Llm).unwrap_or_else(|| it.name.clone()));
    view! {
        <div class="lane" node_ref=element class:selected=is_selected data-kind=move || it.read().kind.as_str() data-status=move || it.read().status.as_str()>
            <button type="button" class="stop" on:click=move |_| tree.select(at)>
                <span class="who" style=("--depth", move || depth.get().to_string())>
                    <StatusMark word=Signal::derive(move || span_word(&it.read())) />
                    <span class="kind">{move || it.with(|it| Some(it.kind.label()).filter(|_| it.kind != Kind::Iteration))}</span>
                    <span class="name">{name}</span>
                </span>
                <span class="track">
                    <span class="span-bar" style:left=move || percent(it.read().working_since().ms_since(scale.get().0), scale.get().1) style:width=move || percent(length(), scale.get().1)>{first_token}</span>
                </span>
                <Timer timing=Signal::derive(move || Timing::of_span(&it.read())) />
            </button>
        </div>
    }
}

#[component]
pub fn Waterfall(tree: Tree) -> impl IntoView {
    let now = use_shared().now;
    let recorded = Memo::new(move |_| {
        tree.live().with_spans(|spans| {
            let (start, end) = (
                spans.iter().map(|it| it.started_at).min(),
                spans.iter().map(|it| it.ended_at.unwrap_or(it.started_at)).max(),
            );
            (start.unwrap_or_default(), end.unwrap_or_default(), spans.iter().any(|it| it.status == Status::Running))
        })
    });
    let scale = Memo::new(move |_| {
        let (start, end, is_running) = recorded.get();
        (start, if is_running { end.max(now.get()) } else { end }.ms_since(start))
    });
    let rows = Memo::new(move |_| {
        tree.outline
            .read()
            .rows(Item::Top)
            .into_iter()
            .filter(|(item, _)| matches!(item, Item::Span(_)))
            .collect::<Vec<_>>()
    });
    let depths = Memo::new(move |_| rows.read().iter().copied().collect::<HashMap<_, _>>());
    let list = Windowed {
        items: Memo::new(move |_| rows.read().iter().map(|row| row.0).collect()),
        is_long: tree.is_long,
        pinned: tree.pinned,
        guess_height: Arc::new(|items| items.len() * ROW_HEIGHT),
        row: Arc::new(move |item| {
            let depth = Signal::derive(move || depths.read().get(&item).copied().unwrap_or(0));
            view! { <Lane tree at=item.position().unwrap_or(0) depth scale /> }.into_any()
        }),
    };
    let tick = move |part: f64| view! { <span>{move || format::duration(Some(scale.get().1 * part))}</span> };
    view! {
        <div class="waterfall">
            <div class="axis"><span class="muted small">"Stripes: waiting for the first token"</span><span class="ticks"><span>"0"</span>{[0.5, 1.0].map(tick).into_iter().collect_view()}</span></div>
            <WindowedList list />
        </div>
    }
}
