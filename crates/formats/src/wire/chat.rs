//! Chat Completions, as OpenAI and the many servers that copy it speak them.

mod events;

use serde_json::{Value, json};
use trace::{
    Object,
    message::{Message, Part, Request, Role, Settings},
    shown,
};

use super::{
    codec::{Codec, Edit, Event, Maker, WireRequest, add_extra, made_up_id, set, version_of},
    errors::CodecError,
    native,
    reply::Reply,
};
use crate::json::Loose;

const API: &str = "chat";
/// The names under which servers send a message's thinking, and want it back.
const THINKING_FIELDS: [&str; 6] =
    ["reasoning_content", "reasoning", "reasoning_details", "extra_content", "thought_signature", THINKING_CHUNK];
/// Not a field on the wire: Mistral's thinking is a chunk of the content.
const THINKING_CHUNK: &str = "thinking";

pub struct Chat;

impl Codec for Chat {
    fn api(&self) -> &'static str {
        API
    }

    fn maker(&self) -> Option<Maker> {
        Some(Maker {
            name: "openai",
            base_url: "https://api.openai.com/v1",
            base_url_variables: &["OPENAI_BASE_URL", "OPENAI_API_BASE"],
            key_variable: "OPENAI_API_KEY",
        })
    }

    fn api_for(&self, model: &str, is_at_maker: bool) -> &'static str {
        let is_openais = model.starts_with("gpt-") && !model.starts_with("gpt-oss") || is_o_series(model);
        let lacks_chat = model.contains("-pro") || model.contains("-codex") || model.contains("-deep-research");
        // From 5.6 on, Chat Completions takes tools only with reasoning turned off.
        let lacks_tools_in_chat = version_of(model, "gpt-") >= Some((5, 6)) && !model.starts_with("gpt-35");
        let shows_thinking_only_there = is_at_maker && is_reasoning_model(model) && !model.contains("-search");
        if is_openais && (lacks_chat || lacks_tools_in_chat || shows_thinking_only_there) { "responses" } else { API }
    }

    fn key_header(&self, key: &str) -> (&'static str, String) {
        ("authorization", format!("Bearer {key}"))
    }

    fn write_request(&self, model: &str, request: &Request) -> WireRequest {
        let messages = self.write_history(model, &request.messages);
        let mut body =
            json!({"model": model, "messages": messages, "stream": true, "stream_options": {"include_usage": true}});
        if !request.tools.is_empty() {
            body["tools"] = request.tools.iter().map(|tool| json!({"type": "function", "function": tool})).collect();
        }
        let settings = &request.settings;
        // OpenAI's reasoning models refuse the old name, which is the only one that many other servers know.
        let limit_name = if is_reasoning_model(model) { "max_completion_tokens" } else { "max_tokens" };
        set(&mut body, limit_name, settings.max_output_tokens);
        set(&mut body, "temperature", settings.temperature);
        set(&mut body, "reasoning_effort", settings.reasoning_effort.clone());
        add_extra(&mut body, request);
        WireRequest { path: "/chat/completions".into(), query: None, headers: Vec::new(), body }
    }

    fn read_request(&self, body: &Value) -> Result<Request, CodecError> {
        let messages = body["messages"].as_array().ok_or(CodecError::NoMessages("messages"))?;
        Ok(Request {
            messages: messages.iter().map(read_message).collect(),
            tools: body["tools"].items().iter().filter_map(shown::read_tool).collect(),
            settings: Settings {
                temperature: body["temperature"].as_f64(),
                max_output_tokens: body.field(&["max_completion_tokens", "max_tokens"]).as_u64(),
                reasoning_effort: body["reasoning_effort"].text(),
                extra: Object::new(),
            },
        })
    }

    fn read_part(&self, part: &Value) -> Option<Part> {
        match part["type"].as_str()? {
            "text" => Some(Part::Text(part["text"].as_str()?.into())),
            "image_url" => Some(shown::image_at(part["image_url"]["url"].as_str().or(part["image_url"].as_str())?)),
            _ => None,
        }
    }

    fn edit_request(&self, body: &mut Value, edit: &Edit) -> Result<(), CodecError> {
        let messages = body.get_mut("messages").and_then(Value::as_array_mut);
        let messages = messages.ok_or(CodecError::NoMessages("messages"))?;
        match edit {
            Edit::Instructions(text) => replace_instructions(messages, text),
            Edit::Result { call_id, text } => {
                let result = messages.iter_mut().rfind(|message| message["tool_call_id"] == *call_id);
                result.ok_or_else(|| CodecError::NoSuchResult(call_id.clone()))?["content"] = text.as_str().into();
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
        let mut count = 0;
        let mut message = reply.message(API, "", || {
            count += 1;
            made_up_id(count)
        });
        native::forget_model(&mut message);
        let mut written = write_reply("", &message);
        if written["content"] == "" && reply.has_calls() {
            written["content"] = Value::Null;
        }
        events::whole(reply, written)
    }

    fn serves(&self, path: &str) -> bool {
        path.ends_with("/chat/completions")
    }

    fn history_key(&self) -> &'static str {
        "messages"
    }

    fn write_history(&self, model: &str, messages: &[Message]) -> Vec<Value> {
        messages.iter().flat_map(|message| write_message(model, message)).collect()
    }
}

