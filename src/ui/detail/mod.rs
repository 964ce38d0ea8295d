//! The detail panel: one span in full, and what can be done from it.

mod actions;
mod fork;
mod messages;
mod overview;
mod replay;
mod resize;
mod save_test;
mod sections;

use std::sync::Arc;

use actions::Actions;
use leptos::prelude::*;
use overview::Overview;
use resize::ResizeHandle;
pub use save_test::SaveTest;
use sections::Sections;
use trace::{Payload, Preview, Span, format};

use super::{
    api,
    live_turn::LiveTurn,
    settings::use_settings,
    steps::Panel,
    widgets::{Notice, StatusMark, closest, focus, status_word},
};

/// A step whose previews stand for more than this loads only when asked for.
const LOADS_BY_ITSELF: usize = 1_000_000;

/// `find` gives a turn that the page has loaded, by its id.
#[component]
pub fn DetailPanel(find: Callback<String, Option<LiveTurn>>) -> impl IntoView {
    let panel = expect_context::<Panel>();
    let chosen = Memo::new(move |_| {
        let selection = panel.selection.get()?;
        let live = find.run(selection.turn_id.to_string())?;
        Some((live.position(&selection.span_id)?, live))
    });
    view! {
        <For each=move || chosen.get() key=|(at, live)| (*at, live.turn.clone()) children=move |(at, live)| view! { <Details panel live at /> } />
    }
}

#[component]
fn Details(panel: Panel, live: LiveTurn, at: usize) -> impl IntoView {
    let span = Signal::<Arc<Span>>::from(live.cell(at).span);
    let width = use_settings().details_width;
    let wants_all = RwSignal::new(false);
    let size = Memo::new(move |_| {
        span.with(|span| {
            [&span.input_preview, &span.output_preview].into_iter().flatten().filter_map(|it| it.bytes).sum::<usize>()
        })
    });
    let is_held_back = Memo::new(move |_| size.get() > LOADS_BY_ITSELF && !wants_all.get());
    let resource = LocalResource::new(move || {
        let (span, is_held_back) = (span.get(), is_held_back.get());
        async move {
            if is_held_back {
                None
            } else {
                Some(api::span(&span.turn_id, &span.id).await.map(|detail| Arc::new(detail.payload)))
            }
        }
    });
    // What the reader has opened stays open while the payload is the same.
    let loaded = Memo::<Option<api::Result<Arc<Payload>>>>::new(move |_| resource.get().flatten());
    let content = move || {
        match loaded.get() {
        _ if is_held_back.get() => {
            let start = |preview: &Option<Preview>| preview.as_ref().map(|it| view! { <pre class="box">{it.with_ellipsis()}</pre> });
            view! {
                {start(&span.read().input_preview)}
                {start(&span.read().output_preview)}
                <button type="button" on:click=move |_| wants_all.set(true)>{format!("Load all {}", format::bytes(size.get()))}</button>
            }
            .into_any()
        }
        None => view! { <Notice title="Loading…" /> }.into_any(),
        Some(Err(error)) => view! {
            <Notice title=error.to_string()><button type="button" on:click=move |_| resource.refetch()>"Try again"</button></Notice>
        }
        .into_any(),
        Some(Ok(payload)) => view! { <Sections span=span.get_untracked() payload /> }.into_any(),
    }
    };
    let close = move || {
        // Focus would otherwise fall to the top of the page.
        if let Ok(Some(card)) = document().query_selector(".selected .stop") {
            focus(&card);
        }
        panel.select.run(None);
    };
    let on_escape = window_event_listener(leptos::ev::keydown, move |event| {
        if event.key() == "Escape" && closest(&event, "input, textarea, .menu, .decision").is_none() {
            close();
        }
    });
    on_cleanup(move || on_escape.remove());
    let word = Memo::new(move |_| span.with(|span| status_word(span.status, span.stale)));
    view! {
        <section class="details" aria-label="Step details" style:width=move || format!("{}px", width.get())>
            <ResizeHandle width />
            <div class="bar">
                <span class="kind" data-of=move || span.read().kind.as_str()>{move || span.read().kind.label()}</span>
                <h2>{move || span.read().name.clone()}</h2>
                <StatusMark word />
                <span class="word" data-mark=word aria-hidden="true">{word}</span>
                <button type="button" class="close" aria-label="Close details" on:click=move |_| close()></button>
            </div>
            <div class="scroll" tabindex="0" role="group" aria-label="Span">
                {move || view! { <Overview span=span.get() /> }}
                <Actions live span />
                {content}
            </div>
        </section>
    }
}
