//! Fingerprints of messages, which survive what frameworks do to a history that they send back.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::Value;
use trace::message::{Message, Part, Role, ToolCall};

use crate::wire::is_made_up;

/// This many earlier messages tell any two conversations apart.
const DEPTH: usize = 24;

pub fn print(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// Frameworks trim texts, and join their pieces in different ways.
pub fn of_text(text: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    text.split_whitespace().for_each(|word| hasher.write(word.as_bytes()));
    hasher.finish()
}

/// JSON with its keys sorted, and each number written one way.
pub fn canonical(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(canonical).collect(),
        Value::Object(fields) => {
            let mut sorted: Value = fields.iter().map(|(key, field)| (key.clone(), canonical(field))).collect();
            sorted.sort_all_objects();
            sorted
        }
        Value::Number(number) => match number.as_str().strip_suffix(".0").map(serde_json::from_str) {
            Some(Ok(whole)) => whole,
            _ => value.clone(),
        },
        _ => value.clone(),
    }
}

pub fn canonical_arguments(call: &ToolCall) -> String {
    call.parsed_arguments().map_or_else(|_| call.arguments.clone(), |arguments| canonical(&arguments).to_string())
}

/// The history without its instructions, and with each reply as one message.
pub fn dialogue(messages: &[Message]) -> Vec<Message> {
    let mut joined: Vec<Message> = Vec::new();
    for message in messages.iter().filter(|message| message.role != Role::System) {
        let is_content = |part: &&Part| matches!(part, Part::Text(_) | Part::Call(_) | Part::Result(_));
        let parts = message.parts.iter().filter(is_content).cloned();
        match joined.last_mut() {
            Some(last) if last.role == Role::Assistant && message.role == Role::Assistant => last.parts.extend(parts),
            _ => joined.push(Message { role: message.role, parts: parts.collect() }),
        }
    }
    joined
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ReplyPrint {
    /// The names of its calls, or else its text.
    pub gist: u64,
    /// Of the calls' ids and arguments too.
    pub detail: u64,
}

impl ReplyPrint {
    pub fn of(reply: &Message) -> Self {
        let names: Vec<&str> = reply.calls().map(|call| call.name.as_str()).collect();
        let gist = if names.is_empty() { of_text(&reply.text()) } else { print(names) };
        let arguments: Vec<String> = reply.calls().map(canonical_arguments).collect();
        Self { gist, detail: print((gist, real_call_ids(reply), arguments)) }
    }
}

pub fn real_call_ids(reply: &Message) -> Vec<&str> {
    reply.calls().map(|call| call.id.as_str()).filter(|id| !is_made_up(id)).collect()
}

/// What led up to a reply.
#[derive(Clone, Debug, Default)]
pub struct Trail {
    /// The latest texts, newest first. Many programs keep no tool calls from one turn to the next.
    spoken: Vec<u64>,
    spoken_count: usize,
    /// Of every message, calls and results included.
    whole: u64,
}

impl Trail {
    pub fn of(dialogue: &[Message]) -> Self {
        let is_spoken = |message: &&Message| message.role != Role::Tool && message.calls().next().is_none();
        let spoken = dialogue.iter().rev().filter(is_spoken);
        let of_message = |message: &Message| match message.role {
            Role::Tool => print(message.results().map(|result| &result.text).collect::<Vec<_>>()),
            _ => ReplyPrint::of(message).detail,
        };
        Self {
            spoken: spoken.clone().take(DEPTH).map(|message| of_text(&message.text())).collect(),
            spoken_count: spoken.count(),
            whole: print((dialogue.len(), dialogue.iter().rev().take(DEPTH).map(of_message).collect::<Vec<_>>())),
        }
    }

    pub fn latest(&self) -> Option<u64> {
        self.spoken.first().copied()
    }

    /// How many of their latest texts the two have in common.
    pub fn shared_depth(&self, other: &Self) -> usize {
        self.spoken.iter().zip(&other.spoken).take_while(|(ours, theirs)| ours == theirs).count()
    }

    /// 2 if the histories are the same, and 1 if they are as long.
    pub fn likeness(&self, other: &Self) -> u8 {
        u8::from(self.whole == other.whole) + u8::from(self.spoken_count == other.spoken_count)
    }
}
