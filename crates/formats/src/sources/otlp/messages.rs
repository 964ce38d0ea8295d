//! Every convention's chat messages, in the one shape that `trace::chat` reads.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use trace::{
    chat::{Message, ToolCall},
    text_of,
};

use crate::sources::json::{self, Loose};

fn tool_call(call: &Value) -> ToolCall {
    let function = call.get("function").unwrap_or(call);
    ToolCall {
        id: call.field(&["id", "toolCallId"]).text().unwrap_or_default(),
        name: function.field(&["name", "toolName"]).text().unwrap_or_default(),
        arguments: function
            .field(&["arguments", "input", "args"])
            .present()
            .map(|a| text_of(a).into_owned())
            .unwrap_or_default(),
    }
}

/// One message, preceded by a tool message for each result among its parts.
pub fn one(source: &Value, default_role: &str) -> Vec<Value> {
    let role = match source["role"].as_str().unwrap_or(default_role) {
        "human" => "user",
        "ai" | "model" => "assistant",
        "developer" => "system",
        other => other,
    };
    let (mut messages, mut message) = (Vec::new(), Message::new(role, ""));
    let content = if source.is_string() { source } else { source.field(&["parts", "content"]) };
    // Some senders write the list of parts into a string.
    let listed = content.as_str().filter(|text| text.starts_with("[{\"type\"")).map(|_| json::unpacked(content));
    let content = listed.as_ref().unwrap_or(content);
    for part in
        content.as_array().map_or(content.present().map(std::slice::from_ref).unwrap_or_default(), Vec::as_slice)
    {
        let text = || text_of(part.field(&["content", "text", "thinking"]).present().unwrap_or(part));
        match part["type"].as_str().unwrap_or("text") {
            "text" | "input_text" | "output_text" => {
                message.text.extend([if message.text.is_empty() { "" } else { "\n" }, &text()])
            }
            "reasoning" | "thinking" => message.reasoning.push_str(&text()),
            "tool_call" | "tool-call" | "tool_use" => message.tool_calls.push(tool_call(part)),
            "tool_call_response" | "tool-result" | "tool_result" => {
                let result = part.field(&["response", "result", "output", "content"]);
                let result = Message::new(
                    "tool",
                    text_of(result.get("value").filter(|_| result["type"].is_string()).unwrap_or(result)),
                );
                messages
                    .push(Message { tool_call_id: part.field(&["id", "toolCallId", "tool_use_id"]).text(), ..result });
            }
            other => message.text.push_str(&format!("[{other}]")),
        }
    }
    message.tool_calls.extend(json::unpacked(&source["tool_calls"]).items().iter().map(tool_call));
    message.tool_call_id = source.field(&["tool_call_id", "id"]).text().filter(|_| role == "tool");
    message.reasoning.extend(source["reasoning"].text());
    if !message.text.is_empty() || !message.tool_calls.is_empty() || !message.reasoning.is_empty() {
        messages.push(message);
    }
    messages.into_iter().map(Message::into_json).collect()
}

/// A list of messages, or JSON text of one.
pub fn list(source: &Value, default_role: &str) -> Vec<Value> {
    match json::unpacked(source) {
        Value::Array(messages) => messages.iter().flat_map(|message| one(message, default_role)).collect(),
        Value::Null => Vec::new(),
        other => one(&other, default_role),
    }
}

pub fn instructions(parts: &Value) -> Vec<Value> {
    parts.present().map(|parts| one(&json!({"parts": json::unpacked(parts)}), "system")).unwrap_or_default()
}

/// Messages that were flattened into attributes such as `PREFIX.0.message.tool_calls.1.tool_call.id`.
pub fn flattened(attributes: &Value, prefix: &str, default_role: &str) -> Vec<Value> {
    #[derive(Default)]
    struct Parts {
        fields: trace::Object,
        lists: BTreeMap<(bool, u32), trace::Object>,
    }
    let mut messages = BTreeMap::<u32, Parts>::new();
    for (key, value) in attributes.as_object().into_iter().flatten() {
        let Some(path) = key.strip_prefix(prefix) else { continue };
        let mut indexes = path.split('.').filter_map(|segment| segment.parse::<u32>().ok());
        let (Some(index), Some(leaf)) = (indexes.next(), path.rsplit('.').next()) else { continue };
        let message = messages.entry(index).or_default();
        let fields = match indexes.next() {
            Some(inner) => message.lists.entry((path.contains("tool_calls"), inner)).or_default(),
            None => &mut message.fields,
        };
        fields.insert(leaf.into(), value.clone());
    }
    let rebuild = |Parts { mut fields, lists }| {
        for ((is_call, _), item) in lists {
            let list = fields.entry(if is_call { "tool_calls" } else { "parts" }).or_insert_with(|| json!([]));
            list.as_array_mut().into_iter().for_each(|list| list.push(item.clone().into()));
        }
        one(&fields.into(), default_role)
    };
    messages.into_values().flat_map(rebuild).collect()
}

pub fn request(messages: Vec<Value>, tools: Vec<Value>) -> Option<Value> {
    let fields = [("messages", messages), ("tools", tools)].into_iter().filter(|(_, list)| !list.is_empty());
    Some(fields.collect::<Value>()).filter(|request| request.get("messages").is_some())
}

pub fn reply(mut messages: Vec<Value>) -> Option<Value> {
    if messages.len() > 1 { Some(messages.into()) } else { messages.pop() }
}
