//! Masks credentials and configured patterns.
//!
//! Invariant: configured patterns touch content only. Ids, names and signatures lose nothing but a credential.

use std::{borrow::Cow, ops::Range};

use regex::Regex;
use serde_json::Value;
use trace::{
    MASK, Object,
    message::{Message, Part},
};

use super::{credentials, secret_names::SecretName};

/// A configured pattern may span words, so this much of a growing text is held back when there are any.
const HELD_BACK_CHARS: usize = 64;
const SHORTEST_SECRET: usize = 6;
/// A card number may come as a number. Counts and amounts are too short to be one.
const SHORTEST_MASKED_NUMBER: usize = 12;
const SCHEMA_TYPES: [&str; 6] = ["string", "number", "integer", "boolean", "object", "array"];
/// Fields that tie a message to a call, or to its provider's signature.
const ID_FIELDS: [&str; 10] = [
    "tool_call_id",
    "toolCallId",
    "tool_use_id",
    "call_id",
    "interrupt_id",
    "thought_signature",
    "thoughtSignature",
    "encrypted_content",
    "toolCallName",
    "tool_name",
];

#[derive(Default)]
pub struct Redactor {
    patterns: Vec<Regex>,
    /// Values that are known to be secret, such as this process's own keys.
    secrets: Vec<String>,
}

impl Redactor {
    pub fn new(patterns: Vec<Regex>, mut secrets: Vec<String>) -> Self {
        secrets.retain(|secret| secret.len() >= SHORTEST_SECRET && !MASK.contains(secret));
        Self { patterns, secrets }
    }

    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut found = self.credentials_in(text);
        for pattern in &self.patterns {
            found.extend(pattern.find_iter(text).map(|found| found.range()));
        }
        masked(text, found)
    }

    /// For a name or an id, which only a credential is taken out of.
    pub fn name(&self, name: &mut String) {
        if let Cow::Owned(masked) = masked(name, self.credentials_in(name)) {
            *name = masked;
        }
    }

    fn credentials_in(&self, text: &str) -> Vec<Range<usize>> {
        if text.len() < SHORTEST_SECRET {
            return Vec::new();
        }
        let mut found = credentials::find(text);
        for secret in &self.secrets {
            found.extend(text.match_indices(secret).map(|(at, _)| at..at + secret.len()));
        }
        found
    }

    /// The part of a growing text that no later piece can turn into a secret.
    pub fn unfinished_text(&self, text: &str) -> String {
        let now = self.text(text);
        let continued = format!("{text}{}@", "0a".repeat(16));
        let later = self.text(&continued);
        let shared = now.chars().zip(later.chars()).take_while(|(ours, theirs)| ours == theirs);
        let mut safe: String = shared.map(|(ours, _)| ours).collect();
        for secret in &self.secrets {
            let begun = (4..secret.len()).rev().find(|&n| secret.get(..n).is_some_and(|start| safe.ends_with(start)));
            safe.truncate(safe.len() - begun.unwrap_or(0));
        }
        if !self.patterns.is_empty() {
            safe.truncate(safe.char_indices().nth_back(HELD_BACK_CHARS).map_or(0, |(at, _)| at));
        }
        safe
    }

    /// Also applies the rules for keys where the text is JSON, as tools' arguments and results are for a model.
    pub fn string(&self, text: &mut String) {
        self.json_within(text);
        if let Cow::Owned(masked) = self.text(text) {
            *text = masked;
        }
    }

    pub fn optional_text(&self, text: &mut Option<String>) {
        if let Some(text) = text {
            self.string(text);
        }
    }

    fn json_within(&self, text: &mut String) {
        if !text.trim_start().starts_with(['{', '[']) {
            return;
        }
        let names_a_secret = credentials::may_name_a_secret(text)
            && text.split('"').any(|piece| SecretName::of(piece.trim_end_matches('\\')).is_some());
        if !names_a_secret && !self.patterns.iter().any(|pattern| pattern.is_match(text)) {
            return;
        }
        let mut values = serde_json::Deserializer::from_str(text).into_iter::<Value>();
        let Some(Ok(parsed)) = values.next() else { return };
        let end = values.byte_offset();
        let mut masked = parsed.clone();
        self.value(&mut masked);
        if masked != parsed {
            text.replace_range(..end, &masked.to_string());
        }
    }

    pub fn message(&self, message: &mut Message) {
        for part in &mut message.parts {
            match part {
                Part::Text(text) | Part::Reasoning(text) | Part::ImageUrl(text) => self.string(text),
                Part::Call(call) => self.string(&mut call.arguments),
                Part::Result(result) => self.string(&mut result.text),
                Part::Image(_) => {}
                // A provider refuses a signed block that was changed, so it is kept whole or not at all.
                Part::Opaque(opaque) => {
                    if serde_json::from_str(&opaque.json).is_ok_and(|block| self.is_in_signed(&block)) {
                        opaque.json.clear();
                    }
                }
            }
        }
    }

    fn is_in_signed(&self, block: &Value) -> bool {
        let is_content = |key: &str| !ID_FIELDS.contains(&key) && !["id", "signature", "data", "type"].contains(&key);
        match block {
            Value::String(text) => matches!(self.text(text), Cow::Owned(_)),
            Value::Array(items) => items.iter().any(|item| self.is_in_signed(item)),
            Value::Object(fields) => fields.iter().any(|(key, field)| is_content(key) && self.is_in_signed(field)),
            _ => false,
        }
    }

    pub fn value(&self, value: &mut Value) {
        match value {
            Value::String(text) if text.starts_with("data:image/") && !text.contains(char::is_whitespace) => {}
            Value::String(text) => self.string(text),
            Value::Array(items) => {
                if let [Value::String(name), value @ Value::String(_)] = items.as_mut_slice()
                    && is_header(name)
                {
                    self.field(name, value);
                }
                items.iter_mut().for_each(|item| self.value(item));
            }
            Value::Object(fields) => {
                // Headers and settings also come as objects with a name and a value.
                let name = ["name", "key"].iter().find_map(|key| fields.get(*key)?.as_str()).map(String::from);
                if let Some((name, value)) = name.zip(fields.get_mut("value")) {
                    self.field(&name, value);
                }
                self.fields(fields);
            }
            Value::Number(number) => {
                let digits = number.as_str();
                let is_long = digits.len() >= SHORTEST_MASKED_NUMBER && !digits.contains('.');
                if is_long && self.patterns.iter().any(|pattern| pattern.is_match(digits)) {
                    *value = MASK.into();
                }
            }
            Value::Bool(_) | Value::Null => {}
        }
    }

    pub fn fields(&self, fields: &mut Object) {
        let is_call = fields.get("type").is_some_and(|kind| kind == "function" || kind == "tool_use");
        let is_function = fields.contains_key("arguments") || fields.contains_key("parameters");
        let is_message = fields.contains_key("role");
        let is_thinking = fields.contains_key("thinking");
        for (key, field) in fields.iter_mut() {
            let is_id = match key.as_str() {
                "id" => is_call || is_message,
                "name" => is_call || is_function,
                "signature" => is_thinking,
                other => ID_FIELDS.contains(&other),
            };
            match field {
                Value::String(id) if is_id => self.name(id),
                _ => self.field(key, field),
            }
        }
        if fields.keys().any(|key| matches!(self.text(key), Cow::Owned(_))) {
            self.mask_keys(fields);
        }
    }

    /// Keys that mask alike are numbered, or all but one of their values would be lost.
    fn mask_keys(&self, fields: &mut Object) {
        for (key, field) in std::mem::take(fields) {
            let mut key = self.text(&key).into_owned();
            if fields.contains_key(&key) {
                key = format!("{key} {}", fields.len() + 1);
            }
            fields.insert(key, field);
        }
    }

    pub fn field(&self, key: &str, value: &mut Value) {
        if let Some(name) = SecretName::of(key) {
            mask_all(name, value);
        }
        self.value(value);
    }
}

