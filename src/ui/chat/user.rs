//! Choosing whom the conversation is with.

use leptos::prelude::*;
use trace::shorten;

use super::state::Chat;
use crate::ui::{
    settings::use_settings,
    widgets::{Field, Menu},
};

#[component]
pub fn UserMenu(chat: Chat) -> impl IntoView {
    let settings = use_settings();
    let label = Signal::derive(move || match chat.new_user().or_else(|| chat.last_turn.get()?.user_id.clone()) {
        Some(user) if user == settings.user_id.get() => "User: you".into(),
        Some(user) => format!("User: {}", shorten(&user, 16)),
        None => "User".into(),
    });
    let is_open = RwSignal::new(false);
    let typed = RwSignal::new(settings.chosen_user.get_untracked());
    let has_turns = move || chat.last_turn.get().is_some();
    let choose = move |event: web_sys::SubmitEvent| {
        event.prevent_default();
        settings.chosen_user.set(typed.get_untracked().trim().into());
        is_open.set(false);
        // What one user has said must not reach the next.
        if untrack(has_turns) {
            chat.start_new();
        }
        super::composer::focus_message_box();
    };
    view! {
        <Menu label is_open>
            <form class="form" on:submit=choose>
                <Field label="User id" value=typed rows=1 placeholder="Empty for the default" />
                <p class="muted small">"Each user has their own user state, which lasts from one conversation to the next."</p>
                <div class="actions"><button class="primary">{move || if has_turns() { "Start a conversation as this user" } else { "Chat as this user" }}</button></div>
            </form>
        </Menu>
    }
}
