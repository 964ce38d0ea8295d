//! Starts a turn, from the message box, a suggested prompt or a trigger.

use leptos::prelude::*;
use trace::{
    Image,
    commands::{FireEvent, LONGEST_MESSAGE, SendMessage},
    format,
};

use super::state::Chat;
use crate::{
    calls::{self, CallError},
    ui::{api, settings::use_settings, shared::use_shared, widgets::on_success},
};

#[derive(Clone)]
pub enum Opening {
    Message(String, Vec<Image>),
    Event { name: String, payload: String },
}

#[derive(Clone)]
pub struct Started {
    conversation_id: String,
    pub opening: Opening,
}

#[derive(Clone, Copy)]
pub struct Sender {
    pub start: Action<Opening, api::Result<Started>>,
}

fn check_length(text: &str) -> api::Result<()> {
    let cause = match text.chars().count() {
        _ if text.trim().is_empty() => "The message is empty. Type something first.".into(),
        length if length > LONGEST_MESSAGE => {
            let [length, limit] = [length, LONGEST_MESSAGE].map(|count| format::number(Some(count as u64)));
            format!("The message is too long: {length} characters, and the limit is {limit}.")
        }
        _ => return Ok(()),
    };
    Err(CallError::Refused(cause))
}

/// `how` is a message that lacks only its content.
async fn start(conversation_id: String, opening: Opening, how: SendMessage) -> api::Result<Started> {
    match opening.clone() {
        Opening::Message(text, images) => {
            if images.is_empty() || !text.trim().is_empty() {
                check_length(&text)?;
            }
            calls::send_message(conversation_id.clone(), SendMessage { text, images, ..how }).await?;
        }
        Opening::Event { name, payload } => {
            let payload = serde_json::from_str(&payload)
                .map_err(|error| CallError::Refused(format!("The payload is not valid JSON: {error}.")))?;
            calls::fire(FireEvent {
                event: name,
                payload,
                conversation_id: Some(conversation_id.clone()),
                user_id: how.user_id,
            })
            .await?;
        }
    }
    Ok(Started { conversation_id, opening })
}

impl Sender {
    pub fn provide(chat: Chat) {
        let settings = use_settings();
        let how = move || SendMessage {
            agent: chat.agent.get().map(|agent| agent.name),
            user_id: chat.new_user(),
            step_mode: chat.can_pause() && settings.step_mode.get(),
            debug: settings.debug_level.get().parse().ok(),
            ..SendMessage::default()
        };
        let answers = use_shared().answers;
        let start = Action::new_local(move |opening: &Opening| {
            let (conversation_id, opening, mut how) = (chat.conversation_id(), opening.clone(), untrack(how));
            let is_server_known = answers.get_untracked() > 0;
            let user_if_shared = untrack(|| chat.new_user_where(true));
            async move {
                // A message can be sent before the page has learnt whether several people use the server.
                if !is_server_known && calls::roster().await?.1.is_shared {
                    how.user_id = user_if_shared;
                }
                start(conversation_id, opening, how).await
            }
        });
        on_success(start, move |started| {
            if started.conversation_id == chat.conversation_id() {
                chat.keep_in_url(&started.conversation_id);
            }
        });
        provide_context(Self { start });
    }
}
