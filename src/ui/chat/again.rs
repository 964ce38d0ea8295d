//! Asking a turn's message again, as it was or in other words.

use std::sync::Arc;

use leptos::{html, prelude::*};
use trace::{MASK, Origin, Status, Turn, commands::Fork};

use super::{
    composer::focus_message_box,
    sender::{Opening, Sender},
    state::Chat,
};
use crate::{
    calls,
    ui::{
        api,
        query::href,
        settings::use_settings,
        widgets::{Field, dispatch_once, focus_within, on_success},
    },
};

/// Forks the conversation at this turn, and goes to the fork. Its input is the new message, if there is one.
pub type AskAgain = Action<Option<String>, api::Result<Turn>>;

pub fn ask_again(chat: Chat, turn: Signal<Arc<Turn>>) -> AskAgain {
    let step_mode = use_settings().step_mode;
    let action = Action::new_local(move |message: &Option<String>| {
        let change =
            Fork { message: message.clone(), step_mode: step_mode.get_untracked().then_some(true), ..Fork::default() };
        calls::ask_again(turn.read_untracked().id.clone(), change)
    });
    on_success(action, move |fork| {
        focus_message_box();
        chat.query.go(href("/", &[("conversation", fork.conversation_id.unwrap_or_default())]))
    });
    action
}

/// An answer stays in its conversation, so another try at it is a fork. A last turn that gave none is sent once more.
#[component]
pub fn RetryButton(chat: Chat, turn: Signal<Arc<Turn>>, has_images: Signal<bool>, again: AskAgain) -> impl IntoView {
    let sender = expect_context::<Sender>();
    let text_to_resend = Memo::new(move |_| {
        let turn = turn.read();
        let is_last = chat.last_turn.get().is_some_and(|last| last.id == turn.id);
        let stays_here = turn.origin == Origin::Remote || is_last && turn.status != Status::Ok;
        let is_whole = |text: &String| !turn.shortened && !has_images.get() && !text.contains(MASK);
        turn.user_message.clone().filter(|text| stays_here && is_whole(text))
    });
    let retry = move |event: web_sys::MouseEvent| match text_to_resend.get_untracked() {
        _ if event.detail() > 1 => {}
        Some(text) => dispatch_once(sender.start, Opening::Message(text, Vec::new())),
        None => dispatch_once(again, None),
    };
    let title = move || if text_to_resend.read().is_some() { "Send the message again" } else { "Ask again, in a fork" };
    view! { <button type="button" class="text" title=title on:click=retry>"Retry"</button> }
}

#[component]
pub fn MessageEditor(original: String, again: AskAgain, close: Callback<()>) -> impl IntoView {
    let text = RwSignal::new(original.clone());
    let holder = NodeRef::<html::Div>::new();
    request_animation_frame(move || focus_within(holder, "textarea"));
    let fork =
        Callback::new(move |()| dispatch_once(again, Some(text.get_untracked()).filter(|text| *text != original)));
    let on_key = move |event: web_sys::KeyboardEvent| match event.key().as_str() {
        "Escape" => close.run(()),
        "Enter" if event.ctrl_key() || event.meta_key() => fork.run(()),
        _ => {}
    };
    view! {
        <div class="form rewording" node_ref=holder on:keydown=on_key>
            <Field label="Edited text" value=text rows=3 />
            <div class="actions">
                <button type="button" class="primary" on:click=move |_| fork.run(())>"Fork with this text"</button>
                <button type="button" on:click=move |_| close.run(())>"Cancel"</button>
            </div>
        </div>
    }
}
