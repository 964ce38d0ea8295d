//! Anthropic's Messages API.

mod events;

use serde_json::{Value, json};
use trace::{
    Image, Object, chat,
    message::{Message, Part, Request, Role, Settings, ToolCall, ToolResult},
    shown,
};

use super::{
    codec::{Codec, Edit, Event, Maker, WireRequest, add_extra, arguments_object, error_body, set, version_of},
    errors::CodecError,
    native,
    reply::Reply,
};
use crate::json::Loose;

const API: &str = "anthropic";
const BINDING_BETA: &str = "thinking-binding-controls-2026-08-01";
const SMALLEST_THINKING_BUDGET: u64 = 1_024;

pub struct Anthropic;

impl Codec for Anthropic {
    fn api(&self) -> &'static str {
        API
    }

    fn maker(&self) -> Option<Maker> {
        Some(Maker {
            name: "anthropic",
            base_url: "https://api.anthropic.com",
            base_url_variables: &["ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL", "ANTHROPIC_API_BASE"],
            key_variable: "ANTHROPIC_API_KEY",
        })
    }

    fn key_header(&self, key: &str) -> (&'static str, String) {
        ("x-api-key", key.into())
    }

    fn write_request(&self, model: &str, request: &Request) -> WireRequest {
        let version = version_of(model, "claude");
        let settings = &request.settings;
        let max_tokens = settings.max_output_tokens.unwrap_or_else(|| default_max_tokens(version));
        let mut body = json!({"model": model, "max_tokens": max_tokens, "stream": true});
        let instructions = request.messages.iter().filter(|message| message.role == Role::System);
        let mut system: Vec<Value> = instructions.flat_map(|message| write_blocks(model, message)).collect();
        let mut turns = self.write_history(model, &request.messages);
        // The first mark serves new conversations too. The second lets the next call read all of this one.
        if model.contains("claude") {
            mark_for_cache(&mut system);
            let last_turn = turns.last_mut().filter(|turn| turn["role"] == "user");
            if let Some(content) = last_turn.and_then(|turn| turn["content"].as_array_mut()) {
                mark_for_cache(content);
            }
        }
        body["messages"] = turns.into();
        if !system.is_empty() {
            body["system"] = system.into();
        }
        if !request.tools.is_empty() {
            let tools = request.tools.iter().map(
                |tool| json!({"name": tool.name, "description": tool.description, "input_schema": tool.parameters}),
            );
            body["tools"] = tools.collect();
        }
        set(&mut body, "temperature", settings.temperature);
        write_thinking(&mut body, version, settings, max_tokens);
        add_extra(&mut body, request);

        let mut headers = vec![("anthropic-version", "2023-06-01")];
        if body["thinking"]["type"] == "adaptive" && version >= Some((5, 1)) {
            // These models refuse their own thinking once anything before it has changed, such as the instructions.
            body["thinking"]["block_binding"] = json!({"prefix_mismatch_behavior": "drop_block"});
            headers.push(("anthropic-beta", BINDING_BETA));
        }
        WireRequest { path: "/v1/messages".into(), query: None, headers, body }
    }

    fn read_request(&self, body: &Value) -> Result<Request, CodecError> {
        let turns = body["messages"].as_array().ok_or(CodecError::NoMessages("messages"))?;
        let system = body["system"].present().map(|system| Message::new(Role::System, chat::text(system)));
        Ok(Request {
            messages: system.into_iter().chain(turns.iter().flat_map(read_turn)).collect(),
            tools: body["tools"].items().iter().filter_map(shown::read_tool).collect(),
            settings: Settings {
                temperature: body["temperature"].as_f64(),
                max_output_tokens: body["max_tokens"].as_u64(),
                reasoning_effort: body["output_config"]["effort"].text(),
                extra: Object::new(),
            },
        })
    }

    fn read_part(&self, block: &Value) -> Option<Part> {
        let source = &block["source"];
        Some(match block["type"].as_str()? {
            "text" => Part::Text(block["text"].as_str()?.into()),
            "thinking" => Part::Reasoning(block["thinking"].as_str()?.into()),
            "image" if source["type"] == "url" => Part::ImageUrl(source["url"].text()?),
            "image" => Part::Image(Image { mime_type: source["media_type"].text()?, data: source["data"].text()? }),
            "tool_use" => Part::Call(ToolCall {
                id: block["id"].text()?,
                name: block["name"].text()?,
                arguments: block["input"].to_string(),
            }),
            "tool_result" => Part::Result(ToolResult {
                call_id: block["tool_use_id"].text()?,
                text: chat::text(block),
                is_error: block["is_error"] == true,
            }),
            _ => return None,
        })
    }

    fn edit_request(&self, body: &mut Value, edit: &Edit) -> Result<(), CodecError> {
        let turns = body.get_mut("messages").and_then(Value::as_array_mut).ok_or(CodecError::NoMessages("messages"))?;
        match edit {
            Edit::Instructions(text) => body["system"] = text.as_str().into(),
            Edit::Result { call_id, text } => {
                let mut blocks = turns.iter_mut().filter_map(|turn| turn.get_mut("content")?.as_array_mut()).flatten();
                let result = blocks.rfind(|block| block["tool_use_id"] == *call_id);
                let result = result.ok_or_else(|| CodecError::NoSuchResult(call_id.clone()))?;
                json_patch::merge(result, &json!({"content": text, "is_error": null}));
            }
        }
        Ok(())
    }

    fn unbind_thinking(&self, body: &mut Value, model: &str) -> Option<(&'static str, &'static str)> {
        if version_of(model, "claude") < Some((5, 1)) {
            return None;
        }
        if body["thinking"]["type"] == "adaptive" {
            body["thinking"]["block_binding"] = json!({"prefix_mismatch_behavior": "drop_block"});
            return Some(("anthropic-beta", BINDING_BETA));
        }
        let turns = body.get_mut("messages")?.as_array_mut()?;
        for blocks in turns.iter_mut().filter_map(|turn| turn.get_mut("content")?.as_array_mut()) {
            blocks.retain(|block| block["type"] != "thinking" && block["type"] != "redacted_thinking");
        }
        None
    }

    fn read_event(&self, event: &Value, reply: &mut Reply) -> Result<(), CodecError> {
        events::read(event, reply);
        Ok(())
    }

    fn write_events(&self, reply: &Reply, sent: &Reply) -> Vec<Event> {
        events::write(reply, sent)
    }

    fn write_whole(&self, reply: &Reply) -> Value {
        events::whole(reply)
    }

    fn write_error(&self, message: &str) -> Event {
        Event::typed(&error_body(message))
    }

    /// OpenAI's threads have messages too.
    fn serves(&self, path: &str) -> bool {
        path.ends_with("/messages") && !path.contains("/threads/")
    }

    fn history_key(&self) -> &'static str {
        "messages"
    }

    fn results_key(&self) -> Option<&'static str> {
        Some("content")
    }

    fn write_history(&self, model: &str, messages: &[Message]) -> Vec<Value> {
        let mut turns: Vec<(&str, Vec<Value>)> = Vec::new();
        for message in messages.iter().filter(|message| message.role != Role::System) {
            let blocks = write_blocks(model, message);
            let role = if message.role == Role::Assistant { "assistant" } else { "user" };
            match turns.last_mut() {
                Some((last_role, content)) if *last_role == role => content.extend(blocks),
                _ if blocks.is_empty() => {}
                _ => turns.push((role, blocks)),
            }
        }
        turns.into_iter().map(|(role, content)| json!({"role": role, "content": content})).collect()
    }
}

