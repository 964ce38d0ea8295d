//! The conversation as the user of the agent would see it.

use std::sync::Arc;

use leptos::{html, prelude::*};
use trace::{Kind, Span, Status, Turn, format, outline::Item};

use super::{Chat, composer::Sender, header};
use crate::ui::{
    live_turn::LiveTurn,
    steps::{Panel, decision, whole_output},
    widgets::{
        button, closest, dynamic, has_selection, images, link, long_text, markdown, notice, scroll_to, span, when,
    },
};

/// A turn that says more than this has the rest in its steps.
const MOST_SHOWN: usize = 50;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Shown {
    Message(usize),
    Images(usize),
    Pause(usize),
}

fn shown_in_chat<'a>(live: &LiveTurn, spans: &'a [Arc<Span>]) -> Vec<Shown> {
    let choose = |(at, it): (usize, &'a Arc<Span>)| match it.kind {
        Kind::Message if !it.folded && !live.is_in_member(it) => Some((it.order(), Shown::Message(at))),
        _ if it.image_count > 0 => Some((it.order(), Shown::Images(at))),
        _ if it.status == Status::Paused && it.awaits_decision(spans) => Some((it.order(), Shown::Pause(at))),
        _ => None,
    };
    let mut shown: Vec<_> = spans.iter().enumerate().filter_map(choose).collect();
    shown.sort_by_key(|(order, _)| *order);
    shown.split_off(shown.len().saturating_sub(MOST_SHOWN)).into_iter().map(|(_, shown)| shown).collect()
}

fn answer(text: Signal<String>) -> AnyView {
    view! { <div class="bubble answer" hidden=move || text.read().is_empty()>{markdown(text, None.into()).0}</div> }
        .into_any()
}

fn exchange(live: LiveTurn, chat: Chat, panel: Panel) -> AnyView {
    let (turn, live) = (Signal::<Arc<Turn>>::from(live.turn.clone()), StoredValue::new(live));
    let shown = Memo::new(move |_| live.with_value(|live| live.with_spans(|spans| shown_in_chat(live, spans))));
    let part = move |shown: Shown| match (shown, live.get_value()) {
        (Shown::Message(at), live) => answer(whole_output(&live.cell(at), true.into()).into()),
        (Shown::Images(at), live) => images(&live.cell(at).span.read_untracked()),
        (Shown::Pause(at), live) => {
            let it = live.cell(at).span.get_untracked();
            let arguments =
                it.input_preview.as_ref().map(|input| view! { <p class="code">{input.with_ellipsis()}</p> });
            view! { <div class="bubble pause"><p>"Run "<strong>{it.name.clone()}</strong>"?"</p>{arguments}{decision(&it, turn.read_untracked().origin)}</div> }.into_any()
        }
    };
    let is_spoken = Memo::new(move |_| {
        let has_text = |at: usize| {
            live.with_value(|live| live.cell(at))
                .span
                .with(|it| it.output_preview.is_some() || it.status == Status::Running)
        };
        shown.read().iter().any(|shown| matches!(shown, Shown::Message(at) if has_text(*at)))
    });
    let is_thinking = move || {
        let is_writing = |shown: &Shown| matches!(shown, Shown::Message(at) if live.get_value().cell(*at).span.read().status == Status::Running);
        turn.read().status == Status::Running && !shown.read().iter().any(is_writing)
    };
    let opening = Memo::new(move |_| (turn.read().user_message.clone(), turn.read().trigger.clone()));
    let ending = Memo::new(move |_| {
        let turn = turn.read();
        let stopped = (turn.status == Status::Cancelled).then(|| "Stopped.".to_owned());
        turn.status
            .is_finished()
            .then(|| (turn.error.clone().or(stopped), turn.status == Status::Cancelled, format::totals(&turn, " · ")))
    });
    let mark = move || {
        let id = live.read_value().id.clone();
        chat.following[1].set(chat.conversation.turns.read_untracked().last().is_some_and(|last| last.id == id));
        panel.set_open(&id, Item::Top, true);
        panel.marked_turn.set(Some(id));
    };
    let element = NodeRef::<html::Div>::new();
    Effect::new(move || {
        let is_found = chat.conversation.found.read().as_ref() == Some(&live.read_value().id);
        if let Some(element) = element.get().filter(|_| is_found) {
            let is_following = move || chat.following[0].try_get_untracked().unwrap_or(true);
            request_animation_frame(move || {
                if !is_following() {
                    scroll_to(&element, web_sys::ScrollLogicalPosition::Nearest);
                }
            });
        }
    });
    let on_click = move |event: web_sys::MouseEvent| {
        if closest(&event, ".answer").is_some() && closest(&event, "a").is_none() && !has_selection() {
            mark();
        }
    };
    let asked = move || match opening.get() {
        (_, Some(event)) => Some(view! { <p class="event">"Event "{span("code", event)}</p> }.into_any()),
        (text, None) => {
            text.map(|text| view! { <p class="bubble question">{long_text(text.into(), 2_000)}</p> }.into_any())
        }
    };
    let ended = move || {
        ending.get().map(|(error, was_stopped, totals)| {
            let error = error.map(|error| view! { <p class="bubble" class:failed=!was_stopped class:muted=was_stopped>{error}</p> });
            view! { {error}<button type="button" class="totals" title="Show this turn's steps" on:click=move |_| mark()>{totals}</button> }.into_any()
        })
    };
    view! {
        <div class="exchange" node_ref=element on:click=on_click>
            {dynamic(asked)}
            <For each=move || shown.get() key=|shown| *shown children=part />
            {when(move || !is_spoken.get(), move || answer(Signal::derive(move || turn.read().final_text.clone().unwrap_or_default())))}
            {when(is_thinking, || span("shimmer", "thinking..."))}
            {dynamic(ended)}
        </div>
    }
    .into_any()
}

