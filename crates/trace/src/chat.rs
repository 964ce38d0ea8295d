//! Finds the texts in a model span's input or output. Outside senders write these loosely: a list of messages, a lone
//! one, or a bare string. `shown` reads and writes them whole.

use serde_json::Value;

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
    let last_reply = messages.iter().rposition(|message| message["role"] == "assistant");
    &messages[last_reply.map_or(0, |last| last + 1)..]
}
