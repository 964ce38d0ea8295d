//! A model call as it is being edited.

use std::str::FromStr;

use leptos::prelude::*;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use trace::{chat, commands::Replay, message::Settings, text_of};

use crate::{calls::CallError, ui::api};

type Text = RwSignal<String>;

fn text_field(value: &Value) -> Text {
    RwSignal::new(if value.is_null() { String::new() } else { text_of(value).into_owned() })
}

fn json_field(value: &Value) -> Text {
    RwSignal::new(if value.is_null() { String::new() } else { format!("{value:#}") })
}

fn typed(field: Text) -> Option<String> {
    Some(field.get().trim().to_owned()).filter(|text| !text.is_empty())
}

fn read_json<T: DeserializeOwned>(field: Text, what: &str) -> api::Result<Option<T>> {
    let refusal = |error| CallError::Refused(format!("{what} cannot be read as JSON: {error}."));
    typed(field).map(|text| serde_json::from_str(&text).map_err(refusal)).transpose()
}

fn read_number<T: FromStr>(field: Text, what: &str) -> api::Result<Option<T>> {
    let refusal = |_| CallError::Refused(format!("{what}, or be left empty."));
    typed(field).map(|text| text.parse().map_err(refusal)).transpose()
}

#[derive(Clone, Copy)]
pub struct MessageDraft {
    pub role: Text,
    pub text: Text,
    /// Of an assistant, as JSON.
    pub calls: Text,
    /// The call that a tool's message answers.
    pub call_id: Text,
    original: StoredValue<Value>,
}

impl MessageDraft {
    fn of(original: Value) -> Self {
        Self {
            role: RwSignal::new(original["role"].as_str().unwrap_or("user").into()),
            text: RwSignal::new(chat::text(&original)),
            calls: json_field(&original["tool_calls"]),
            call_id: text_field(&original["tool_call_id"]),
            original: StoredValue::new(original),
        }
    }

    /// They are sent as they were.
    pub fn images(self) -> Vec<Value> {
        let original = self.original.read_value();
        original["content"]
            .as_array()
            .into_iter()
            .flatten()
            .filter(|part| part["type"] == "image_url")
            .cloned()
            .collect()
    }

    fn written(self, number: usize) -> api::Result<Value> {
        let mut message = self.original.get_value();
        let (role, text, images) = (self.role.get(), self.text.get(), self.images());
        if text != chat::text(&message) {
            let with_images = || [vec![json!({"type": "text", "text": text})], images.clone()].concat();
            message["content"] = if images.is_empty() { text.as_str().into() } else { with_images().into() };
        }
        let calls: Option<Vec<Value>> =
            if role == "assistant" { read_json(self.calls, &format!("The calls of message {number}"))? } else { None };
        message["tool_calls"] = calls.into();
        message["tool_call_id"] = typed(self.call_id).filter(|_| role == "tool").into();
        message["role"] = role.into();
        Ok(message)
    }
}

#[derive(Clone, Copy)]
pub struct ToolDraft {
    pub name: Text,
    pub description: Text,
    pub parameters: Text,
}

impl ToolDraft {
    fn of(tool: &Value) -> Self {
        Self {
            name: text_field(&tool["name"]),
            description: text_field(&tool["description"]),
            parameters: json_field(&tool["parameters"]),
        }
    }

    fn written(self) -> api::Result<Value> {
        let name = typed(self.name).ok_or_else(|| CallError::Refused("Each tool needs a name.".into()))?;
        let parameters: Option<Value> = read_json(self.parameters, &format!("The parameters of {name}"))?;
        Ok(json!({"name": name, "description": self.description.get(), "parameters": parameters}))
    }
}

#[derive(Clone, Copy)]
pub struct Draft {
    pub messages: RwSignal<Vec<MessageDraft>>,
    pub tools: RwSignal<Vec<ToolDraft>>,
    pub model: Text,
    pub temperature: Text,
    pub max_output_tokens: Text,
    pub reasoning_effort: Text,
    pub extra: Text,
    /// What the fields said before any edit.
    unedited: StoredValue<Replay>,
    /// Keeps the fields of a message or a tool that is added later.
    owner: StoredValue<Owner>,
}

impl Draft {
    pub fn of(original: Replay) -> Self {
        let settings = json!(original.settings);
        let draft = Self {
            messages: RwSignal::new(original.messages.into_iter().flatten().map(MessageDraft::of).collect()),
            tools: RwSignal::new(original.tools.iter().flatten().map(ToolDraft::of).collect()),
            model: RwSignal::new(original.model.unwrap_or_default()),
            temperature: text_field(&settings["temperature"]),
            max_output_tokens: text_field(&settings["max_output_tokens"]),
            reasoning_effort: text_field(&settings["reasoning_effort"]),
            extra: json_field(&settings["extra"]),
            unedited: StoredValue::default(),
            owner: StoredValue::new(Owner::current().unwrap_or_default()),
        };
        draft.unedited.set_value(untrack(|| draft.written()).unwrap_or_default());
        if draft.messages.read_untracked().is_empty() {
            draft.add_message();
        }
        draft
    }

    pub fn add_message(self) {
        self.messages
            .write()
            .push(self.owner.get_value().with(|| MessageDraft::of(json!({"role": "user", "content": ""}))));
    }

    pub fn add_tool(self) {
        let blank = json!({"parameters": {"type": "object", "properties": {}}});
        self.tools.write().push(self.owner.get_value().with(|| ToolDraft::of(&blank)));
    }

    pub fn system_prompt(self) -> Option<String> {
        self.messages.read().iter().find(|message| *message.role.read() == "system").map(|message| message.text.get())
    }

    fn written(self) -> api::Result<Replay> {
        let settings = Settings {
            temperature: read_number(self.temperature, "The temperature must be a number")?,
            max_output_tokens: read_number(
                self.max_output_tokens,
                "The limit of output tokens must be a whole number",
            )?,
            reasoning_effort: typed(self.reasoning_effort),
            extra: read_json(self.extra, "The extra settings")?.unwrap_or_default(),
        };
        let messages = self.messages.get().into_iter().zip(1..).map(|(message, number)| message.written(number));
        Ok(Replay {
            messages: Some(messages.collect::<api::Result<_>>()?),
            model: typed(self.model),
            tools: Some(self.tools.get().into_iter().map(ToolDraft::written).collect::<api::Result<_>>()?),
            settings: Some(settings),
        })
    }

    /// What was not edited is left out, so that the server sends it exactly as it was recorded.
    pub fn changes(self) -> api::Result<Replay> {
        let (now, before) = (self.written()?, self.unedited.get_value());
        Ok(Replay {
            messages: now.messages.filter(|it| Some(it) != before.messages.as_ref()),
            model: now.model.filter(|it| Some(it) != before.model.as_ref()),
            tools: now.tools.filter(|it| Some(it) != before.tools.as_ref()),
            settings: now.settings.filter(|it| Some(it) != before.settings.as_ref()),
        })
    }
}
