//! The Chat page: a conversation beside its steps.

mod composer;
mod conversation;
mod header;
mod transcript;

use conversation::{Conversation, Scope};
use leptos::prelude::*;
use trace::{Origin, commands::AgentCard};

use super::{
    detail::detail_panel,
    query::{Query, href},
    shared::use_shared,
    steps::{Panel, Selection, Tree, move_by_keys, turn_card},
    widgets::{button, checkbox, follow_bottom, notice, set_title, when},
};

/// What the parts of the page share.
#[derive(Clone, Copy)]
struct Chat {
    query: Query,
    conversation: Conversation,
    follows_newest: Memo<bool>,
    /// The agent that the next message goes to.
    agent: Memo<Option<AgentCard>>,
    picked_agent: RwSignal<Option<String>>,
    /// The conversation is another program's, and can only be watched.
    is_outside: Memo<bool>,
    /// The id that a new conversation will get.
    fresh_id: RwSignal<Option<String>>,
    /// Whether the chat and the steps each follow new content.
    following: [RwSignal<bool>; 2],
}

fn random_id() -> String {
    (0..3).map(|_| format!("{:08x}", (js_sys::Math::random() * f64::from(u32::MAX)) as u32)).collect()
}

impl Chat {
    fn start() -> Self {
        let (query, roster) = (Query::of_page("/"), use_shared().roster);
        let (fresh_id, picked_agent) = (RwSignal::new(None), RwSignal::new(None::<String>));
        let named = Memo::new(move |_| {
            query.get("conversation").map(Scope::Conversation).or(query.get("turn").map(Scope::Turn))
        });
        Effect::new(move |_| named.read().is_none().then(|| fresh_id.set(Some(random_id()))));
        let follows_newest = Memo::new(move |_| query.get("follow").is_some());
        let conversation = Conversation::open(
            Memo::new(move |_| named.get().or_else(|| fresh_id.get().map(Scope::Conversation))),
            follows_newest,
        );
        let last = Memo::new(move |_| {
            conversation
                .turns
                .read()
                .last()
                .map(|live| live.turn.with(|turn| (turn.origin, turn.agents.first().cloned())))
        });
        let agent = Memo::new(move |_| {
            let (roster, wanted) = (roster.read(), picked_agent.get().or_else(|| last.get()?.1));
            roster.agents.iter().find(|agent| Some(&agent.name) == wanted.as_ref()).or(roster.agents.first()).cloned()
        });
        // A link to a turn opens its whole conversation.
        Effect::new(move || {
            let Some(turn) = query.get("turn").and_then(|id| Some(conversation.find(&id)?.turn.get())) else { return };
            if let Some(id) = &turn.conversation_id {
                conversation.seek(turn.clone());
                query.set(&[("turn", ""), ("conversation", id)]);
            }
        });
        let following = [RwSignal::new(true), RwSignal::new(true)];
        let is_outside =
            Memo::new(move |_| follows_newest.get() || last.get().is_some_and(|(origin, _)| !origin.is_own()));
        let chat = Self { query, conversation, follows_newest, agent, picked_agent, is_outside, fresh_id, following };
        Effect::new(move || {
            if conversation.scope.get() != fresh_id.get_untracked().map(Scope::Conversation) {
                picked_agent.set(None);
            }
            chat.jump_to_latest();
        });
        chat
    }

    fn jump_to_latest(self) {
        self.following.iter().for_each(|following| following.set(true));
    }

    fn conversation_id(self) -> String {
        self.conversation.scope.get_untracked().map(|scope| scope.pair().1.into()).unwrap_or_default()
    }

    /// Puts a new conversation into the URL once it has a turn, so that reloading keeps it.
    fn keep_in_url(self, id: &str) {
        self.query.set(&[("conversation", id)]);
        self.jump_to_latest();
    }

    fn start_new(self) {
        self.picked_agent.set(self.agent.get_untracked().map(|agent| agent.name));
        self.fresh_id.set(Some(random_id()));
        self.query.go("/".into());
    }
}

#[component]
pub fn ChatPage() -> impl IntoView {
    set_title("Chat");
    let (chat, selected) = (Chat::start(), RwSignal::new(None::<Selection>));
    let conversation = chat.conversation;
    composer::Sender::provide(chat);
    let panel =
        Panel::provide(Memo::new(move |_| selected.get()), Callback::new(move |selection| selected.set(selection)));
    Effect::new(move || {
        let is_last = |id: &_| conversation.turns.read_untracked().last().is_some_and(|last| last.id == *id);
        if let Some(id) = conversation.found.get().filter(|id| !is_last(id)) {
            chat.following.iter().for_each(|following| following.set(false));
            // Once the cards of the turns before it are there.
            request_animation_frame(move || drop(panel.marked_turn.try_set(Some(id))));
        }
    });
    let is_loading = move || conversation.scope.read().is_some() && conversation.loaded.read().is_none();
    let traces =
        move || conversation.scope.read().as_ref().map_or("/traces".into(), |scope| href("/traces", &[scope.pair()]));
    let has_plumbing = move || conversation.turns.read().iter().any(|live| live.turn.read().origin != Origin::BuiltIn);
    let empty = || {
        notice(
            "No steps yet",
            "Send a message, and each model call, tool call and change of state appears here as it happens.",
        )
    };
    let steps = view! {
        {when(move || conversation.earlier.read().is_some(), move || button("wide", "Load earlier turns", move || conversation.load_earlier()))}
        <For each=move || conversation.turns.get() key=|live| live.id.clone() children=|live| turn_card(Tree::of(live)) />
        {when(move || conversation.turns.read().is_empty() && !is_loading(), empty)}
    };
    view! {
        <main class="chat-page">
            <section class="chat" aria-label="Chat">
                {header::header(chat)}
                {follow_bottom("Transcript", chat.following[0], transcript::transcript(chat, panel))}
                {composer::composer(chat)}
            </section>
            <section class="steps" aria-label="Agent Steps" data-keys="" on:keydown=move_by_keys>
                <div class="bar">
                    <h2>"Agent Steps"</h2>
                    {when(has_plumbing, move || checkbox("Raw spans", panel.is_raw.into(), Callback::new(move |is_raw| panel.is_raw.set(is_raw))))}
                    {panel.fold_buttons(move || conversation.turns.read().iter().map(|live| live.id.clone()).collect())}
                    <a class="onward" href=traces>"Open conversation traces"</a>
                </div>
                {follow_bottom("Steps", chat.following[1], steps.into_any())}
            </section>
            {detail_panel(move |id| conversation.find(id))}
        </main>
    }
    .into_any()
}
