//! Every convention's chat messages, in the one shape that model spans show.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use trace::{
    Image, Object,
    message::{Message, Part, Role, ToolCall, ToolResult},
    shown, text_of,
};

use crate::{
    json::{self, Loose},
    wire,
};

fn tool_call(call: &Value) -> Part {
    let function = call.get("function").unwrap_or(call);
    let arguments = function.field(&["arguments", "input", "args"]).present();
    Part::Call(ToolCall {
        id: call.field(&["id", "toolCallId"]).text().unwrap_or_default(),
        name: function.field(&["name", "toolName"]).text().unwrap_or_default(),
        arguments: arguments.map(|arguments| text_of(arguments).into_owned()).unwrap_or_default(),
    })
}

fn tool_result(part: &Value) -> Part {
    let result = part.field(&["response", "result", "output", "content"]);
    let value = result.get("value").filter(|_| result["type"].is_string()).unwrap_or(result);
    let call_id = part.field(&["id", "toolCallId", "tool_use_id"]).text().unwrap_or_default();
    Part::Result(ToolResult { call_id, text: text_of(value).into_owned(), is_error: false })
}

fn image(part: &Value) -> Option<Part> {
    let mime_type = part.field(&["mime_type", "media_type", "mediaType"]).text();
    let is_image = part["type"] == "image" || part["modality"] == "image";
    if !is_image && !mime_type.as_ref().is_some_and(|mime_type| mime_type.starts_with("image/")) {
        return None;
    }
    let content = part.field(&["url", "uri", "image", "content", "data"]).text()?;
    if ["data:", "http://", "https://", "gs://"].iter().any(|scheme| content.starts_with(scheme)) {
        return Some(shown::image_at(&content));
    }
    Some(Part::Image(Image { mime_type: mime_type?, data: content }))
}

/// The conventions' own parts are read here, and the providers' by their codecs.
fn read_part(part: &Value) -> Part {
    let text = || text_of(part.field(&["content", "text", "thinking"]).present().unwrap_or(part)).into_owned();
    match part["type"].as_str() {
        Some("text") => Part::Text(text()),
        Some("reasoning" | "thinking") => Part::Reasoning(text()),
        Some("tool_call" | "tool-call") => tool_call(part),
        Some("tool_call_response" | "tool-result") => tool_result(part),
        Some(kind) => wire::read_part(part).or_else(|| image(part)).unwrap_or_else(|| Part::Text(format!("[{kind}]"))),
        None => wire::read_part(part).unwrap_or_else(|| Part::Text(text())),
    }
}

fn read_parts(source: &Value) -> Vec<Part> {
    let content = if source.is_string() { source } else { source.field(&["parts", "content"]) };
    // Some senders write the list of parts into a string.
    let listed = content.as_str().filter(|text| text.starts_with("[{\"type\"")).map(|_| json::unpacked(content));
    let items = match listed.as_ref().unwrap_or(content) {
        Value::Array(items) => items.as_slice(),
        Value::Null => &[],
        one => std::slice::from_ref(one),
    };
    let mut parts = Vec::from_iter(source["reasoning"].text().map(Part::Reasoning));
    for part in items.iter().map(read_part) {
        match (parts.last_mut(), part) {
            (_, Part::Text(text) | Part::Reasoning(text)) if text.is_empty() => {}
            (Some(Part::Text(earlier)), Part::Text(text)) => earlier.extend(["\n", &text]),
            (_, part) => parts.push(part),
        }
    }
    parts.extend(json::unpacked(&source["tool_calls"]).items().iter().map(tool_call));
    parts
}

/// One message, preceded by a tool message for each result among its parts.
pub fn one(source: &Value, default_role: &str) -> Vec<Value> {
    let role_name = source["role"].as_str().unwrap_or(default_role);
    let role = shown::read_role(role_name);
    let mut message = Message { role: role.unwrap_or(Role::User), parts: read_parts(source) };
    if message.parts.is_empty() {
        return Vec::new();
    }
    if role == Some(Role::Tool) && message.results().next().is_none() {
        let call_id = source.field(&["tool_call_id", "id"]).text().unwrap_or_default();
        message = Message::of_result(ToolResult { call_id, text: message.text(), is_error: false });
    }
    let mut messages = shown::write_messages(&message);
    if let Some(last) = messages.last_mut().filter(|_| role.is_none()) {
        last["role"] = role_name.into();
    }
    messages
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

/// A message being put together from attributes.
#[derive(Default)]
struct Flattened {
    fields: Object,
    parts: BTreeMap<u32, Object>,
    tool_calls: BTreeMap<u32, Object>,
}

/// Messages that were flattened into attributes such as `PREFIX.0.message.tool_calls.1.tool_call.id`.
pub fn flattened(attributes: &Value, prefix: &str, default_role: &str) -> Vec<Value> {
    let mut messages = BTreeMap::<u32, Flattened>::new();
    for (key, value) in attributes.as_object().into_iter().flatten() {
        let Some(path) = key.strip_prefix(prefix) else { continue };
        let mut indexes = path.split('.').filter_map(|segment| segment.parse::<u32>().ok());
        let (Some(index), Some(leaf)) = (indexes.next(), path.rsplit('.').next()) else { continue };
        let message = messages.entry(index).or_default();
        let fields = match indexes.next() {
            Some(inner) if path.contains("tool_calls") => message.tool_calls.entry(inner).or_default(),
            Some(inner) => message.parts.entry(inner).or_default(),
            None => &mut message.fields,
        };
        fields.insert(leaf.into(), value.clone());
    }
    let rebuild = |Flattened { mut fields, parts, tool_calls }| {
        for (name, items) in [("parts", parts), ("tool_calls", tool_calls)] {
            if !items.is_empty() {
                fields.insert(name.into(), items.into_values().collect());
            }
        }
        one(&fields.into(), default_role)
    };
    messages.into_values().flat_map(rebuild).collect()
}

pub fn request(messages: Vec<Value>, tools: Vec<Value>) -> Option<Value> {
    match (messages.is_empty(), tools.is_empty()) {
        (true, _) => None,
        (false, true) => Some(json!({"messages": messages})),
        (false, false) => Some(json!({"messages": messages, "tools": tools})),
    }
}

pub fn reply(mut messages: Vec<Value>) -> Option<Value> {
    if messages.len() > 1 { Some(messages.into()) } else { messages.pop() }
}
