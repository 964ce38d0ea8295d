//! Cuts a text into the JSON objects that it holds, whatever a log or a stream has put around them.

use std::{borrow::Cow, sync::LazyLock};

use regex::Regex;
use serde_json::value::RawValue;

use super::Reading;

/// An object with a key, after what a logger writes first on each line.
static AFTER_PREFIX: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"^[^\r\n{"]*(\{ ?")"#).expect("the pattern is valid"));
static NEXT_DATA_LINE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?m)^data:.*(?:\r?\ndata:.*)+").expect("the pattern is valid"));

/// A server-sent event may spread its data over several lines, which a reader joins.
pub(super) fn with_whole_events(text: &str) -> Cow<'_, str> {
    NEXT_DATA_LINE.replace_all(text, |event: &regex::Captures| event[0].replace("\ndata:", "\n"))
}

/// The JSON objects in a document, a list, JSON lines, a log or an SSE dump. What is whole is kept, whatever follows.
pub(super) fn records<'a>(text: &'a str, reading: &mut Reading) -> Vec<&'a str> {
    let mut records = Vec::new();
    let mut rest = text;
    let mut lines = LineCounter { text, offset: 0, line: 1 };
    loop {
        rest = rest.trim_start_matches(|c: char| c.is_whitespace() || "[],\u{feff}".contains(c));
        if let Some(data) = rest.strip_prefix("data:") {
            rest = data;
            continue;
        }
        if rest.is_empty() {
            return records;
        }
        if !rest.starts_with('{') {
            let prefixed = AFTER_PREFIX.captures(rest).and_then(|found| found.get(1));
            // A log's other lines may hold braces too, so one that is no object is passed over.
            match prefixed.and_then(|start| first_object(&rest[start.start()..]).ok()) {
                Some((record, after)) => {
                    records.push(record);
                    rest = after;
                }
                None => rest = next_line(rest),
            }
            continue;
        }
        match first_object(rest) {
            Ok((record, after)) => {
                records.push(record);
                rest = after;
            }
            Err(error) if error.is_eof() => {
                reading.skip(format!("the file is cut off in the record that starts on line {}", lines.at(rest)));
                return records;
            }
            Err(error) => {
                reading.skip(format!("line {} is not valid JSON", lines.at(rest) + error.line().saturating_sub(1)));
                // Go on from where it went wrong, so that no text is scanned twice.
                let before_wrong_line =
                    error.line().checked_sub(2).and_then(|count| rest.match_indices('\n').nth(count));
                rest = before_wrong_line.map_or_else(|| next_line(rest), |(newline, _)| &rest[newline..]);
            }
        }
    }
}

/// The object that `text` starts with, and what follows it.
fn first_object(text: &str) -> serde_json::Result<(&str, &str)> {
    let record: &RawValue = serde::Deserialize::deserialize(&mut serde_json::Deserializer::from_str(text))?;
    Ok(text.split_at(record.get().len()))
}

fn next_line(text: &str) -> &str {
    text.split_once(['\n', '\r']).map_or("", |(_, next)| next)
}

/// Counts each line once, however many problems are reported.
struct LineCounter<'a> {
    text: &'a str,
    offset: usize,
    line: usize,
}

impl LineCounter<'_> {
    fn at(&mut self, rest: &str) -> usize {
        let offset = self.text.len() - rest.len();
        self.line += self.text[self.offset..offset].matches('\n').count();
        self.offset = offset;
        self.line
    }
}
