//! The detail panel: one span in full, and what can be done from it.

mod actions;
mod fork;
mod messages;
mod overview;
mod playground;
mod resize;
mod save_test;
mod sections;

use std::sync::Arc;

use actions::Actions;
use leptos::{html, prelude::*};
use overview::Overview;
use playground::Playground;
use resize::ResizeHandle;
pub use save_test::SaveTest;
use sections::Sections;
use trace::{Kind, Payload, Preview, Span, format};

use super::{
    api,
    live_turn::LiveTurn,
    settings::use_settings,
    steps::Panel,
    widgets::{Highlighted, Notice, StatusMark, closest, focus, is_narrow, span_word},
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
    let query = panel.query;
    let is_replaying = Memo::new(move |_| query.get("replay").is_some() && span.read().kind == Kind::Llm);
    let close_button = NodeRef::<html::Button>::new();
    look_after_focus(close_button, is_replaying);
    let close = move || if is_replaying.get_untracked() { query.set(&[("replay", "")]) } else { panel.deselect() };
    let on_escape = window_event_listener(leptos::ev::keydown, move |event| {
        if event.key() == "Escape" && closest(&event, "input, textarea, .menu, .decision").is_none() {
            close();
        }
    });
    on_cleanup(move || on_escape.remove());
    let word = Memo::new(move |_| span_word(&span.read()));
    let live = StoredValue::new(live);
    let playground =
        move || view! { <Playground span=span.get_untracked() turn=live.read_value().turn.get_untracked() /> };
    view! {
        <section class="details" class:whole=is_replaying aria-label="Step details" style:width=move || format!("{}px", width.get())>
            <ResizeHandle width />
            <div class="bar">
                <span class="kind" data-of=move || span.read().kind.as_str()>{move || if is_replaying.get() { "Playground" } else { span.read().kind.label() }}</span>
                <h2>{move || span.read().name.clone()}</h2>
                <StatusMark word />
                <span class="word" data-mark=word aria-hidden="true">{word}</span>
                <button type="button" class="close" node_ref=close_button aria-label=move || if is_replaying.get() { "Close the playground" } else { "Close details" } on:click=move |_| close()></button>
            </div>
            <div class="scroll" tabindex="0" role="group" aria-label="Span">
                <Show when=move || !is_replaying.get() fallback=playground>
                    <Matches panel span_id=span.read_untracked().id.clone() />
                    {move || view! { <Overview span=span.get() /> }}
                    <Actions query live=live.get_value() span />
                    {content}
                </Show>
            </div>
        </section>
    }
}

/// The focus comes in where the panel covers the page, and goes back to the card rather than to the page's top.
fn look_after_focus(close_button: NodeRef<html::Button>, is_replaying: Memo<bool>) {
    let card = StoredValue::new_local(None::<web_sys::Element>);
    Effect::new(move || {
        let covers_page = is_replaying.get() || is_narrow();
        let Some(button) = close_button.get() else { return };
        request_animation_frame(move || {
            card.try_set_value(document().query_selector(".selected .stop").ok().flatten());
            if covers_page {
                focus(&button);
            }
        });
    });
    on_cleanup(move || {
        let Some(card) = card.try_get_value().flatten() else { return };
        request_animation_frame(move || {
            if document().active_element().is_none_or(|it| it.tag_name() == "BODY") {
                focus(&card);
            }
        });
    });
}

/// Where the search within the turn found its words in this step.
#[component]
fn Matches(panel: Panel, span_id: String) -> impl IntoView {
    let words = panel.query.memo("find");
    move || {
        let hit = panel.hits.read().iter().find(|hit| hit.span_id == span_id)?.clone();
        let passage = |text: String| view! { <li><Highlighted text words=words.get().unwrap_or_default() /></li> };
        Some(
            view! { <ul class="box matches" aria-label="Matches">{hit.passages.into_iter().map(passage).collect_view()}</ul> },
        )
    }
}
