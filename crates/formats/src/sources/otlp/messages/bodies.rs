//! A model call's whole input or output, as a provider's API or a library has it.

use serde_json::Value;

use super::{has_roles, instructions, list, request};
use crate::json::Loose;

const INSTRUCTIONS: [&str; 5] = ["system", "instructions", "system_instruction", "systemInstruction", "system_prompt"];
const HISTORY: [&str; 6] = ["messages", "contents", "input", "prompt", "prompts", "chat_history"];
const REPLIES: [&str; 6] = ["choices", "generations", "candidates", "output", "messages", "response"];

pub fn request_in(body: &Value) -> Option<Value> {
    if !body.is_object() || has_roles(body) {
        return request(list(body, "user"), Vec::new());
    }
    let setting = |names: &[&str]| body.field(names).present().unwrap_or(body["config"].field(names));
    let history = Some(list(body.field(&HISTORY), "user")).filter(|history| !history.is_empty())?;
    let tools = setting(&["tools"]).items().iter().flat_map(declarations).cloned().collect();
    request([instructions(setting(&INSTRUCTIONS)), history].concat(), tools)
}

/// One of Gemini's tools declares several functions.
fn declarations(tool: &Value) -> &[Value] {
    let functions = tool.field(&["function_declarations", "functionDeclarations"]);
    if functions.is_array() { functions.items() } else { std::slice::from_ref(tool) }
}

pub fn replies_in(body: &Value) -> Vec<Value> {
    match body.field(&REPLIES).present().filter(|_| !has_roles(body)) {
        Some(inner) => replies_in(inner),
        None => list(body, "assistant"),
    }
}