fn is_o_series(model: &str) -> bool {
    model.strip_prefix('o').is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
}

/// Whether it is one of OpenAI's models that think before they answer.
pub(super) fn is_reasoning_model(model: &str) -> bool {
    let is_recent_gpt =
        model.starts_with("gpt-") && version_of(model, "gpt-").is_some_and(|(major, _)| (5..35).contains(&major));
    is_o_series(model) || is_recent_gpt && !model.starts_with("gpt-oss") && !model.contains("-chat")
}

fn is_system(message: &Value) -> bool {
    message["role"] == "system" || message["role"] == "developer"
}

/// The system messages at the start become one.
pub(super) fn replace_instructions(messages: &mut Vec<Value>, text: &str) {
    let count = messages.iter().take_while(|message| is_system(message)).count();
    let mut first = messages.drain(..count).next().unwrap_or_else(|| json!({"role": "system"}));
    first["content"] = text.into();
    messages.insert(0, first);
}

fn write_message(model: &str, message: &Message) -> Vec<Value> {
    let results = message.results();
    let mut written: Vec<Value> =
        results.map(|result| json!({"role": "tool", "tool_call_id": result.call_id, "content": result.text})).collect();
    match message.role {
        Role::Tool => {}
        Role::System | Role::User => {
            written.push(json!({"role": message.role, "content": shown::write_content(message)}))
        }
        Role::Assistant => written.push(write_reply(model, message)),
    }
    written
}

fn write_reply(model: &str, message: &Message) -> Value {
    let mut reply = json!({"role": "assistant", "content": message.text()});
    let mut calls = Vec::new();
    for (part, mut fields) in native::parts(message, API, model) {
        if let Part::Call(call) = part {
            let mut call = shown::write_call(call);
            json_patch::merge(&mut call, &fields.into());
            calls.push(call);
            continue;
        }
        if let Some(thinking) = fields.remove(THINKING_CHUNK) {
            reply["content"] = json!([
                {"type": "thinking", "thinking": [{"type": "text", "text": thinking}]},
                {"type": "text", "text": message.text()},
            ]);
        }
        json_patch::merge(&mut reply, &fields.into());
    }
    // These two refuse a history without their own thinking, such as one that another model began.
    if model.starts_with("deepseek") && reply.get("reasoning_content").is_none() {
        reply["reasoning_content"] = "".into();
    }
    if let Some(first) = calls.first_mut().filter(|call| model.starts_with("gemini") && call["extra_content"].is_null())
    {
        first["extra_content"] = json!({"google": {"thought_signature": super::gemini::UNSIGNED}});
    }
    if !calls.is_empty() {
        reply["tool_calls"] = calls.into();
    }
    reply
}

fn read_message(message: &Value) -> Message {
    let plain = shown::read_message(message, Role::User);
    if plain.role != Role::Assistant {
        return plain;
    }
    let mut reply = Reply::default();
    events::read_delta(message, &mut reply);
    let mut read = reply.message(API, "", String::new);
    native::forget_model(&mut read);
    read
}
