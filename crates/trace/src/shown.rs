//! Messages as a model span shows them. Its input is `{"messages", "tools", "settings"}` and its output is one
//! message, in the shape of OpenAI's Chat Completions whichever provider or framework spoke. Opaque parts are not shown.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    Image, chat,
    message::{Message, Part, Request, Role, Settings, ToolCall, ToolResult, ToolSpec},
    text_of,
};

pub fn write_request(request: &Request) -> Value {
    let messages: Vec<Value> = request.messages.iter().flat_map(write_messages).collect();
    let tools: Vec<Value> = request.tools.iter().map(|tool| json!({"type": "function", "function": tool})).collect();
    let mut shown = json!({"messages": messages, "tools": tools});
    if request.settings != Settings::default() {
        shown["settings"] = json!(request.settings);
    }
    shown
}

/// Each result is a message of its own in this shape, so one message may become several.
pub fn write_messages(message: &Message) -> Vec<Value> {
    let mut shown: Vec<Value> = message.results().map(write_result).collect();
    if shown.is_empty() || shown.len() < message.parts.len() {
        shown.push(write_message(message));
    }
    shown
}

/// Everything in the message but its results.
pub fn write_message(message: &Message) -> Value {
    let mut shown = json!({"role": message.role, "content": write_content(message)});
    let reasoning = message.reasoning();
    if !reasoning.is_empty() {
        shown["reasoning"] = reasoning.into();
    }
    let calls: Vec<Value> = message.calls().map(write_call).collect();
    if !calls.is_empty() {
        shown["tool_calls"] = calls.into();
    }
    shown
}

pub fn write_call(call: &ToolCall) -> Value {
    json!({"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}})
}

fn write_result(result: &ToolResult) -> Value {
    let mut shown = json!({"role": "tool", "tool_call_id": result.call_id, "content": result.text});
    if result.is_error {
        shown["is_error"] = true.into();
    }
    shown
}

/// Plain text, unless there is an image among it.
pub fn write_content(message: &Message) -> Value {
    if !message.parts.iter().any(|part| matches!(part, Part::Image(_) | Part::ImageUrl(_))) {
        return message.text().into();
    }
    let image = |url: &str| json!({"type": "image_url", "image_url": {"url": url}});
    let parts = message.parts.iter().filter_map(|part| match part {
        Part::Text(text) => Some(json!({"type": "text", "text": text})),
        Part::Image(inline) => Some(image(&data_url(inline))),
        Part::ImageUrl(url) => Some(image(url)),
        _ => None,
    });
    parts.collect()
}

pub fn data_url(image: &Image) -> String {
    format!("data:{};base64,{}", image.mime_type, image.data)
}

/// The image itself if the URL holds it, and otherwise the link.
pub fn image_at(url: &str) -> Part {
    match url.strip_prefix("data:").and_then(|rest| rest.split_once(";base64,")) {
        Some((mime_type, data)) => Part::Image(Image { mime_type: mime_type.into(), data: data.into() }),
        None => Part::ImageUrl(url.into()),
    }
}

pub fn read_request(input: &Value) -> Request {
    Request {
        messages: chat::listed(input).iter().map(|message| read_message(message, Role::User)).collect(),
        tools: input["tools"].as_array().into_iter().flatten().filter_map(read_tool).collect(),
        settings: Settings::deserialize(&input["settings"]).unwrap_or_default(),
    }
}

/// A bare string is the text of `default_role`.
pub fn read_message(shown: &Value, default_role: Role) -> Message {
    let role = shown["role"].as_str().and_then(read_role).unwrap_or(default_role);
    if role == Role::Tool {
        return Message::of_result(ToolResult {
            call_id: string(&shown["tool_call_id"]),
            text: chat::text(shown),
            is_error: shown["is_error"] == true,
        });
    }
    let mut parts = Vec::new();
    if let Some(reasoning) = shown["reasoning"].as_str().filter(|text| !text.is_empty()) {
        parts.push(Part::Reasoning(reasoning.into()));
    }
    parts.extend(read_content(shown.get("content").unwrap_or(shown)));
    for call in shown["tool_calls"].as_array().into_iter().flatten() {
        parts.push(Part::Call(ToolCall {
            id: string(&call["id"]),
            name: string(&call["function"]["name"]),
            arguments: text_of(&call["function"]["arguments"]).into_owned(),
        }));
    }
    Message { role, parts }
}

/// Takes the names that frameworks give the same four roles.
pub fn read_role(name: &str) -> Option<Role> {
    match name {
        "system" | "developer" => Some(Role::System),
        "user" | "human" => Some(Role::User),
        "assistant" | "ai" | "model" => Some(Role::Assistant),
        "tool" | "function" => Some(Role::Tool),
        _ => None,
    }
}

pub fn read_content(content: &Value) -> Vec<Part> {
    let items = match content {
        Value::Array(items) => items.as_slice(),
        Value::String(_) => std::slice::from_ref(content),
        _ => &[],
    };
    let mut parts = Vec::new();
    for item in items {
        if let Some(url) = item["image_url"]["url"].as_str() {
            parts.push(image_at(url));
        } else if let Some(text) = item.as_str().or(item["text"].as_str()).filter(|text| !text.is_empty()) {
            match parts.last_mut() {
                Some(Part::Text(earlier)) => earlier.extend(["\n", text]),
                _ => parts.push(Part::Text(text.into())),
            }
        }
    }
    parts
}

/// Each framework records a tool's definition in its own shape.
pub fn read_tool(shown: &Value) -> Option<ToolSpec> {
    const SCHEMA_KEYS: [&str; 4] = ["parameters", "input_schema", "inputSchema", "parameters_json_schema"];
    let tool = shown.get("function").unwrap_or(shown);
    let schema = SCHEMA_KEYS.iter().find_map(|key| tool.get(key));
    Some(ToolSpec {
        name: tool["name"].as_str()?.into(),
        description: string(&tool["description"]),
        parameters: schema.cloned().unwrap_or_else(|| json!({"type": "object", "properties": {}})),
    })
}

fn string(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}