fn welcome(chat: Chat, sender: Sender) -> AnyView {
    let triggers = header::triggers(chat);
    dynamic(move || {
        let agent = chat.agent.get()?;
        let prompt =
            |text: String| button("prompt", text.clone(), move || sender.attempt.run(sender.send(text.clone())));
        let trigger = |it: trace::commands::TriggerCard| {
            button("prompt event", format!("Fire the {} trigger", it.event), move || {
                sender.attempt.run(header::fire(chat, it.event.clone(), it.example.to_string()))
            })
        };
        let prompts: Vec<_> =
            agent.prompts.into_iter().map(prompt).chain(triggers.get().into_iter().map(trigger)).collect();
        let advice = if prompts.is_empty() { "Type a message below." } else { "Try one of these:" };
        Some(
            view! { <div class="welcome"><p class="muted">{agent.description}" "{advice}</p>{prompts}</div> }
                .into_any(),
        )
    })
}

pub fn transcript(chat: Chat, panel: Panel) -> AnyView {
    let (conversation, sender) = (chat.conversation, expect_context::<Sender>());
    let state = Memo::new(move |_| {
        conversation.turns.read().is_empty().then(|| (chat.follows_newest.get(), conversation.loaded.get()))
    });
    let empty = move || match state.get()? {
        (true, _) => Some(notice(
            "Waiting for a turn",
            link("", "/connect".into(), "Connect an agent, and its next turn appears here."),
        )),
        (_, Some(Err(error))) => Some(notice(error, button("", "Try again", move || conversation.load(None)))),
        (_, Some(Ok(()))) => Some(untrack(|| welcome(chat, sender))),
        (_, None) => None,
    };
    let last_word = Memo::new(move |_| {
        let turn = conversation.turns.read().last()?.turn.get();
        (turn.status != Status::Running).then(|| format!("The last turn is {}.", turn.status.as_str()))
    });
    view! {
        <For each=move || conversation.turns.get() key=|live| live.id.clone() children=move |live| exchange(live, chat, panel) />
        {dynamic(empty)}
        <p class="unseen" role="status">{last_word}</p>
    }
    .into_any()
}
