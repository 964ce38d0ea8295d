//! The messages of a model call. A model span's input is `{"messages", "tools"}` and its output is one message,
//! both in the shape of OpenAI's Chat Completions, whichever provider or framework spoke.

use serde_json::{Value, json};

use crate::{Payload, Span, text_of};

/// Attributes that start with this each hold one message of the input, in the order of their keys.
pub const LOGGED_MESSAGE: &str = "message.logged_at.";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Message {
    pub role: String,
    pub text: String,
    pub reasoning: String,
    pub tool_calls: Vec<ToolCall>,
    pub tool_call_id: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// JSON text, as the model wrote it.
    pub arguments: String,
}

impl ToolCall {
    pub fn to_json(&self) -> Value {
        json!({"id": self.id, "type": "function", "function": {"name": self.name, "arguments": self.arguments}})
    }
}

impl Message {
    pub fn new(role: &str, text: impl Into<String>) -> Self {
        Self { role: role.into(), text: text.into(), ..Self::default() }
    }

    /// Reads a message object, or takes a bare string as the text of `default_role`.
    pub fn read(value: &Value, default_role: &str) -> Self {
        let string = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let call = |call: &Value| ToolCall {
            id: string(&call["id"]),
            name: string(&call["function"]["name"]),
            arguments: text_of(&call["function"]["arguments"]).into_owned(),
        };
        Self {
            role: value["role"].as_str().unwrap_or(default_role).into(),
            text: text(value),
            reasoning: string(&value["reasoning"]),
            tool_calls: value["tool_calls"].as_array().into_iter().flatten().map(call).collect(),
            tool_call_id: value["tool_call_id"].as_str().map(Into::into),
        }
    }

    pub fn into_json(self) -> Value {
        let mut message = json!({"role": self.role});
        message["content"] = self.text.into();
        if !self.reasoning.is_empty() {
            message["reasoning"] = self.reasoning.into();
        }
        if !self.tool_calls.is_empty() {
            message["tool_calls"] = self.tool_calls.iter().map(ToolCall::to_json).collect();
        }
        if let Some(id) = self.tool_call_id {
            message["tool_call_id"] = id.into();
        }
        message
    }
}

/// The messages in a model span's input or output: a list, a list under `messages`, or a lone one.
pub fn listed(value: &Value) -> &[Value] {
    match value.get("messages").unwrap_or(value) {
        Value::Array(messages) => messages,
        one if one.is_string() || one.get("role").or(one.get("content")).is_some() => std::slice::from_ref(one),
        _ => &[],
    }
}

pub fn text(message: &Value) -> String {
    match message.get("content").unwrap_or(message) {
        Value::String(text) => text.clone(),
        Value::Array(parts) => {
            let texts: Vec<&str> = parts.iter().filter_map(|part| part.as_str().or(part["text"].as_str())).collect();
            texts.join("\n")
        }
        _ => String::new(),
    }
}

pub fn last_user_text(input: &Value) -> Option<String> {
    let from_user = |message: &&Value| message.is_string() || message["role"] == "user";
    listed(input).iter().rev().filter(from_user).map(text).find(|text| !text.trim().is_empty())
}

pub fn reply_text(output: &Value) -> Option<String> {
    listed(output).iter().rev().map(text).find(|text| !text.trim().is_empty())
}

/// The messages that this call added to the history: those after the model last spoke.
pub fn newest(input: &Value) -> &[Value] {
    let messages = listed(input);
    &messages[messages.iter().rposition(|message| message["role"] == "assistant").map_or(0, |last| last + 1)..]
}

/// The model of a call, written as `--model` takes it. An outside call's provider is told from the name.
pub fn provider_model(span: &Span, payload: &Payload) -> Option<String> {
    let guess = |name: &String| format!("{}:{name}", if name.starts_with("claude") { "anthropic" } else { "openai" });
    payload.attributes.get("provider_model").and_then(Value::as_str).map(Into::into).or(span.model.as_ref().map(guess))
}
