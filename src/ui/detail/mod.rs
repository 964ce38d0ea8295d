//! The detail panel: one span in full, and what can be done from it.

mod actions;
mod contents;
mod fork;
mod messages;
mod overview;
mod playground;
mod resize;
mod save_test;
mod sections;

use std::sync::Arc;

use contents::{Contents, Shown};
use leptos::{html, prelude::*};
use resize::ResizeHandle;
pub use save_test::SaveTest;
use trace::{Kind, Span};

use super::{
    lazy::{split_off, when_fetched},
    live_turn::LiveTurn,
    settings::use_settings,
    steps::Panel,
    widgets::{StatusMark, closest, focus, is_narrow, span_word},
};

type ShowContents = fn(Shown) -> AnyView;

split_off!(details, fetch_contents: ShowContents = |shown| view! { <Contents shown /> }.into_any());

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
    let contents = move |show: ShowContents| show(Shown { panel, live: live.clone(), span, is_replaying });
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
                {when_fetched(fetch_contents(), contents)}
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