/// Masks everything under a secret's name that could be a credential.
fn mask_all(name: SecretName, value: &mut Value) {
    match value {
        Value::String(text) if name.hides(text) => *text = MASK.into(),
        Value::Number(number) if name != SecretName::Cookie && name.hides(number.as_str()) => *value = MASK.into(),
        Value::Array(items) => items.iter_mut().for_each(|item| mask_all(name, item)),
        Value::Object(fields) if !is_schema(fields) => fields.values_mut().for_each(|field| mask_all(name, field)),
        _ => {}
    }
}

/// The description of a parameter named `password` is no password.
fn is_schema(fields: &Object) -> bool {
    let is_type = |kind: &Value| SCHEMA_TYPES.iter().any(|known| kind == known || kind[0] == *known);
    let has_value = fields.contains_key("value");
    !has_value
        && (fields.get("type").is_some_and(is_type) || ["$ref", "anyOf"].iter().any(|key| fields.contains_key(*key)))
}

/// Headers come as pairs. So do two names in a list, which are left alone.
fn is_header(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let known = ["authorization", "proxy-authorization", "cookie", "set-cookie", "api-key", "private-token"];
    name.starts_with("x-") || known.contains(&name.as_str())
}

fn masked(text: &str, mut secrets: Vec<Range<usize>>) -> Cow<'_, str> {
    // A pattern may match within a mask, and masking again must change nothing.
    let is_in_mask = |secret: &Range<usize>| {
        let around = &text[text.floor_char_boundary(secret.end.saturating_sub(MASK.len()))
            ..text.ceil_char_boundary(secret.start + MASK.len()).max(secret.end)];
        secret.len() <= MASK.len() && around.contains(MASK)
    };
    secrets.retain(|secret| !secret.is_empty() && !is_in_mask(secret));
    if secrets.is_empty() {
        return text.into();
    }
    secrets.sort_by_key(|secret| secret.start);
    let mut masked = String::new();
    let mut copied = 0;
    for secret in secrets {
        if secret.start > copied || masked.is_empty() {
            masked.extend([&text[copied..secret.start], MASK]);
        }
        copied = copied.max(secret.end);
    }
    (masked + &text[copied..]).into()
}
