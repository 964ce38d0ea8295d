//! One turn as the user of the agent would see it.

use std::sync::Arc;

use leptos::{html, prelude::*};
use trace::{Kind, Origin, Span, Status, Time, Turn, commands::STATE_EDITS, format, outline::Item, progress};

use super::{
    again::{MessageEditor, RetryButton, ask_again},
    state::Chat,
};
use crate::ui::{
    live_turn::{Cell, LiveTurn},
    scores::Thumbs,
    shared::use_shared,
    steps::{Decision, LARGEST_LOADED, Panel, whole_output},
    widgets::{
        CopyButton, Images, LongText, Markdown, Problem, closest, error_of, focus_within, has_selection, scroll_to,
    },
};

/// A turn that says more than this has the rest in its steps.
const MOST_SHOWN: usize = 50;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Shown {
    Message(usize),
    /// What the user sent with the message. The server's own turns have it on their root, others in their first model call.
    SentImages(usize),
    Images(usize),
    Pause(usize),
}

fn shown_in_chat<'a>(live: &LiveTurn, spans: &'a [Arc<Span>]) -> Vec<Shown> {
    // What a program's model writes only stands in for the answer until the program gives its output.
    let has_output = live.turn.with(|turn| turn.origin == Origin::Program && turn.status.is_finished());
    let is_built_in = live.turn.read().origin == Origin::BuiltIn;
    let holds_sent_images =
        |it: &Span| it.image_count > 0 && if is_built_in { it.may_be_root() } else { it.kind == Kind::Llm };
    let first_seen = spans.iter().filter(|it| holds_sent_images(it)).map(|it| it.order()).min();
    let choose = |(at, it): (usize, &'a Arc<Span>)| match it.kind {
        _ if has_output && it.may_be_root() && it.output_preview.is_some() => Some((it.order(), Shown::Message(at))),
        Kind::Message if !has_output && !it.folded && !live.is_in_member(it) => Some((it.order(), Shown::Message(at))),
        _ if Some(it.order()) == first_seen => Some((it.order(), Shown::SentImages(at))),
        Kind::Llm => None,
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

/// A very long one comes whole only on request.
#[component]
fn SpokenAnswer(cell: Cell) -> impl IntoView {
    let limit = RwSignal::new(LARGEST_LOADED);
    let text = whole_output(&cell, limit.into());
    let held_back = move || {
        cell.span
            .read()
            .output_preview
            .as_ref()?
            .bytes
            .filter(|&bytes| bytes >= limit.get() && bytes > text.read().len())
    };
    let button = move |bytes| view! { <button type="button" on:click=move |_| limit.set(usize::MAX)>{format!("Show all {}", format::bytes(bytes))}</button> };
    view! {
        <Answer text />
        {move || held_back().map(button)}
    }
}

/// What the turn is doing now.
#[component]
fn Progress(live: LiveTurn) -> impl IntoView {
    let now = use_shared().now;
    let second = Memo::new(move |_| Time::from_seconds((now.get().millis() / 1e3).floor()));
    let activity = Memo::new(move |_| live.with_spans(|spans| progress::describe(spans, second.get())));
    view! { <span class="shimmer progress">{move || activity.get().unwrap_or_else(|| "thinking...".into())}</span> }
}

#[component]
fn PausedCall(cell: Cell, origin: Origin) -> impl IntoView {
    let span = cell.span.get_untracked();
    view! {
        <div class="bubble pause">
            <p>"Run " <strong>{span.name.clone()}</strong> "?"</p>
            {span.thought_preview.clone().map(|question| view! { <p>{question}</p> })}
            <Decision cell origin focus_after=".composer .entry textarea" />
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
        Shown::Message(at) => view! { <SpokenAnswer cell=cell(at) /> }.into_any(),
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
    let is_state_edit = move || opening.read().1.as_deref().is_some_and(|event| STATE_EDITS.contains(&event));
    let asked = move || match opening.get() {
        _ if is_state_edit() => Some(view! { <p class="event">{turn.read_untracked().name.clone()}</p> }.into_any()),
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
    let again = ask_again(chat, turn);
    let can_ask_again =
        move || !chat.is_outside.get() && turn.with(|turn| turn.origin.is_own() && turn.trigger.is_none());
    let has_images = Signal::derive(move || shown.read().iter().any(|shown| matches!(shown, Shown::SentImages(_))));
    let is_editing = RwSignal::new(false);
    let stop_editing = Callback::new(move |()| {
        is_editing.set(false);
        focus_within(element, ".edit");
    });
    view! {
        <div class="exchange" node_ref=element on:click=on_click>
            <Show when=move || is_editing.get() fallback=move || asked>
                <MessageEditor original=opening.get_untracked().0.unwrap_or_default() again close=stop_editing />
            </Show>
            <For each=move || shown.get() key=|shown| *shown children=part />
            <Show when=move || !is_spoken()>
                <Answer text=Signal::derive(move || turn.read().final_text.clone().unwrap_or_default()) />
            </Show>
            <Show when=is_thinking><Progress live=live.get_value() /></Show>
            <Show when=move || turn.read().status.is_finished() && !is_state_edit()>
                {move || error().map(|error| view! { <p class="bubble" class:failed=!was_stopped() class:muted=was_stopped()>{error}</p> })}
                <Thumbs turn>
                    <Show when=move || turn.read().final_text.is_some()>
                        <CopyButton what="the answer" text=Signal::derive(move || turn.read().final_text.clone().unwrap_or_default()) />
                    </Show>
                    <Show when=can_ask_again>
                        <RetryButton chat turn has_images again />
                        <button type="button" class="text edit" title="Edit what you asked, and fork" on:click=move |_| is_editing.set(true)>"Edit"</button>
                    </Show>
                    <button type="button" class="totals" title="Show this turn's steps" on:click=move |_| mark()>
                        {move || Some(format::totals(&turn.read(), " · ")).filter(|totals| !totals.is_empty()).unwrap_or_else(|| "Steps".into())}
                    </button>
                </Thumbs>
            </Show>
            <Problem error=error_of(again) />
        </div>
    }
}
