//! Above the chat: the agent picker, triggers, history, and what the reader should know about this agent.

use leptos::prelude::*;
use trace::{
    ConversationEntry,
    commands::{AgentCard, AgentKind, TriggerCard},
    format,
};

use super::{
    sender::{Opening, Sender},
    state::Chat,
};
use crate::{
    calls,
    ui::{
        clock,
        lazy::{split_off, when_fetched},
        query::href,
        shared::use_shared,
        widgets::{Field, Loaded, Menu, Select, dispatch_once, on_success},
    },
};

split_off!(details, fetch_history: fn() -> AnyView = || view! { <History /> }.into_any());

const HISTORY_PAGE: usize = 50;

fn picker_option(agent: &AgentCard) -> (String, String) {
    let kind = match agent.kind {
        AgentKind::Agent => "",
        AgentKind::Team => " (team)",
        AgentKind::Agno => " (agno)",
        AgentKind::AgUi => " (ag-ui)",
        AgentKind::Program => " (program)",
    };
    (agent.name.clone(), format!("{}{kind}", agent.name))
}

#[component]
pub fn Header(chat: Chat) -> impl IntoView {
    let shared = use_shared();
    let roster = shared.roster;
    let options = Memo::new(move |_| {
        let none_yet = chat.lost_agent.get().map(|_| (String::new(), "Choose an agent".into()));
        none_yet.into_iter().chain(roster.read().agents.iter().map(picker_option)).collect::<Vec<_>>()
    });
    let lost = move |name: String| {
        view! { <p class="banner warning" role="alert">"This conversation was with " <strong>{name}</strong> ", which is not in the configuration. Choose an agent to go on with."</p> }
    };
    let name = Signal::derive(move || chat.agent.get().map(|agent| agent.name).unwrap_or_default());
    // A fork may run on another model than its agent's.
    let model = Memo::new(move |_| {
        let is_at_fork =
            chat.last_turn.get().is_some_and(|turn| turn.forked_from.is_some()) && chat.picked_agent.read().is_none();
        let forks = chat.fork_origin.get().filter(|_| is_at_fork).map(|origin| origin.model);
        forks.or_else(|| chat.agent.get()?.model).filter(|_| !chat.is_outside.get())
    });
    let model_name =
        move || model.get().map(|model| model.split_once(':').map_or(model.clone(), |(_, name)| name.into()));
    let watching = move || view! { <span class="name">{move || if chat.follows_newest.get() { "Following the newest" } else { "Watching" }}</span> };
    let shows_triggers = RwSignal::new(false);
    on_success(expect_context::<Sender>().start, move |_| shows_triggers.set(false));
    view! {
        <div class="bar">
            <Show when=move || !chat.is_outside.get() && shared.chat_refusal().is_none() fallback=watching>
                <Select name="Agent" options value=name choose=Callback::new(move |name| chat.picked_agent.set(Some(name))) />
            </Show>
            <span class="muted model">{model_name}</span>
            <Show when=move || !chat.triggers.read().is_empty()>
                <Menu label="Trigger" is_open=shows_triggers>
                    {chat.triggers.get().into_iter().map(|trigger| view! { <TriggerForm trigger /> }).collect_view()}
                </Menu>
            </Show>
            <Menu label="History">{when_fetched(fetch_history(), |show| show())}</Menu>
            <button type="button" title="New conversation" on:click=move |_| chat.start_new()>"New"</button>
        </div>
        {move || chat.lost_agent.get().map(lost)}
        <Show when=move || model.read().as_deref() == Some("demo")><DemoNote /></Show>
    }
}

#[component]
fn DemoNote() -> impl IntoView {
    let [input, output] = use_shared().roster.read_untracked().demo_rate;
    view! {
        <p class="demo">
            <strong>"Demo model."</strong>
            " It follows a few rules offline, and its costs are simulated"
            <span class="roomy">
                {format!(" at ${input} in and ${output} out per million tokens. For a real one, start with ")}
                <code>"--model openai:NAME"</code> " or the like"
            </span>
            "."
        </p>
    }
}

#[component]
fn TriggerForm(trigger: TriggerCard) -> impl IntoView {
    let sender = expect_context::<Sender>();
    let payload = RwSignal::new(format!("{:#}", trigger.example));
    let name = trigger.event.clone();
    let fire =
        move |_| dispatch_once(sender.start, Opening::Event { name: name.clone(), payload: payload.get_untracked() });
    view! {
        <div class="form">
            <Field label=format!("Payload of {}", trigger.event) value=payload rows=3 />
            {trigger.schedule.map(|schedule| view! { <p class="muted small">"It also fires on the schedule " <code>{schedule}</code> ", in UTC."</p> })}
            <div class="actions">
                <button type="button" class="primary" on:click=fire>{format!("Fire {}", trigger.event)}</button>
            </div>
        </div>
    }
}

#[component]
fn History() -> impl IntoView {
    let now = use_shared().now.get_untracked();
    let entry = move |entry: ConversationEntry| {
        let about =
            [entry.agent.unwrap_or_default(), format::count(entry.turns, "turn"), clock::brief(entry.last_at, now)];
        view! {
            <a class="entry" href=href("/", &[("conversation", &entry.id)])>
                <span class="name">{entry.title}</span>
                <span class="muted small">{format::known(about, " · ")}</span>
            </a>
        }
    };
    let most = RwSignal::new(HISTORY_PAGE);
    let resource = LocalResource::new(move || calls::history(most.get()));
    let has_more = move || matches!(&*resource.read(), Some(Ok((_, true))));
    view! {
        <a class="entry" href="/?follow=newest">"Follow whichever is newest"</a>
        <Loaded resource waiting="Loading…" let:found>
            {found.0.is_empty().then(|| view! { <span class="muted">"No conversations yet. Send a message to start one."</span> })}
            {found.0.into_iter().map(entry).collect_view()}
        </Loaded>
        <button type="button" class="wide" hidden=move || !has_more() on:click=move |_| *most.write() += HISTORY_PAGE>"Show older conversations"</button>
    }
}
