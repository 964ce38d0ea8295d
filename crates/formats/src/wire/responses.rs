//! OpenAI's Responses API. Nothing is stored with the provider, so each request carries the whole history.

mod events;

use serde_json::{Value, json};
use trace::{
    Object,
    message::{Message, Part, Request, Role, Settings, ToolCall, ToolResult},
    shown, text_of,
};

use super::{
    chat::{is_reasoning_model, replace_instructions},
    codec::{Codec, Edit, Event, Maker, WireRequest, add_extra, error_body, set},
    errors::{CodecError, ServerError},
    native,
    reply::Reply,
};
use crate::json::Loose;

const API: &str = "responses";

pub struct Responses;

impl Codec for Responses {
    fn api(&self) -> &'static str {
        API
    }

    /// The provider `openai` chooses between this and Chat Completions.
    fn maker(&self) -> Option<Maker> {
        None
    }

    fn key_header(&self, key: &str) -> (&'static str, String) {
        ("authorization", format!("Bearer {key}"))
    }

    fn write_request(&self, model: &str, request: &Request) -> WireRequest {
        let input = self.write_history(model, &request.messages);
        let mut body = json!({"model": model, "input": input, "stream": true, "store": false});
        if !request.tools.is_empty() {
            let tools = request.tools.iter().map(|tool| {
                // Left out, `strict` would make every optional argument required.
                json!({
                    "type": "function", "name": tool.name, "description": tool.description,
                    "parameters": tool.parameters, "strict": false,
                })
            });
            body["tools"] = tools.collect();
        }
        let settings = &request.settings;
        let effort = settings.reasoning_effort.as_deref();
        if effort.map_or(is_reasoning_model(model), |effort| effort != "none") {
            body["reasoning"] = json!({"summary": "auto"});
            body["include"] = json!(["reasoning.encrypted_content"]);
        }
        if let Some(effort) = effort {
            body["reasoning"]["effort"] = effort.into();
        }
        set(&mut body, "temperature", settings.temperature);
        set(&mut body, "max_output_tokens", settings.max_output_tokens);
        add_extra(&mut body, request);
        WireRequest { path: "/responses".into(), query: None, headers: Vec::new(), body }
    }

    /// OpenAI shows reasoning only to organisations that it has verified.
    fn relax_request(&self, body: &mut Value, refusal: &ServerError) -> bool {
        let reasoning = body.get_mut("reasoning").and_then(Value::as_object_mut);
        refusal.message.contains("summar") && reasoning.is_some_and(|reasoning| reasoning.remove("summary").is_some())
    }

    fn read_request(&self, body: &Value) -> Result<Request, CodecError> {
        let mut messages = Vec::from_iter(body["instructions"].text().map(|text| Message::new(Role::System, text)));
        match &body["input"] {
            Value::String(text) => messages.push(Message::new(Role::User, text)),
            Value::Array(items) => items.iter().for_each(|item| read_item(item, &mut messages)),
            _ => return Err(CodecError::NoMessages("input")),
        }
        Ok(Request {
            messages,
            tools: body["tools"].items().iter().filter_map(shown::read_tool).collect(),
            settings: Settings {
                temperature: body["temperature"].as_f64(),
                max_output_tokens: body["max_output_tokens"].as_u64(),
                reasoning_effort: body["reasoning"]["effort"].text(),
                extra: Object::new(),
            },
        })
    }

    fn read_part(&self, part: &Value) -> Option<Part> {
        let text = |key: &str| part[key].text().unwrap_or_default();
        Some(match part["type"].as_str()? {
            "input_text" | "output_text" => Part::Text(part["text"].as_str()?.into()),
            "input_image" => shown::image_at(part["image_url"].as_str()?),
            "function_call" => {
                Part::Call(ToolCall { id: text("call_id"), name: text("name"), arguments: text("arguments") })
            }
            kind if kind.ends_with("_call_output") => {
                let output = &part["output"];
                let text = if output.is_array() { trace::chat::text(output) } else { text_of(output).into_owned() };
                Part::Result(ToolResult { call_id: part["call_id"].text()?, text, is_error: false })
            }
            _ => return None,
        })
    }

    fn edit_request(&self, body: &mut Value, edit: &Edit) -> Result<(), CodecError> {
        let has_instructions = body["instructions"].is_string();
        let items = body.get_mut("input").ok_or(CodecError::NoMessages("input"))?.as_array_mut();
        match (edit, items) {
            (Edit::Instructions(text), Some(items)) if !has_instructions => replace_instructions(items, text),
            (Edit::Instructions(text), _) => body["instructions"] = text.as_str().into(),
            (Edit::Result { call_id, text }, items) => {
                let is_wanted = |item: &&mut Value| item.get("output").is_some() && item["call_id"] == *call_id;
                let result = items.into_iter().flatten().rfind(is_wanted);
                result.ok_or_else(|| CodecError::NoSuchResult(call_id.clone()))?["output"] = text.as_str().into();
            }
        }
        Ok(())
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

    fn serves(&self, path: &str) -> bool {
        path.ends_with("/responses")
    }

    fn history_key(&self) -> &'static str {
        "input"
    }

    fn is_reply_item(&self, item: &Value) -> bool {
        let is_answer = |kind: &str| kind.ends_with("_output") || kind.ends_with("_response");
        item["role"] == "assistant" || item["role"].is_null() && !item["type"].as_str().is_some_and(is_answer)
    }

    fn write_history(&self, model: &str, messages: &[Message]) -> Vec<Value> {
        let mut items: Vec<Value> = Vec::new();
        for mut item in messages.iter().flat_map(|message| write_items(model, message)) {
            // A result's type follows that of its call.
            if item["type"] == "function_call_output"
                && let Some(call) = items.iter().rfind(|earlier| earlier["call_id"] == item["call_id"])
                && let Some(kind) = call["type"].as_str().filter(|kind| kind.ends_with("_call"))
            {
                item["type"] = format!("{kind}_output").into();
            }
            items.push(item);
        }
        items
    }
}

