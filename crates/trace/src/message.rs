//! What is said to a model and what it says back, whichever API carries it.
//!
//! Runs store these types: add a variant or a field with a default, and remove none.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Image, Object};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    System,
    User,
    Assistant,
    /// Gives the results of the calls in the assistant's last message.
    Tool,
}

impl Role {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::System => "system",
            Self::User => "user",
            Self::Assistant => "assistant",
            Self::Tool => "tool",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Message {
    pub role: Role,
    pub parts: Vec<Part>,
}

// Tagged externally: with `arbitrary_precision`, serde cannot read a float inside `#[serde(tag = "…")]`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    Text(String),
    Image(Image),
    ImageUrl(String),
    /// The model's thinking, or a summary of it, for people to read.
    Reasoning(String),
    Call(ToolCall),
    Result(ToolResult),
    Opaque(Opaque),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// JSON text, as the model wrote it.
    pub arguments: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolResult {
    pub call_id: String,
    pub text: String,
    pub is_error: bool,
}

/// Something that a provider wants back unchanged, such as signed thinking. It belongs to the part after it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Opaque {
    /// The name of the codec that wrote it, and alone reads it.
    pub api: String,
    /// The model that gave it, if that is known. No other is sent it.
    pub model: Option<String>,
    pub json: String,
}

/// A tool as a model is told of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    /// A JSON Schema.
    pub parameters: Value,
}

/// How a model should answer. What is left out is up to its provider.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub temperature: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_output_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reasoning_effort: Option<String>,
    /// Sent as it is, at the top of the request's body.
    #[serde(skip_serializing_if = "Object::is_empty")]
    pub extra: Object,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Request {
    pub messages: Vec<Message>,
    pub tools: Vec<ToolSpec>,
    pub settings: Settings,
}

impl Request {
    /// The system messages at the start become this one.
    pub fn set_instructions(&mut self, text: &str) {
        let count = self.messages.iter().take_while(|message| message.role == Role::System).count();
        let instructions = Some(Message::new(Role::System, text)).filter(|_| !text.is_empty());
        self.messages.splice(..count, instructions);
    }
}

impl ToolCall {
    /// Some models write nothing at all for a call with no arguments.
    pub fn parsed_arguments(&self) -> serde_json::Result<Value> {
        serde_json::from_str(if self.arguments.trim().is_empty() { "{}" } else { &self.arguments })
    }
}

impl Message {
    pub fn new(role: Role, text: impl Into<String>) -> Self {
        Self { role, parts: vec![Part::Text(text.into())] }
    }

    pub fn of_result(result: ToolResult) -> Self {
        Self { role: Role::Tool, parts: vec![Part::Result(result)] }
    }

    /// The words of the message, without its reasoning, calls or results.
    pub fn text(&self) -> String {
        let texts = self.parts.iter().filter_map(|part| match part {
            Part::Text(text) => Some(text.as_str()),
            _ => None,
        });
        texts.collect()
    }

    pub fn reasoning(&self) -> String {
        let thoughts = self.parts.iter().filter_map(|part| match part {
            Part::Reasoning(text) if !text.is_empty() => Some(text.as_str()),
            _ => None,
        });
        thoughts.collect::<Vec<_>>().join("\n\n")
    }

    pub fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.parts.iter().filter_map(|part| match part {
            Part::Call(call) => Some(call),
            _ => None,
        })
    }

    pub fn results(&self) -> impl Iterator<Item = &ToolResult> {
        self.parts.iter().filter_map(|part| match part {
            Part::Result(result) => Some(result),
            _ => None,
        })
    }
}
