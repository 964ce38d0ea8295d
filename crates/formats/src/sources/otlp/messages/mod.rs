//! Every convention's and every library's chat messages, in the one shape that model spans show.

mod bodies;
mod flattened;
mod parts;

pub use bodies::{replies_in, request_in};
pub use flattened::flattened;
use serde_json::{Value, json};
use trace::{
    Image, chat,
    message::{Message, Part, Role, ToolResult},
    shown,
};

use crate::json::{self, Loose};

/// A message, and its role's name where that is none of the four.
struct Read {
    message: Message,
    other_role: Option<String>,
    /// It came as a part among messages, as the Responses API sends calls and reasoning.
    is_bare_part: bool,
}

/// The message inside LangChain's two wrappers, or inside a choice, generation or candidate.
pub fn unwrapped(source: &Value) -> &Value {
    if source["lc"].is_number() && source["kwargs"].is_object() {
        &source["kwargs"]
    } else if source["type"].is_string() && source["data"].get("content").is_some() {
        &source["data"]
    } else if source["message"].is_object() {
        unwrapped(&source["message"])
    } else if source["content"].get("parts").is_some() {
        &source["content"]
    } else {
        source
    }
}

/// LangChain says it with a type, or with the name of a class.
fn role_name(source: &Value) -> Option<&str> {
    let inner = unwrapped(source);
    let class = source.get("message").unwrap_or(source)["id"].items().last().unwrap_or(&Value::Null);
    let mut named = [&inner["type"], &source["type"], class].into_iter().filter_map(Value::as_str);
    let known = |name: &str| {
        let name = name.trim_end_matches("Chunk").trim_end_matches("Message").to_lowercase();
        shown::read_role(&name).map(Role::as_str)
    };
    inner["role"].as_str().or_else(|| named.find_map(known))
}

/// Such as `["user", "Hello"]`.
fn is_pair(items: &[Value]) -> bool {
    matches!(items, [role, _] if role.as_str().and_then(shown::read_role).is_some())
}

/// Whether this is a message that says whose it is, or a list that has one.
pub fn has_roles(source: &Value) -> bool {
    match source {
        Value::Array(items) => is_pair(items) || items.iter().any(has_roles),
        _ => role_name(source).is_some(),
    }
}

fn read_one(source: &Value, default_role: &str) -> Read {
    let named = role_name(source);
    let bare_part = named.is_none().then(|| parts::known(source)).flatten();
    let is_bare_part = bare_part.is_some();
    let name = named.unwrap_or(match bare_part {
        Some(Part::Call(_) | Part::Reasoning(_)) => "assistant",
        _ => default_role,
    });
    let role = shown::read_role(&name.to_lowercase());
    let source = unwrapped(source);
    let parts = bare_part.map_or_else(|| parts::of_message(source), |part| vec![part]);
    let mut message = Message { role: role.unwrap_or(Role::User), parts };
    if role == Some(Role::Tool) && !message.parts.is_empty() && message.results().next().is_none() {
        message = Message::of_result(ToolResult {
            call_id: source.field(&["tool_call_id", "id"]).text().unwrap_or_default(),
            text: message.text(),
            is_error: source["status"] == "error" || source["is_error"] == true,
        });
    }
    Read { message, other_role: role.is_none().then(|| name.into()), is_bare_part }
}

fn read_all(source: &Value, default_role: &str, all: &mut Vec<Read>) {
    match source {
        Value::Null => {}
        Value::Array(pair) if is_pair(pair) => read_all(&json!({"role": pair[0], "content": pair[1]}), "", all),
        Value::Array(items) => items.iter().for_each(|item| read_all(item, default_role, all)),
        _ => {
            let read = read_one(source, default_role);
            let is_same_message =
                |last: &&mut Read| last.message.role == read.message.role && (last.is_bare_part || read.is_bare_part);
            match all.last_mut().filter(is_same_message) {
                Some(last) => read.message.parts.into_iter().for_each(|part| parts::add(&mut last.message.parts, part)),
                None => all.push(read),
            }
        }
    }
}

fn write(Read { message, other_role, .. }: Read) -> Vec<Value> {
    if message.parts.is_empty() {
        return Vec::new();
    }
    let mut messages = shown::write_messages(&message);
    if let Some((last, role)) = messages.last_mut().zip(other_role) {
        last["role"] = role.into();
    }
    messages
}

/// Messages, a lone one, or JSON text of either. Each result becomes a tool message of its own.
pub fn list(source: &Value, default_role: &str) -> Vec<Value> {
    let mut all = Vec::new();
    match source {
        Value::String(_) => read_all(&json::unpacked_or_mended(source), default_role, &mut all),
        _ => read_all(source, default_role, &mut all),
    }
    all.into_iter().flat_map(write).collect()
}

pub fn instructions(parts: &Value) -> Vec<Value> {
    let parts = json::unpacked(parts);
    list(&json!({"role": "system", "parts": parts.get("parts").unwrap_or(&parts)}), "system")
}

pub fn request(messages: Vec<Value>, tools: Vec<Value>) -> Option<Value> {
    let mut request = Value::from_iter([("messages", Some(messages).filter(|messages| !messages.is_empty())?)]);
    if !tools.is_empty() {
        request["tools"] = tools.into();
    }
    Some(request)
}

pub fn reply(mut messages: Vec<Value>) -> Option<Value> {
    if messages.len() > 1 { Some(messages.into()) } else { messages.pop() }
}

/// The images in the messages that came after the model last spoke.
pub fn newest_images(request: &Value) -> Vec<Image> {
    let contents = chat::newest(request).iter().map(|message| &message["content"]).filter(|it| it.is_array());
    contents.flat_map(shown::read_content).filter_map(image_in).collect()
}

/// The images among the parts of a tool's result.
pub fn images_among(parts: &Value) -> Vec<Image> {
    parts.items().iter().filter_map(parts::known).filter_map(image_in).collect()
}

fn image_in(part: Part) -> Option<Image> {
    if let Part::Image(image) = part { Some(image) } else { None }
}
