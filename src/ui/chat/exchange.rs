//! One turn as the user of the agent would see it.

use std::sync::Arc;

use leptos::{html, prelude::*};
use trace::{Kind, Origin, Span, Status, Turn, format, outline::Item};

use super::state::Chat;
use crate::ui::{
    live_turn::{Cell, LiveTurn},
    steps::{Decision, Panel, whole_output},
    widgets::{Images, LongText, Markdown, closest, has_selection, scroll_to},
};

/// A turn that says more than this has the rest in its steps.
const MOST_SHOWN: usize = 50;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Shown {
    Message(usize),
    /// What the user sent with the message, as the first model call has it.
    SentImages(usize),
    Images(usize),
    Pause(usize),
}

fn shown_in_chat<'a>(live: &LiveTurn, spans: &'a [Arc<Span>]) -> Vec<Shown> {
    // What a program's model writes only stands in for the answer until the program gives its output.
    let has_output = live.turn.with(|turn| turn.origin == Origin::Program && turn.status.is_finished());
    let with_images = spans.iter().filter(|it| it.kind == Kind::Llm && it.image_count > 0);
    let first_seen = with_images.map(|it| it.order()).min();
    let choose = |(at, it): (usize, &'a Arc<Span>)| match it.kind {
        _ if has_output && it.may_be_root() && it.output_preview.is_some() => Some((it.order(), Shown::Message(at))),
        Kind::Message if !has_output && !it.folded && !live.is_in_member(it) => Some((it.order(), Shown::Message(at))),
        Kind::Llm => (Some(it.order()) == first_seen).then_some((it.order(), Shown::SentImages(at))),
        _ if it.image_count > 0 => Some((it.order(), Shown::Images(at))),
        _ if it.status == Status::Paused && it.awaits_decision(spans) => Some((it.order(), Shown::Pause(at))),
        _ => None,
    };
    let mut shown: Vec<_> = spans.iter().enumerate().filter_map(choose).collect();
    shown.sort_by_key(|(order, _)| *order);
    shown.split_off(shown.len().saturating_sub(MOST_SHOWN)).into_iter().map(|(_, shown)| shown).collect()
}

#[component]
pub fn Question(text: String) -> impl IntoView {
    view! { <p class="bubble question"><LongText text first_bytes=2_000 /></p> }
}

#[component]
pub fn Answer(#[prop(into)] text: Signal<String>) -> impl IntoView {
    view! { <div class="bubble answer" hidden=move || text.read().is_empty()><Markdown source=text /></div> }
}

#[component]
fn PausedCall(cell: Cell, origin: Origin) -> impl IntoView {
    let span = cell.span.get_untracked();
    view! {
        <div class="bubble pause">
            <p>"Run " <strong>{span.name.clone()}</strong> "?"</p>
            {span.thought_preview.clone().map(|question| view! { <p>{question}</p> })}
            <Decision cell origin focus_after=".composer textarea" />
        </div>
    }
}

#[component]
pub fn Exchange(live: LiveTurn, chat: Chat) -> impl IntoView {
    let panel = expect_context::<Panel>();
    let turn = Signal::<Arc<Turn>>::from(live.turn.clone());
    let live = StoredValue::new(live);
    let shown = Memo::new(move |_| live.with_value(|live| live.with_spans(|spans| shown_in_chat(live, spans))));
    let cell = move |at: usize| live.read_value().cell(at);
    let part = move |shown: Shown| match shown {
        Shown::Message(at) => view! { <Answer text=whole_output(&cell(at), true.into()) /> }.into_any(),
        Shown::SentImages(at) => {
            view! { <div class="sent-images"><Images span=cell(at).span.get_untracked() /></div> }.into_any()
        }
        Shown::Images(at) => view! { <Images span=cell(at).span.get_untracked() /> }.into_any(),
        Shown::Pause(at) => view! { <PausedCall cell=cell(at) origin=turn.read_untracked().origin /> }.into_any(),
    };
    let any_message = move |is_so: fn(&Span) -> bool| {
        shown.read().iter().any(|shown| matches!(shown, Shown::Message(at) if is_so(&cell(*at).span.read())))
    };
    let is_spoken = move || any_message(|span| span.output_preview.is_some() || span.status == Status::Running);
    let is_thinking =
        move || turn.read().status == Status::Running && !any_message(|span| span.status == Status::Running);
    let opening = Memo::new(move |_| turn.with(|turn| (turn.user_message.clone(), turn.trigger.clone())));
    let asked = move || match opening.get() {
        (_, Some(event)) => Some(view! { <p class="event">"Event " <span class="code">{event}</span></p> }.into_any()),
        (text, None) => text.map(|text| view! { <Question text /> }.into_any()),
    };
    let was_stopped = move || turn.read().status == Status::Cancelled;
    let error = move || turn.read().error.clone().or_else(|| was_stopped().then(|| "Stopped.".into()));

    let mark = move || {
        let id = live.read_value().id.clone();
        chat.steps_follow.set(chat.conversation.turns.read_untracked().last().is_some_and(|last| last.id == id));
        panel.set_open(&id, Item::Top, true);
        panel.marked_turn.set(Some(id));
    };
    let on_click = move |event: web_sys::MouseEvent| {
        if closest(&event, ".answer").is_some() && closest(&event, "a").is_none() && !has_selection() {
            mark();
        }
    };
    let element = NodeRef::<html::Div>::new();
    Effect::new(move || {
        let is_found = chat.conversation.found.read().as_ref() == Some(&live.read_value().id);
        if let Some(element) = element.get().filter(|_| is_found) {
            request_animation_frame(move || {
                if chat.transcript_follows.try_get_untracked() == Some(false) {
                    scroll_to(&element, web_sys::ScrollLogicalPosition::Nearest);
                }
            });
        }
    });
    view! {
        <div class="exchange" node_ref=element on:click=on_click>
            {asked}
            <For each=move || shown.get() key=|shown| *shown children=part />
            <Show when=move || !is_spoken()>
                <Answer text=Signal::derive(move || turn.read().final_text.clone().unwrap_or_default()) />
            </Show>
            <Show when=is_thinking><span class="shimmer">"thinking..."</span></Show>
            <Show when=move || turn.read().status.is_finished()>
                {move || error().map(|error| view! { <p class="bubble" class:failed=!was_stopped() class:muted=was_stopped()>{error}</p> })}
                <button type="button" class="totals" title="Show this turn's steps" on:click=move |_| mark()>
                    {move || format::totals(&turn.read(), " · ")}
                </button>
            </Show>
        </div>
    }
}
