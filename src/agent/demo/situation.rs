//! What the demo model's rules go by, which is only what a real model would be sent, and what they can choose.

use serde_json::Value;
use trace::message::{Message, Request, Role, ToolResult, ToolSpec};
use unicode_segmentation::UnicodeSegmentation;

pub enum Move {
    Say(String),
    Call(Vec<(String, Value)>),
    /// JSON for a team's roles, which nobody watches being typed.
    Report(Value),
}

pub fn call(name: &str, arguments: Value) -> Move {
    Move::Call(vec![(name.into(), arguments)])
}

pub struct Done {
    pub name: String,
    pub arguments: Value,
    /// The result, or the text of the error.
    pub result: Result<Value, String>,
}

pub struct Situation<'a> {
    pub system: String,
    pub text: String,
    pub lowered: String,
    /// The tool calls since the user last spoke.
    pub done: Vec<Done>,
    pub tools: &'a [ToolSpec],
}

fn read_result(ToolResult { text, is_error, .. }: &ToolResult) -> Result<Value, String> {
    if *is_error {
        return Err(text.trim_start_matches("Error: ").into());
    }
    // A note may follow the JSON.
    let json = serde_json::Deserializer::from_str(text).into_iter::<Value>().next().and_then(Result::ok);
    Ok(json.filter(|json| json.is_object() || json.is_array()).unwrap_or_else(|| text.as_str().into()))
}

impl<'a> Situation<'a> {
    pub fn of(Request { messages, tools, .. }: &'a Request) -> Self {
        let recent = &messages[messages.iter().rposition(|message| message.role == Role::User).unwrap_or(0)..];
        let done = recent.iter().flat_map(Message::calls).filter_map(|call| {
            let result = recent.iter().flat_map(Message::results).find(|result| result.call_id == call.id)?;
            let arguments = call.parsed_arguments().unwrap_or_default();
            Some(Done { name: call.name.clone(), arguments, result: read_result(result) })
        });
        let text = recent.first().map(Message::text).unwrap_or_default();
        let system = messages.first().filter(|message| message.role == Role::System).map(Message::text);
        Self { system: system.unwrap_or_default(), lowered: text.to_lowercase(), text, done: done.collect(), tools }
    }

    pub fn has_tool(&self, name: &str) -> bool {
        self.tools.iter().any(|tool| tool.name == name)
    }

    pub fn mentions(&self, starts: &[&str]) -> bool {
        self.lowered.unicode_words().any(|word| starts.iter().any(|start| word.starts_with(start)))
    }

    pub fn result_of(&self, tool: &str) -> Option<&Result<Value, String>> {
        self.done.iter().rfind(|done| done.name == tool).map(|done| &done.result)
    }

    pub fn state(&self) -> Value {
        self.system.rsplit_once("changes: ").and_then(|(_, json)| serde_json::from_str(json).ok()).unwrap_or_default()
    }
}
