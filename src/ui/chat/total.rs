//! What the whole conversation has cost, also in turns that are not loaded.

use leptos::prelude::*;
use trace::format;

use super::{conversation::Scope, state::Chat};
use crate::{calls, ui::query::href};

#[component]
pub fn ConversationTotal(chat: Chat) -> impl IntoView {
    let conversation = chat.conversation;
    let ended_turns = Memo::new(move |_| {
        conversation.turns.read().iter().filter(|live| live.turn.read().status.is_finished()).count()
    });
    let loaded = LocalResource::new(move || {
        let scope = conversation.scope.get().filter(|_| ended_turns.get() > 0);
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
