//! What the parts of the Chat page share.

use std::sync::Arc;

use leptos::prelude::*;
use trace::{
    Turn,
    commands::{AgentCard, AgentKind, ForkOrigin, TriggerCard},
};

use super::conversation::{Conversation, Scope};
use crate::{
    calls,
    ui::{
        query::Query,
        settings::{Settings, random_id, use_settings},
        shared::use_shared,
        tasks::latest,
    },
};

#[derive(Clone, Copy)]
pub struct Chat {
    pub query: Query,
    pub conversation: Conversation,
    pub last_turn: Signal<Option<Arc<Turn>>>,
    pub follows_newest: Memo<bool>,
    /// The agent that the next message goes to.
    pub agent: Memo<Option<AgentCard>>,
    /// The conversation's agent, while the configuration has none of that name and no other is picked.
    pub lost_agent: Memo<Option<String>>,
    pub picked_agent: RwSignal<Option<String>>,
    pub triggers: Memo<Vec<TriggerCard>>,
    /// The conversation is another program's, and can only be watched.
    pub is_outside: Memo<bool>,
    /// Set if the conversation began as a fork.
    pub fork_origin: Memo<Option<ForkOrigin>>,
    /// The id that a new conversation will get.
    fresh_id: RwSignal<Option<String>>,
    settings: Settings,
    is_shared: Signal<bool>,
    pub transcript_follows: RwSignal<bool>,
    pub steps_follow: RwSignal<bool>,
}

fn fork_origin(conversation: Conversation) -> Memo<Option<ForkOrigin>> {
    let fork_id = Memo::new(move |_| {
        let first = conversation.turns.read().first()?.turn.get();
        first.forked_from.as_ref().map(|_| first.id.clone())
    });
    let loaded = latest(move || {
        let id = fork_id.get();
        async move { Some((id.clone(), calls::fork_origin(id?).await.ok()?)) }
    });
    Memo::new(move |_| loaded.get().flatten().filter(|(id, _)| *id == fork_id.get()).map(|(_, origin)| origin))
}

impl Chat {
    pub fn start() -> Self {
        let query = Query::of_page("/");
        let roster = use_shared().roster;
        let fresh_id = RwSignal::new(None);
        let picked_agent = RwSignal::new(None::<String>);
        let named = Memo::new(move |_| {
            query.get("conversation").map(Scope::Conversation).or(query.get("turn").map(Scope::Turn))
        });
        Effect::new(move || {
            if named.read().is_none() {
                fresh_id.set(Some(random_id()));
            }
        });
        let follows_newest = Memo::new(move |_| query.get("follow").is_some());
        let chosen = Memo::new(move |_| named.get().or_else(|| fresh_id.get().map(Scope::Conversation)));
        let conversation = Conversation::open(chosen, follows_newest);
        let last_turn = Signal::derive(move || conversation.turns.read().last().map(|live| live.turn.get()));
        let last_agent = Memo::new(move |_| last_turn.get()?.agents.first().cloned());
        let is_outside =
            Memo::new(move |_| follows_newest.get() || last_turn.get().is_some_and(|turn| !turn.origin.is_own()));
        let wanted_agent = Memo::new(move |_| picked_agent.get().or_else(|| last_agent.get()));
        let agent = Memo::new(move |_| {
            let (wanted, agents) = (wanted_agent.get(), &roster.read().agents);
            let first = agents.first().filter(|_| wanted.is_none() || is_outside.get() || last_turn.get().is_none());
            agents.iter().find(|agent| Some(&agent.name) == wanted.as_ref()).or(first).cloned()
        });
        let lost_agent = Memo::new(move |_| {
            wanted_agent.get().filter(|_| agent.read().is_none() && !roster.read().agents.is_empty())
        });
        let triggers = Memo::new(move |_| {
            let agent = agent.get().filter(|_| !is_outside.get()).map(|agent| agent.name);
            roster.read().triggers.iter().filter(|trigger| Some(&trigger.agent) == agent.as_ref()).cloned().collect()
        });
        // A link to a turn opens its whole conversation.
        if let Some((turn_id, id)) = untrack(|| query.get("turn").zip(query.get("conversation"))) {
            conversation.seek(&turn_id, &id);
        }
        Effect::new(move || {
            let Some(Scope::Turn(turn_id)) = named.get().filter(|_| !follows_newest.get()) else { return };
            if let Some(id) = conversation.find(&turn_id).and_then(|live| live.turn.read().conversation_id.clone()) {
                conversation.seek(&turn_id, &id);
                let selected_turn = if untrack(|| query.get("span")).is_some() { turn_id.as_str() } else { "" };
                query.set(&[("turn", selected_turn), ("conversation", &id)]);
            }
        });
        let chat = Self {
            query,
            conversation,
            last_turn,
            follows_newest,
            agent,
            lost_agent,
            picked_agent,
            triggers,
            is_outside,
            fork_origin: fork_origin(conversation),
            fresh_id,
            settings: use_settings(),
            is_shared: Signal::derive(move || roster.read().is_shared),
            transcript_follows: RwSignal::new(true),
            steps_follow: RwSignal::new(true),
        };
        Effect::new(move || {
            if conversation.scope.get() != fresh_id.get_untracked().map(Scope::Conversation) {
                picked_agent.set(None);
            }
            chat.set_following(true);
        });
        chat
    }

    /// Whether both the transcript and the steps follow new content.
    pub fn set_following(self, is_following: bool) {
        self.transcript_follows.set(is_following);
        self.steps_follow.set(is_following);
    }

    /// Whether the server runs the agent's own loop.
    pub fn is_built_in(self) -> bool {
        self.agent.read().as_ref().is_none_or(|agent| agent.model.is_some())
    }

    pub fn can_pause(self) -> bool {
        self.is_built_in() || self.agent.read().as_ref().is_some_and(|agent| agent.kind == AgentKind::Program)
    }

    /// Whom the next message is from. `None` leaves it to the conversation, which keeps its user.
    pub fn new_user(self) -> Option<String> {
        self.new_user_where(self.is_shared.get())
    }

    pub fn new_user_where(self, is_shared: bool) -> Option<String> {
        let chosen = Some(self.settings.chosen_user.get()).filter(|user| !user.is_empty());
        let this_browser = || is_shared.then(|| self.settings.user_id.get());
        chosen.or_else(this_browser).filter(|_| self.last_turn.get().is_none_or(|turn| turn.user_id.is_none()))
    }

    pub fn conversation_id(self) -> String {
        self.conversation.scope.get_untracked().map(|scope| scope.pair().1.into()).unwrap_or_default()
    }

    /// Puts a new conversation into the URL once it has a turn, so that reloading keeps it.
    pub fn keep_in_url(self, id: &str) {
        self.query.set(&[("conversation", id)]);
        self.set_following(true);
    }

    pub fn start_new(self) {
        self.picked_agent.set(self.agent.get_untracked().map(|agent| agent.name));
        self.fresh_id.set(Some(random_id()));
        self.query.go("/".into());
    }
}
