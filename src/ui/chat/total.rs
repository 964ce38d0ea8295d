//! What the whole conversation has cost, also in turns that are not loaded.

use leptos::prelude::*;
use trace::{Status, format};

use super::{conversation::Scope, state::Chat};
use crate::{
    calls,
    ui::{query::href, tasks::latest},
};

#[component]
pub fn ConversationTotal(chat: Chat) -> impl IntoView {
    let conversation = chat.conversation;
    let resting_turns = Memo::new(move |_| {
        let turns = conversation.turns.read();
        turns.iter().map(|live| live.turn.read().status).filter(|&status| status != Status::Running).collect::<Vec<_>>()
    });
    let loaded = latest(move || {
        let scope = conversation.scope.get().filter(|_| !resting_turns.read().is_empty());
        async move {
            let Scope::Conversation(id) = scope? else { return None };
            Some((id.clone(), calls::conversation_total(id).await.ok()?))
        }
    });
    move || {
        let (id, total) =
            loaded.get()?.filter(|(id, _)| conversation.scope.get() == Some(Scope::Conversation(id.clone())))?;
        let figures = [
            format::count(total.turns, "turn"),
            format::tokens(total.input_tokens, total.output_tokens),
            format::spend(total.cost_usd, total.cost_incomplete, total.credits),
            format::duration(Some(total.runtime_ms)),
        ];
        Some(view! {
            <p class="conversation-total">
                <span>"Conversation: " {format::known(figures, " · ")}</span>
                <a class="onward" href=href("/traces", &[("conversation", id.as_str()), ("view", "conversation")])>"Conversation stats"</a>
            </p>
        })
    }
}
