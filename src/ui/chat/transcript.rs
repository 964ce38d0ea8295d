//! The conversation as the user of the agent would see it.

use leptos::prelude::*;
use trace::{
    Status,
    commands::{AgentCard, ForkOrigin, TriggerCard},
    message::Role,
};

use super::{
    exchange::{Exchange, Question},
    sender::{Opening, Sender},
    state::Chat,
};
use crate::ui::widgets::{Markdown, Notice, dispatch_once};

#[component]
pub fn Transcript(chat: Chat) -> impl IntoView {
    let conversation = chat.conversation;
    let last_word = Memo::new(move |_| {
        let status = chat.last_turn.get()?.status;
        (status != Status::Running).then(|| format!("The last turn is {}.", status.as_str()))
    });
    view! {
        <Show when=move || conversation.earlier.read().is_some()>
            <button type="button" class="wide" on:click=move |_| conversation.load_earlier()>"Show earlier messages"</button>
        </Show>
        {move || chat.fork_origin.get().map(|origin| view! { <BeforeFork origin agent=chat.agent /> })}
        <For each=move || conversation.turns.get() key=|live| live.id.clone() let:live>
            <Exchange live chat />
        </For>
        <Show when=move || conversation.turns.read().is_empty()><Empty chat /></Show>
        <p class="unseen" role="status">{last_word}</p>
    }
}

/// What was said in the original conversation, which the fork's model has read too.
#[component]
fn BeforeFork(origin: ForkOrigin, agent: Memo<Option<AgentCard>>) -> impl IntoView {
    let message = |(role, text): (Role, String)| match role {
        Role::User => view! { <Question text /> }.into_any(),
        _ => view! { <div class="bubble"><Markdown source=text /></div> }.into_any(),
    };
    let divider = move || match agent.get().and_then(|agent| agent.model) {
        Some(usual) if usual != origin.model => format!("Forked onto {}. New messages go to {usual}.", origin.model),
        _ => "Forked here".into(),
    };
    view! {
        <div class="before-fork">
            {origin.earlier_messages.into_iter().map(message).collect_view()}
            <p class="divider">{divider}</p>
        </div>
    }
}

#[component]
fn Empty(chat: Chat) -> impl IntoView {
    let conversation = chat.conversation;
    let loaded = Memo::new(move |_| conversation.loaded.get());
    move || {
        match loaded.get() {
        _ if chat.follows_newest.get() => view! {
            <Notice title="Waiting for a turn"><a href="/connect">"Connect an agent, and its next turn appears here."</a></Notice>
        }
        .into_any(),
        Some(Err(error)) => view! {
            <Notice title=error.to_string()>
                <button type="button" on:click=move |_| conversation.load(None)>"Try again"</button>
            </Notice>
        }
        .into_any(),
        Some(Ok(())) => chat.agent.get().map(|agent| view! { <Welcome agent triggers=chat.triggers.get() /> }).into_any(),
        None => ().into_any(),
    }
    }
}

#[component]
fn Welcome(agent: AgentCard, triggers: Vec<TriggerCard>) -> impl IntoView {
    let sender = expect_context::<Sender>();
    let advice =
        if agent.prompts.is_empty() && triggers.is_empty() { "Type a message below." } else { "Try one of these:" };
    let suggestion = |label: String, opening: Opening| {
        let is_event = matches!(opening, Opening::Event { .. });
        view! { <button type="button" class="prompt" class:event=is_event on:click=move |_| dispatch_once(sender.start, opening.clone())>{label}</button> }
    };
    let prompts = agent.prompts.into_iter().map(|text| suggestion(text.clone(), Opening::Message(text, Vec::new())));
    let events = triggers.into_iter().map(|TriggerCard { event, example, .. }| {
        suggestion(format!("Fire the {event} trigger"), Opening::Event { name: event, payload: example.to_string() })
    });
    view! {
        <div class="welcome" data-anchor="">
            <p class="muted">{agent.description} " " {advice}</p>
            {prompts.chain(events).collect_view()}
        </div>
    }
}