fn write_items(model: &str, message: &Message) -> Vec<Value> {
    let output =
        |result: &ToolResult| json!({"type": "function_call_output", "call_id": result.call_id, "output": result.text});
    let mut items: Vec<Value> = message.results().map(output).collect();
    match message.role {
        Role::Tool => {}
        Role::System | Role::User => items.push(json!({"role": message.role, "content": write_content(message)})),
        Role::Assistant => items.extend(write_reply(model, message)),
    }
    items
}

fn write_content(message: &Message) -> Value {
    let image = |url: &str| json!({"type": "input_image", "image_url": url, "detail": "auto"});
    let parts = message.parts.iter().filter_map(|part| match part {
        Part::Text(text) => Some(json!({"type": "input_text", "text": text})),
        Part::Image(inline) => Some(image(&shown::data_url(inline))),
        Part::ImageUrl(url) => Some(image(url)),
        _ => None,
    });
    parts.collect()
}

fn write_reply(model: &str, message: &Message) -> Vec<Value> {
    let mut items = Vec::new();
    // An item's id ties it to the reasoning before it, and is refused without that.
    let mut has_reasoning = false;
    for (part, mut fields) in native::parts(message, API, model) {
        if !has_reasoning && !matches!(part, Part::Reasoning(_)) {
            fields.remove("id");
        }
        let mut item = match part {
            Part::Reasoning(_) if can_go_back(&fields) => {
                has_reasoning = true;
                json!({})
            }
            Part::Text(text) if fields.contains_key("id") => events::message_item(text),
            // Some servers need the type, which OpenAI infers.
            Part::Text(text) if !text.is_empty() => json!({"type": "message", "role": "assistant", "content": text}),
            Part::Call(_) if fields.contains_key("type") => json!({}),
            Part::Call(call) => {
                json!({"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments})
            }
            _ => continue,
        };
        json_patch::merge(&mut item, &fields.into());
        items.push(item);
    }
    items
}

/// Reasoning with no content of its own only refers to something stored, and nothing is.
fn can_go_back(item: &Object) -> bool {
    let has = |key: &str| item.get(key).is_some_and(|value| value.is_string() || !value.items().is_empty());
    has("encrypted_content") || has("content") || item.get("type").is_some_and(|kind| kind != "reasoning")
}

fn read_item(item: &Value, messages: &mut Vec<Message>) {
    if let Some(Part::Result(result)) = Responses.read_part(item) {
        return messages.push(Message::of_result(result));
    }
    if let Some(role) = item["role"].as_str().and_then(shown::read_role).filter(|&role| role != Role::Assistant) {
        let parts = match &item["content"] {
            Value::String(text) => vec![Part::Text(text.clone())],
            parts => parts.items().iter().filter_map(|part| Responses.read_part(part)).collect(),
        };
        return messages.push(Message { role, parts });
    }
    let mut reply = Reply::default();
    events::read_item(item, None, &mut reply);
    let mut said = reply.message(API, "", String::new);
    native::forget_model(&mut said);
    match messages.last_mut() {
        Some(last) if last.role == Role::Assistant => last.parts.extend(said.parts),
        _ => messages.push(said),
    }
}
