//! Text as searchable words. Both databases index these words as they are, so they find the same turns.

use std::collections::HashSet;

use formats::text::{composed, each_word, folded, is_unspaced};
use serde_json::Value;
use trace::{Kind, Payload, Span, chat};

/// A shorter word would match too much as a prefix.
const SHORTEST_PREFIX: usize = 3;
const MOST_TERMS: usize = 32;
const SNIPPET_CHARS: (usize, usize) = (40, 120);

fn push_values(value: &Value, text: &mut String) {
    match value {
        Value::String(string) => text.extend([string, "\n"]),
        Value::Number(number) => text.extend([number.as_str(), "\n"]),
        Value::Array(items) => items.iter().for_each(|item| push_values(item, text)),
        Value::Object(fields) => fields.values().for_each(|field| push_values(field, text)),
        Value::Bool(_) | Value::Null => {}
    }
}

/// Adds what can be searched in a span. A model call's history is left to the turns that it came from.
pub fn push_text(span: &Span, payload: &Payload, text: &mut String) {
    let push_message = |message: &Value, text: &mut String| match message {
        Value::Object(fields) => {
            fields.iter().filter(|(key, _)| *key != "role").for_each(|(_, v)| push_values(v, text))
        }
        other => push_values(other, text),
    };
    for (value, is_input) in [(&payload.input, true), (&payload.output, false)] {
        match value {
            Some(value) if span.kind == Kind::Llm && !chat::listed(value).is_empty() => {
                let messages = if is_input { chat::newest(value) } else { chat::listed(value) };
                messages.iter().for_each(|message| push_message(message, text));
            }
            Some(value) => push_values(value, text),
            None => {}
        }
    }
    for prose in [&payload.error, &payload.thought, &payload.task].into_iter().flatten() {
        text.extend([prose, "\n"]);
    }
    if span.kind.is_tool_call() || matches!(span.kind, Kind::Handler | Kind::Trigger | Kind::Agent | Kind::Other) {
        text.extend([&span.name, "\n"]);
    }
}

/// Each distinct word once, separated by spaces.
pub fn document(text: &str) -> String {
    let text = folded(text);
    let mut document = String::new();
    let mut seen = HashSet::with_capacity(text.len().min(1 << 20) / 8);
    each_word(&text, |word| {
        if seen.insert(word) {
            document.extend([word, " "]);
        }
    });
    document
}

pub fn asked_words(query: &str) -> Vec<String> {
    document(query).split_ascii_whitespace().take(MOST_TERMS).map(Into::into).collect()
}

/// Whether a searched word also finds the words that start with it.
pub fn is_prefix(word: &str) -> bool {
    word.chars().count() >= SHORTEST_PREFIX && !word.bytes().all(|byte| byte.is_ascii_digit())
}

/// Finds the text around a search's longest word.
pub struct Highlighter(regex::Regex);

impl Highlighter {
    pub fn new(query: &str) -> Option<Self> {
        let words = document(query);
        let longest = words.split_ascii_whitespace().rev().max_by_key(|word| word.len())?;
        regex::Regex::new(&format!("(?i){}", regex::escape(longest).replace('i', "[iİ]"))).ok().map(Self)
    }

    pub fn snippet(&self, text: &str) -> Option<String> {
        let text = &*composed(text);
        let is_spaced = |c: char| c.is_alphanumeric() && !is_unspaced(c);
        let starts_word = |&at: &usize| !(text[..at].ends_with(is_spaced) && text[at..].starts_with(is_spaced));
        let at = self.0.find_iter(text).map(|found| found.start()).find(starts_word)?;
        let line_start = text[..at].rfind('\n').map_or(0, |newline| newline + 1);
        let start =
            text[line_start..at].char_indices().nth_back(SNIPPET_CHARS.0).map_or(line_start, |(i, _)| line_start + i);
        let line = text[start..].lines().next().unwrap_or_default();
        let ellipsis = if start > line_start { "…" } else { "" };
        Some(format!("{ellipsis}{}", trace::shorten(line, SNIPPET_CHARS.0 + SNIPPET_CHARS.1)))
    }
}