/// The API requires a limit, which thinking and the answer share.
fn default_max_tokens(version: Option<(u32, u32)>) -> u64 {
    match version {
        Some(version) if version >= (3, 7) => 32_000,
        Some((3, 0)) => 4_096,
        _ => 8_192,
    }
}

/// From version 5 a model thinks unasked. From 4.6 it takes an effort, and before that a budget of tokens.
fn write_thinking(body: &mut Value, version: Option<(u32, u32)>, settings: &Settings, max_tokens: u64) {
    let adaptive = json!({"type": "adaptive", "display": "summarized"});
    match settings.reasoning_effort.as_deref() {
        Some("none") => body["thinking"] = json!({"type": "disabled"}),
        Some(effort) if version >= Some((4, 6)) => {
            body["thinking"] = adaptive;
            body["output_config"] = json!({"effort": effort});
        }
        Some(effort) => {
            let budget = match effort {
                "minimal" | "low" => max_tokens / 8,
                "medium" => max_tokens / 4,
                _ => max_tokens / 2,
            };
            body["thinking"] = json!({"type": "enabled", "budget_tokens": budget.max(SMALLEST_THINKING_BUDGET)});
        }
        None if version >= Some((5, 0)) && !settings.extra.contains_key("thinking") => body["thinking"] = adaptive,
        None => {}
    }
}

fn mark_for_cache(blocks: &mut [Value]) {
    if let Some(last) = blocks.last_mut() {
        last["cache_control"] = json!({"type": "ephemeral"});
    }
}

/// Ids that another provider made may hold characters that this one refuses.
fn call_id(id: &str) -> String {
    id.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}

fn write_blocks(model: &str, message: &Message) -> Vec<Value> {
    let block = |(part, fields): (&Part, Object)| match part {
        Part::Text(text) if !text.trim().is_empty() => Some(json!({"type": "text", "text": text})),
        Part::Image(Image { mime_type, data }) => {
            Some(json!({"type": "image", "source": {"type": "base64", "media_type": mime_type, "data": data}}))
        }
        Part::ImageUrl(url) => Some(json!({"type": "image", "source": {"type": "url", "url": url}})),
        Part::Reasoning(_) if !fields.is_empty() => Some(fields.into()),
        Part::Call(call) => {
            let input = arguments_object(&call.arguments);
            Some(json!({"type": "tool_use", "id": call_id(&call.id), "name": call.name, "input": input}))
        }
        Part::Result(result) => Some(json!({
            "type": "tool_result", "tool_use_id": call_id(&result.call_id), "content": result.text,
            "is_error": result.is_error,
        })),
        _ => None,
    };
    native::parts(message, API, model).into_iter().filter_map(block).collect()
}

/// Results come first in a user's turn, and each becomes a message of its own.
fn read_turn(turn: &Value) -> Vec<Message> {
    let role = if turn["role"] == "assistant" { Role::Assistant } else { Role::User };
    let mut messages = Vec::new();
    let mut parts = Vec::from_iter(turn["content"].text().map(Part::Text));
    for block in turn["content"].items() {
        let whole = || block.as_object().cloned().unwrap_or_default();
        match Anthropic.read_part(block) {
            Some(Part::Result(result)) => messages.push(Message::of_result(result)),
            Some(thinking @ Part::Reasoning(_)) => native::push(&mut parts, thinking, whole(), API, None),
            Some(part) => parts.push(part),
            None => native::push(&mut parts, Part::Reasoning(String::new()), whole(), API, None),
        }
    }
    if !parts.is_empty() {
        messages.push(Message { role, parts });
    }
    messages
}
