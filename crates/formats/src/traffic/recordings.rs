//! Finds the recording that answers a request in a replay.
//!
//! Invariant: only content decides. Order counts only among recordings that are equal.

use serde_json::Value;
use trace::{
    message::{Message, Part, Request, Role},
    prompt::{MONTHS, WEEKDAYS},
    shorten,
};

use super::prints::{canonical, canonical_arguments};
use crate::rules::unmask::shows;

const MOST_CHANGED_WORDS: usize = 24;
/// A shorter number in a message is more likely an amount or an order's than a time or a random id.
const SHORTEST_ID: usize = 8;
const SHOWN_CHARS: usize = 200;

pub fn system_prompt(request: &Request) -> String {
    let instructions = request.messages.iter().take_while(|message| message.role == Role::System);
    instructions.map(Message::text).collect::<Vec<_>>().join("\n\n")
}

#[derive(Clone, Debug, PartialEq)]
struct Line {
    what: &'static str,
    text: String,
}

/// A request as it is compared. Results are left out, since a replay itself supplies them, in whatever order.
#[derive(Clone, Debug)]
pub struct RecordedRequest {
    model: Option<String>,
    lines: Vec<Line>,
    /// Of the real request, where `lines` have masks that two requests might share.
    pub real_print: Option<String>,
}

impl RecordedRequest {
    pub fn of(model: Option<&str>, request: &Request) -> Self {
        let mut lines: Vec<Line> = Vec::new();
        for message in &request.messages {
            let what = message.role.as_str();
            match (lines.last_mut(), message.text()) {
                (_, text) if text.trim().is_empty() => {}
                (Some(last), text) if last.what == "assistant" && what == last.what => last.text.push_str(&text),
                (_, text) => lines.push(Line { what, text }),
            }
            lines.extend(message.parts.iter().filter_map(line_of_part));
        }
        let mut tools: Vec<_> = request.tools.iter().collect();
        tools.sort_by_key(|tool| &tool.name);
        for tool in tools {
            let text = format!("{} {} {}", tool.name, tool.description, canonical(&tool.parameters));
            lines.push(Line { what: "offered tool", text });
        }
        Self { model: model.map(Into::into), lines, real_print: None }
    }

    pub fn print(&self) -> String {
        let mut hasher = blake3::Hasher::new();
        for Line { what, text } in &self.lines {
            hasher.update(format!("{what}\0{text}\0").as_bytes());
        }
        hasher.finalize().to_hex()[..32].into()
    }

    fn has_other_model(&self, live: &Self) -> bool {
        self.model.is_some() && self.model != live.model
    }

    /// The words that differ, if they are few and all of a kind that changes from run to run.
    fn small_changes(&self, live: &Self) -> Option<Vec<(String, String)>> {
        if self.has_other_model(live) || self.lines.len() != live.lines.len() {
            return None;
        }
        let mut changes = Vec::new();
        for (recorded, live) in self.lines.iter().zip(&live.lines) {
            changes.extend(changed_words(recorded, live)?);
        }
        Some(changes).filter(|changes| changes.len() <= MOST_CHANGED_WORDS)
    }

    /// The first line that differs by more than a little, and how many lines do.
    fn difference(&self, live: &Self) -> (usize, String) {
        let length = self.lines.len().max(live.lines.len());
        let pairs = (0..length).map(|at| (self.lines.get(at), live.lines.get(at)));
        let differs = |(recorded, live): &(Option<&Line>, Option<&Line>)| {
            recorded.zip(*live).and_then(|(recorded, live)| changed_words(recorded, live)).is_none()
        };
        let large: Vec<_> = pairs.clone().filter(differs).collect();
        let first = large.first().copied().or_else(|| pairs.clone().find(|(recorded, live)| recorded != live));
        match first {
            _ if self.has_other_model(live) => {
                let [recorded, live] = [self, live].map(|it| it.model.clone().unwrap_or_default());
                (large.len() + 1, format!("- model: {recorded}\n+ model: {live}"))
            }
            Some((recorded, live)) => (large.len(), describe(recorded, live)),
            None => (0, "They differ only in a value that is masked.".into()),
        }
    }
}

fn line_of_part(part: &Part) -> Option<Line> {
    let (what, text) = match part {
        Part::Call(call) => ("call", format!("{} {}", call.name, canonical_arguments(call))),
        Part::Result(_) => ("result", String::new()),
        Part::Image(image) => ("image", blake3::hash(image.data.as_bytes()).to_hex()[..16].into()),
        Part::ImageUrl(url) => ("image", url.clone()),
        _ => return None,
    };
    Some(Line { what, text })
}

fn words(text: &str) -> Vec<&str> {
    let words = text.split(|c: char| c.is_whitespace() || "\"{}[](),;".contains(c));
    words.filter(|word| !word.is_empty()).collect()
}

fn is_calendar_word(word: &str) -> bool {
    let word = word.trim_end_matches('.').to_lowercase();
    MONTHS
        .iter()
        .chain(&WEEKDAYS)
        .chain(&["am", "pm"])
        .any(|name| *name == word || word.len() == 3 && name.starts_with(&word))
}

