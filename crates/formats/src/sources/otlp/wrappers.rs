//! Finds what a person wants to read inside what a framework recorded of a function's call or its return.
//! The whole record stays in the span's attributes.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;
use trace::chat;

use super::messages;
use crate::json::{self, Loose};

const QUESTION_KEYS: [&str; 13] = [
    "question",
    "user_message",
    "user_input",
    "user_prompt",
    "new_message",
    "message",
    "query",
    "input",
    "inputs",
    "task",
    "prompt",
    "text",
    "content",
];
const ANSWER_KEYS: [&str; 13] = [
    "final_answer",
    "final_output",
    "final_response",
    "answer",
    "reply",
    "response",
    "output",
    "raw",
    "result",
    "generation",
    "text",
    "message",
    "content",
];
/// What instrumentors record beside a call's `args` and `kwargs`.
const CALL_KEYS: [&str; 3] = ["args", "kwargs", "sanitize_inputs_outputs"];

/// A Python call is recorded as `{args, kwargs}`, and LangChain's as a tool call.
pub fn arguments(mut call: Value) -> Value {
    if call["type"] == "tool_call" && call["args"].is_object() {
        return call["args"].take();
    }
    let has_only_call_keys = call.as_object().is_some_and(|it| it.keys().all(|key| CALL_KEYS.contains(&key.as_str())));
    let Some(named) = call["kwargs"].as_object().filter(|_| has_only_call_keys) else { return call };
    match (call["args"].items(), named.is_empty()) {
        ([], _) => call["kwargs"].take(),
        ([only], true) => only.clone(),
        (_, true) => call["args"].take(),
        _ => call,
    }
}

/// What a tool returned, and whether its wrapper says that it failed.
pub fn result(output: Value) -> (Value, bool) {
    let message = messages::unwrapped(&output);
    if message.get("content").is_some() && (message["type"] == "tool" || message.get("tool_call_id").is_some()) {
        return (json::unpacked(&message["content"]), message["status"] == "error");
    }
    // LlamaIndex.
    if output.get("tool_name").is_some() && output.get("raw_output").is_some() {
        return (output["raw_output"].clone(), output["is_error"] == true);
    }
    let has_failed = output["content"].is_array() && output.field(&["isError", "is_error"]) == true;
    (output, has_failed)
}

/// Such as `StopEvent(result=…)` or `<Context object at 0x…>`.
pub fn is_printed_object(text: &str) -> bool {
    static PRINTED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^(?:[A-Z][A-Za-z]+\((?:[a-z_]+=|\)$)|<[A-Za-z_.]+ object)").expect("the pattern is valid")
    });
    PRINTED.is_match(text)
}

fn prose(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.trim().is_empty() && !is_printed_object(text))
}

/// Under a name that we do not know, only several words tell a sentence from an id.
fn only_sentence<'a>(values: impl Iterator<Item = &'a Value>) -> Option<String> {
    let mut sentences = values.filter_map(prose).filter(|text| text.trim().contains(char::is_whitespace));
    sentences.next().filter(|_| sentences.next().is_none()).map(Into::into)
}

/// The messages that a value is or holds, in the shape that model spans show.
pub fn conversation(value: &Value) -> Option<Value> {
    let mended = value.is_string().then(|| json::unpacked_or_mended(value));
    let value = mended.as_ref().unwrap_or(value);
    let listed = value.get("messages").unwrap_or(value);
    let is_conversation = messages::has_roles(listed) || value.get("messages").is_some();
    is_conversation.then(|| messages::list(listed, "user").into())
}

/// What an agent was asked.
pub fn question(input: &Value) -> Option<String> {
    if let Some(asked) = conversation(input).and_then(|messages| chat::last_user_text(&messages)) {
        return Some(asked);
    }
    match input {
        Value::Object(fields) if input["kwargs"].is_object() && input["args"].is_array() => {
            fields.values().find_map(question)
        }
        Value::Object(fields) => {
            QUESTION_KEYS.iter().find_map(|&key| question(fields.get(key)?)).or_else(|| only_sentence(fields.values()))
        }
        Value::Array(items) => only_sentence(items.iter()),
        _ => prose(input).map(Into::into),
    }
}

/// What an agent answered. A graph returns its whole state, which also holds its `input`.
pub fn answer(output: &Value, input: &Value) -> Option<String> {
    let is_new =
        |value: &&Value| *value != input && !input.as_object().is_some_and(|it| it.values().any(|v| v == *value));
    let named = || ANSWER_KEYS.iter().find_map(|&key| answer(output.get(key).filter(is_new)?, input));
    if let Some(said) = conversation(output) {
        let last = said.items().last().filter(|last| last["role"] == "assistant" && last["tool_calls"].is_null());
        let spoken = last.map(chat::text).filter(|text| !text.trim().is_empty());
        return if output.get("messages").is_some() { named().or(spoken) } else { spoken };
    }
    match output {
        Value::Object(_) if !output.field(&["choices", "candidates"]).is_null() => {
            chat::reply_text(&messages::replies_in(output).into())
        }
        Value::Object(fields) => named().or_else(|| only_sentence(fields.values().filter(is_new))),
        _ => prose(output).map(Into::into),
    }
}
