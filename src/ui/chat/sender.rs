//! Starts a turn, from the message box, a suggested prompt or a trigger.

use leptos::prelude::*;
use trace::{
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
    Message(String),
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
    pub debug: RwSignal<String>,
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

/// `how` is a message that lacks only its text.
async fn start(conversation_id: String, opening: Opening, how: SendMessage) -> api::Result<Started> {
    match opening.clone() {
        Opening::Message(text) => {
            check_length(&text)?;
            calls::send_message(conversation_id.clone(), SendMessage { text, ..how }).await?;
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
        let (roster, settings) = (use_shared().roster, use_settings());
        let debug = RwSignal::<String>::default();
        let how = move || {
            // A conversation that has a user keeps them.
            let needs_user = roster.read().is_shared && chat.last_turn.get().is_none_or(|turn| turn.user_id.is_none());
            SendMessage {
                text: String::new(),
                images: Vec::new(),
                agent: chat.agent.get().map(|agent| agent.name),
                user_id: if needs_user { Some(settings.user_id.get()) } else { None },
                step_mode: chat.can_pause() && settings.step_mode.get(),
                debug: debug.get().parse().ok(),
            }
        };
        let start =
            Action::new_local(move |opening: &Opening| start(chat.conversation_id(), opening.clone(), untrack(how)));
        on_success(start, move |started| {
            if started.conversation_id == chat.conversation_id() {
                chat.keep_in_url(&started.conversation_id);
            }
        });
        provide_context(Self { start, debug });
    }
}
