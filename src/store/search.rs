//! Text as searchable words. Both databases index these words as they are, so they find the same turns.

use std::sync::OnceLock;

use foldhash::{HashSet, HashSetExt};
use formats::text::{composed, each_word, folded, is_unspaced};
use serde_json::Value;
use trace::{Kind, Payload, Span, chat, step_values::Call};

/// A shorter word would match too much as a prefix.
const SHORTEST_PREFIX: usize = 3;
const MOST_TERMS: usize = 32;
const SNIPPET_CHARS: (usize, usize) = (40, 120);

/// Follows each value in a span's text, so that no phrase is found across two of them.
const END_OF_VALUE: &str = "\n\u{c}\n";
const MOST_PASSAGES: usize = 20;

/// A payload without the attributes and images, which are not searched and are slow to parse.
#[derive(serde::Deserialize)]
pub(super) struct Searched {
    input: Option<Value>,
    output: Option<Value>,
    error: Option<String>,
    thought: Option<String>,
    task: Option<String>,
}

impl From<Searched> for Payload {
    fn from(Searched { input, output, error, thought, task }: Searched) -> Self {
        Self { input, output, error, thought, task, ..Self::default() }
    }
}

/// Whether the filters on arguments and results look at this span.
pub fn is_counted_call(span: &Span) -> bool {
    span.kind.is_tool_call() && !span.reused
}

pub fn call_of<'a>(span: &'a Span, payload: &'a Payload) -> Call<'a> {
    Call { tool: &span.name, sides: [payload.input.as_ref(), payload.output.as_ref()] }
}

fn push_values(value: &Value, text: &mut String) {
    match value {
        Value::String(string) => text.extend([string, END_OF_VALUE]),
        Value::Number(number) => text.extend([number.as_str(), END_OF_VALUE]),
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
        text.extend([prose, END_OF_VALUE]);
    }
    if span.kind.is_tool_call() || matches!(span.kind, Kind::Handler | Kind::Trigger | Kind::Agent | Kind::Other) {
        text.extend([&span.name, END_OF_VALUE]);
    }
}

/// Each distinct word once, separated by spaces.
pub fn document(text: &str) -> String {
    let text = folded(text);
    let mut document = String::with_capacity(text.len().min(1 << 20) / 2);
    let mut seen = HashSet::with_capacity(text.len().min(1 << 20) / 8);
    each_word(&text, |word| {
        if seen.insert(word) {
            document.push_str(word);
            document.push(' ');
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

/// Words in their order, whatever stands between them and in any letter case.
pub struct Phrase(String);

/// With one space before and after each word.
fn spaced(text: &str) -> String {
    let mut words = String::from(" ");
    for c in folded(text).chars() {
        let is_word_by_itself = is_unspaced(c);
        if (is_word_by_itself || !c.is_alphanumeric()) && !words.ends_with(' ') {
            words.push(' ');
        }
        if is_word_by_itself {
            words.extend([c, ' ']);
        } else if c.is_alphanumeric() {
            words.push(c);
        }
    }
    words + " "
}

impl Phrase {
    pub fn new(text: &str) -> Self {
        let words = spaced(text);
        // One of signs alone is looked for as it is.
        Self(if words.trim().is_empty() { text.trim().into() } else { format!(" {} ", words.trim()) })
    }

    pub fn is_in(&self, passage: &Passage) -> bool {
        if !self.0.starts_with(' ') {
            return passage.text.contains(&self.0);
        }
        let values = passage.values.get_or_init(|| passage.text.split(END_OF_VALUE).map(spaced).collect());
        values.iter().any(|value| value.contains(&self.0))
    }
}

/// A span's text from [`push_text`], which is split into words once for all phrases.
pub struct Passage {
    text: String,
    values: OnceLock<Vec<String>>,
}

impl Passage {
    pub fn new(text: String) -> Self {
        Self { text, values: OnceLock::new() }
    }
}

/// The text around each match in a span, if the span and its card's `title` hold all that was typed into a search box.
pub fn passages_in(span: &Span, payload: &Payload, title: &str, typed: &[(String, String)]) -> Option<Vec<String>> {
    let mut text = format!("{title}{END_OF_VALUE}");
    push_text(span, payload, &mut text);
    let known = document(&text);
    let has_word = |word: &String| known.split(' ').any(|it| it == word || is_prefix(word) && it.starts_with(word));
    let mut sought = Vec::new();
    for (key, value) in typed {
        let words = asked_words(value);
        let is_there = if key == "phrase" || words.is_empty() || key == "without" && words.len() > 1 {
            Phrase::new(value).is_in(&Passage::new(text.clone()))
        } else {
            words.iter().all(has_word)
        };
        if is_there == (key == "without") {
            return None;
        }
        match key.as_str() {
            "q" => sought.extend(value.split_whitespace()),
            "phrase" => sought.push(value),
            _ => {}
        }
    }
    let mut passages: Vec<String> = Vec::new();
    for highlighter in sought.into_iter().filter_map(Highlighter::new) {
        for passage in highlighter.snippets(&text) {
            if passages.len() < MOST_PASSAGES && !passages.contains(&passage) {
                passages.push(passage);
            }
        }
    }
    Some(passages)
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
        self.snippets(text).into_iter().next()
    }

    fn snippets(&self, text: &str) -> Vec<String> {
        let text = &*composed(text);
        let is_spaced = |c: char| c.is_alphanumeric() && !is_unspaced(c);
        let starts_word = |&at: &usize| !(text[..at].ends_with(is_spaced) && text[at..].starts_with(is_spaced));
        let starts = self.0.find_iter(text).map(|found| found.start()).filter(starts_word);
        starts.take(MOST_PASSAGES).map(|at| around(text, at)).collect()
    }
}

fn around(text: &str, at: usize) -> String {
    let line_start = text[..at].rfind('\n').map_or(0, |newline| newline + 1);
    let start =
        text[line_start..at].char_indices().nth_back(SNIPPET_CHARS.0).map_or(line_start, |(i, _)| line_start + i);
    let line = text[start..].lines().next().unwrap_or_default();
    let ellipsis = if start > line_start { "…" } else { "" };
    format!("{ellipsis}{}", trace::shorten(line, SNIPPET_CHARS.0 + SNIPPET_CHARS.1))
}
