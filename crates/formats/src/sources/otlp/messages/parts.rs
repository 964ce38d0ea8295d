//! The parts of one message. The conventions' own are read here, and the providers' by their codecs.

use serde_json::Value;
use trace::{
    Image, chat,
    message::{Part, ToolCall, ToolResult},
    shown, text_of,
};

use super::super::losses::HIDDEN;
use crate::{
    json::{self, Loose},
    wire,
};

const MIME_TYPE: [&str; 5] = ["mime_type", "mimeType", "media_type", "mediaType", "format"];

fn tool_call(call: &Value) -> Part {
    let function = call.get("function").unwrap_or(call);
    let arguments = function.field(&["arguments", "input", "args"]).present();
    Part::Call(ToolCall {
        id: call.field(&["id", "toolCallId", "toolUseId", "call_id"]).text().unwrap_or_default(),
        name: function.field(&["name", "toolName"]).text().unwrap_or_default(),
        arguments: arguments.map(|arguments| text_of(arguments).into_owned()).unwrap_or_default(),
    })
}

fn tool_result(part: &Value) -> Part {
    let result = part.field(&["response", "result", "output", "content"]);
    let value = result.get("value").filter(|_| result["type"].is_string()).unwrap_or(result);
    let listed = listed_in(value);
    let value = listed.as_ref().unwrap_or(value);
    let is_all_text = !value.items().is_empty() && value.items().iter().all(is_text);
    let is_marked_failed = result["type"].as_str().is_some_and(|kind| kind.starts_with("error-"));
    Part::Result(ToolResult {
        call_id: part.field(&["id", "toolCallId", "tool_use_id", "toolUseId"]).text().unwrap_or_default(),
        text: if is_all_text { chat::text(value) } else { text_of(value).into_owned() },
        is_error: is_marked_failed || part["status"] == "error" || part.field(&["isError", "is_error"]) == true,
    })
}

fn is_text(part: &Value) -> bool {
    let has_only_text = part.as_object().is_some_and(|fields| fields.len() == 1);
    part["text"].is_string() && (has_only_text || part["type"] == "text")
}

fn image(part: &Value) -> Option<Part> {
    let mime_type = part.field(&MIME_TYPE).text().filter(|mime_type| mime_type.starts_with("image/"));
    if mime_type.is_none() && part["type"] != "image" && part["modality"] != "image" {
        return None;
    }
    let content = part.field(&["url", "uri", "image", "content", "data", "base64"]).text()?;
    if ["data:", "http://", "https://", "gs://"].iter().any(|scheme| content.starts_with(scheme)) {
        return Some(shown::image_at(&content));
    }
    Some(Part::Image(Image { mime_type: mime_type?, data: content }))
}

/// A document is named. Its bytes stay in the span's attributes.
fn document(part: &Value) -> Part {
    let places = [part, &part["file"], &part["source"]];
    let find = |names: &[&str]| places.iter().find_map(|place| place.field(names).text());
    let name = find(&["filename", "title", "name", "file_id", "file_url", "uri"]).or_else(|| find(&MIME_TYPE));
    let heading = name.map_or("[Document]".into(), |name| format!("[Document: {name}]"));
    let text = part["source"]["data"].text().filter(|_| part["source"]["type"] == "text");
    Part::Text(text.map_or(heading.clone(), |text| format!("{heading}\n{text}")))
}

fn reasoning(part: &Value) -> Part {
    let text = |name: &&str| Some(chat::text(&part[*name])).filter(|text| !text.is_empty());
    Part::Reasoning(["content", "text", "thinking", "reasoning", "summary"].iter().find_map(text).unwrap_or_default())
}

/// Amazon Bedrock and Gemini name a part's kind with its only key.
fn keyed(part: &Value) -> Option<Part> {
    let has = |names: &[&str]| Some(part.field(names)).filter(|inner| inner.is_object());
    has(&["toolUse"])
        .map(tool_call)
        .or_else(|| has(&["toolResult"]).map(tool_result))
        .or_else(|| has(&["reasoningContent"]).map(|inner| reasoning(&inner["reasoningText"])))
        .or_else(|| wire::read_part(part))
        .or_else(|| has(&["document", "inlineData", "inline_data"]).map(document))
        .or_else(|| has(&["image"]).map(|_| Part::Text("[image]".into())))
}

pub fn known(part: &Value) -> Option<Part> {
    let Some(kind) = part["type"].as_str() else { return keyed(part) };
    match kind {
        "text" => Some(Part::Text(text_of(part.field(&["content", "text"]).present().unwrap_or(&"".into())).into())),
        "reasoning" | "thinking" | "redacted_thinking" => Some(reasoning(part)),
        "tool_call" | "tool-call" => Some(tool_call(part)),
        "tool_call_response" | "tool-result" => Some(tool_result(part)),
        "file" | "blob" | "uri" if part["modality"] == "image" => image(part).or(Some(Part::Text("[image]".into()))),
        "file" | "document" | "input_file" | "blob" | "uri" => image(part).or_else(|| Some(document(part))),
        _ => wire::read_part(part).or_else(|| image(part)),
    }
}

fn any(part: &Value) -> Part {
    known(part).unwrap_or_else(|| match part["type"].as_str() {
        Some(kind) => Part::Text(format!("[{kind}]")),
        None => Part::Text(text_of(part.field(&["content", "text"]).present().unwrap_or(part)).into_owned()),
    })
}

pub fn add(parts: &mut Vec<Part>, part: Part) {
    // LangChain lists a call both among the content and beside it.
    let is_listed = |call: &ToolCall| {
        !call.id.is_empty() && parts.iter().any(|other| matches!(other, Part::Call(other) if other.id == call.id))
    };
    if matches!(&part, Part::Call(call) if is_listed(call)) {
        return;
    }
    match (parts.last_mut(), part) {
        (_, Part::Text(text) | Part::Reasoning(text)) if text.is_empty() || text == HIDDEN => {}
        (Some(Part::Text(earlier)), Part::Text(text)) => earlier.extend(["\n", &text]),
        (_, part) => parts.push(part),
    }
}

/// Some senders write the list of parts into a string.
fn listed_in(content: &Value) -> Option<Value> {
    content.as_str().filter(|text| text.starts_with("[{"))?;
    let is_part = |item: &Value| if item["text"].is_string() { is_text(item) } else { known(item).is_some() };
    Some(json::unpacked(content)).filter(|listed| listed.items().iter().any(is_part))
}

pub fn of_message(source: &Value) -> Vec<Part> {
    let content = if source.is_object() { source.field(&["parts", "content", "blocks", "text"]) } else { source };
    let listed = listed_in(content);
    let items = match listed.as_ref().unwrap_or(content) {
        Value::Array(items) => items.as_slice(),
        Value::Null => &[],
        one => std::slice::from_ref(one),
    };
    let thought = [source, &source["additional_kwargs"]].map(|it| it.field(&["reasoning", "reasoning_content"]));
    let mut parts = Vec::from_iter(thought.into_iter().find_map(Loose::text).map(Part::Reasoning));
    let calls = json::unpacked(source.field(&["tool_calls", "toolCalls"]));
    let calls = calls.items().iter().chain(source["invalid_tool_calls"].items()).map(tool_call);
    for part in items.iter().map(any).chain(source["refusal"].text().map(Part::Text)).chain(calls) {
        add(&mut parts, part);
    }
    parts
}