/// Whether the word at this position is a date, a time or an id. Instructions may have any number.
fn is_fleeting(words: &[&str], at: usize, what: &str) -> bool {
    let word = words[at].trim_end_matches(['.', '?', '!', ':']);
    let has_digit = word.contains(|c: char| c.is_ascii_digit());
    let is_in_date = words[at.saturating_sub(2)..words.len().min(at + 2)].iter().any(|near| is_calendar_word(near));
    let is_id = word.len() >= SHORTEST_ID && (has_digit || word.chars().all(|c| c.is_ascii_hexdigit()));
    let is_time = has_digit && (is_in_date || word.contains([':', '/']));
    let may_change = is_calendar_word(word) || is_id || is_time || word.contains("/tmp");
    may_change && what != "image" || has_digit && what == "system"
}

fn changed_words(recorded: &Line, live: &Line) -> Option<Vec<(String, String)>> {
    if recorded.what != live.what {
        return None;
    }
    // Where the recording has a mask, any text will do.
    if shows(&Value::from(recorded.text.as_str()), &Value::from(live.text.as_str())) {
        return Some(Vec::new());
    }
    let (before, after) = (words(&recorded.text), words(&live.text));
    if before.len() != after.len() {
        return None;
    }
    let changed = (0..before.len()).filter(|&at| before[at] != after[at]);
    let change = |at: usize| {
        let is_small = is_fleeting(&before, at, live.what) && is_fleeting(&after, at, live.what);
        is_small.then(|| (before[at].to_owned(), after[at].to_owned()))
    };
    changed.map(change).collect()
}

/// Whether two system prompts are one agent's.
pub fn is_much_the_same(recorded: &str, live: &str) -> bool {
    let [recorded, live] = [recorded, live].map(|text| Line { what: "system", text: text.into() });
    changed_words(&recorded, &live).is_some_and(|changes| changes.len() <= MOST_CHANGED_WORDS)
}

/// Two long lines may first differ beyond what can be shown of them.
fn describe(recorded: Option<&Line>, live: Option<&Line>) -> String {
    let [one, other] = [recorded, live].map(|line| line.map_or("", |line| line.text.as_str()));
    let in_common = one.chars().zip(other.chars()).take_while(|(one, other)| one == other).count();
    let skipped = in_common.saturating_sub(SHOWN_CHARS / 4);
    let show = |line: Option<&Line>| {
        let Some(Line { what, text }) = line else { return "(nothing)".into() };
        let rest: String = text.chars().skip(skipped).map(|c| if c == '\n' { ' ' } else { c }).collect();
        format!("{what}: {}{}", if skipped > 0 { "…" } else { "" }, shorten(&rest, SHOWN_CHARS))
    };
    format!("- {}\n+ {}", show(recorded), show(live))
}

pub struct Found {
    pub position: usize,
    /// Says how the request differs, if it does.
    pub warning: Option<String>,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Miss {
    #[error("A model call has no recording: all {0} have been used.")]
    NoneLeft(usize),
    #[error("A model call has no recording. It differs from the nearest one here:\n{0}")]
    Differs(String),
    #[error("A model call is as near to one recording as to another, so neither was used. One differs here:\n{0}")]
    Ambiguous(String),
}

#[derive(Default)]
pub struct Recordings {
    requests: Vec<RecordedRequest>,
    is_used: Vec<bool>,
}

impl Recordings {
    pub fn new(requests: Vec<RecordedRequest>) -> Self {
        Self { is_used: vec![false; requests.len()], requests }
    }

    pub fn unused(&self) -> impl Iterator<Item = usize> + Clone {
        (0..self.requests.len()).filter(|&at| !self.is_used[at])
    }

    /// Whether the request is of the same agent and conversation as this recording, whatever came of it later.
    pub fn begins_like(&self, position: usize, live: &RecordedRequest) -> bool {
        const INSTRUCTIONS_AND_MESSAGE: usize = 2;
        let mut pairs = self.requests[position].lines.iter().zip(&live.lines).take(INSTRUCTIONS_AND_MESSAGE);
        pairs.all(|(recorded, live)| changed_words(recorded, live).is_some())
    }

    /// `live` is masked as the recordings are.
    pub fn take(&mut self, live: &RecordedRequest) -> Result<Found, Miss> {
        let near = self.unused().filter_map(|at| Some((self.requests[at].small_changes(live)?, at)));
        let has_other_secret =
            |at: usize| self.requests[at].real_print.is_some() && self.requests[at].real_print != live.real_print;
        let mut near: Vec<_> = near.map(|(changes, at)| ((changes.len(), has_other_secret(at)), at, changes)).collect();
        near.sort();
        let Some((distance, position, changes)) = near.first() else {
            let nearest = self.unused().map(|at| self.requests[at].difference(live)).min_by_key(|(count, _)| *count);
            return Err(nearest.map_or(Miss::NoneLeft(self.requests.len()), |(_, lines)| Miss::Differs(lines)));
        };
        let best = &self.requests[*position];
        let is_rival =
            |at: usize| self.requests[at].lines != best.lines || self.requests[at].real_print != best.real_print;
        if near.iter().any(|(other, at, _)| other == distance && is_rival(*at)) {
            return Err(Miss::Ambiguous(best.difference(live).1));
        }
        self.is_used[*position] = true;
        Ok(Found { position: *position, warning: inexact(changes) })
    }
}

fn inexact(changes: &[(String, String)]) -> Option<String> {
    const NAMED: usize = 4;
    let mut named: Vec<String> = changes.iter().map(|(was, now)| format!("`{was}` is now `{now}`")).collect();
    named.dedup();
    named.truncate(NAMED);
    let list = Some(named.join(", ")).filter(|list| !list.is_empty())?;
    Some(format!("A model call was answered from a recording that is an inexact match: {list}."))
}
