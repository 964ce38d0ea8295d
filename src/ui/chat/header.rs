//! Above the chat: the agent picker, triggers, history, and what the reader should know about this agent.

use leptos::prelude::*;
use trace::{
    Turn,
    commands::{FireEvent, TriggerCard},
};

use super::Chat;
use crate::ui::{
    api::{self, Attempt, settle},
    calls, clock,
    query::href,
    shared::use_shared,
    widgets::{button, dynamic, field, link, menu, select, span, when},
};

fn history() -> AnyView {
    let (turns, attempt, now) = (RwSignal::new(None::<Vec<Turn>>), Attempt::new(), use_shared().now.get_untracked());
    attempt.run(async move { settle(calls::history().await).map(|latest| turns.set(Some(latest))) });
    let entry = move |turn: &Turn| {
        let about = [turn.agents.first().or(turn.project.as_ref()).cloned(), Some(clock::brief(turn.started_at, now))];
        view! {
            <a class="entry" href=href("/", &[("conversation", turn.conversation_id.as_deref().unwrap_or_default())])>
                {span("name", turn.title())}
                {span("muted small", about.into_iter().flatten().collect::<Vec<_>>().join(" · "))}
            </a>
        }
    };
    let list = move || match turns.read().as_deref() {
        None => Some(span("muted", "Loading…")),
        Some([]) => Some(span("muted", "No conversations yet. Send a message to start one.")),
        Some(turns) => Some(turns.iter().map(entry).collect_view().into_any()),
    };
    (link("entry", "/?follow=newest".into(), "Follow whichever is newest"), dynamic(list), attempt.problem()).into_any()
}

pub fn fire(chat: Chat, event: String, payload: String) -> impl Future<Output = api::Result<()>> {
    let id = chat.conversation_id();
    async move {
        let payload =
            serde_json::from_str(&payload).map_err(|error| format!("The payload is not valid JSON: {error}."))?;
        api::post("/api/v1/triggers", &FireEvent { event, payload, conversation_id: Some(id.clone()), user_id: None })
            .await?;
        chat.keep_in_url(&id);
        Ok(())
    }
}

fn trigger_form(chat: Chat, trigger: &TriggerCard, is_open: RwSignal<bool>) -> AnyView {
    let (payload, attempt, event) =
        (RwSignal::new(format!("{:#}", trigger.example)), Attempt::new(), trigger.event.clone());
    let submit = move || {
        let fired = fire(chat, event.clone(), payload.get_untracked());
        attempt.run(async move { fired.await.map(|()| is_open.set(false)) });
    };
    let fire = button("primary", format!("Fire {}", trigger.event), submit);
    view! { <div class="form">{field(&format!("Payload of {}", trigger.event), payload, 3)}<div class="actions">{fire}</div>{attempt.problem()}</div> }.into_any()
}

pub fn triggers(chat: Chat) -> Memo<Vec<TriggerCard>> {
    let roster = use_shared().roster;
    Memo::new(move |_| {
        let agent = chat.agent.get().filter(|_| !chat.is_outside.get()).map(|agent| agent.name);
        roster.read().triggers.iter().filter(|trigger| Some(&trigger.agent) == agent.as_ref()).cloned().collect()
    })
}

pub fn header(chat: Chat) -> AnyView {
    let (roster, triggers) = (use_shared().roster, triggers(chat));
    let options = Memo::new(move |_| {
        let label = |name: &str, kind: &str| {
            if kind == "agent" { name.into() } else { format!("{name} ({})", kind.replace('_', "-")) }
        };
        roster.read().agents.iter().map(|agent| (agent.name.clone(), label(&agent.name, &agent.kind))).collect()
    });
    let name = Signal::derive(move || chat.agent.get().map(|agent| agent.name).unwrap_or_default());
    let model = Memo::new(move |_| chat.agent.get().filter(|_| !chat.is_outside.get()).and_then(|agent| agent.model));
    let picker =
        move || select("Agent", options.into(), name, Callback::new(move |name| chat.picked_agent.set(Some(name))));
    let watched = move || span("name", if chat.follows_newest.get() { "Following the newest" } else { "Watching" });
    let forms = move |is_open| {
        triggers.read().iter().map(|trigger| trigger_form(chat, trigger, is_open)).collect_view().into_any()
    };
    let demo = move || {
        let [input, output] = roster.read().demo_rate;
        view! {
            <p class="demo">
                <strong>"Demo model."</strong>
                {format!(" It follows a few rules offline, and its costs are simulated at ${input} in and ${output} out per million tokens. For a real one, start with ")}
                <code>"--model openai:NAME"</code>" or "<code>"anthropic:NAME"</code>"."
            </p>
        }
        .into_any()
    };
    view! {
        <div class="bar">
            {when(move || !chat.is_outside.get(), picker)}
            {move || chat.is_outside.get().then(watched)}
            <span class="muted model">{move || model.get().map(|model| model.split_once(':').map_or(model.clone(), |(_, name)| name.into()))}</span>
            {when(move || !triggers.read().is_empty(), move || menu("Trigger", forms))}
            {menu("History", |_| history())}
            <button type="button" title="New conversation" on:click=move |_| chat.start_new()>"New"</button>
        </div>
        {when(move || model.read().as_deref() == Some("demo"), demo)}
    }
    .into_any()
}
