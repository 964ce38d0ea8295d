//! Reading loosely typed JSON.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde::de::DeserializeOwned;
use serde_json::Value;

/// JavaScript cuts strings in the middle of a surrogate pair, and writes the half that is left as an escape.
pub fn parse<T: DeserializeOwned>(json: &str) -> serde_json::Result<T> {
    static ESCAPES: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)").expect("the pattern is valid")
    });
    serde_json::from_str(json).or_else(|_| {
        let repair = |found: &Captures| if found.get(1).is_some() { "\\ufffd".to_owned() } else { found[0].to_owned() };
        serde_json::from_str(&ESCAPES.replace_all(json, repair))
    })
}

/// An object or list that was written into a string, as JSON or as Python prints it. All else stays as it is,
/// so a string of digits is still a string.
pub fn unpacked(value: &Value) -> Value {
    let text = value.as_str().map(str::trim).filter(|text| text.starts_with(['{', '[']));
    let parsed =
        text.and_then(|text| serde_json::from_str(text).ok().or_else(|| super::python_literal::parse(text).ok()));
    parsed.unwrap_or_else(|| value.clone())
}

/// The same, but of a list that was cut off it gives the items before the cut.
pub fn unpacked_or_mended(value: &Value) -> Value {
    let whole = unpacked(value);
    let Some(text) = whole.as_str() else { return whole };
    let depth = [("[{\"", 1), ("{\"messages\"", 2)].iter().find(|(start, _)| text.starts_with(start)).map(|it| it.1);
    let is_cut = || serde_json::from_str::<serde::de::IgnoredAny>(text).is_err_and(|error| error.is_eof());
    let Some(depth) = depth.filter(|_| is_cut()) else { return whole };
    let mended = closed_after_last_whole(text, depth).and_then(|text| serde_json::from_str::<Value>(&text).ok());
    mended.map(|mended| mended.get("messages").cloned().unwrap_or(mended)).unwrap_or_default()
}

/// JSON that was cut off, up to the last whole object or list that lies within at most `depth` others.
pub fn closed_after_last_whole(text: &str, depth: usize) -> Option<String> {
    let (mut open, mut last) = (Vec::new(), None);
    let (mut in_string, mut escaped) = (false, false);
    for (at, byte) in text.bytes().enumerate() {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => in_string = !in_string,
            _ if in_string => {}
            b'{' => open.push('}'),
            b'[' => open.push(']'),
            b'}' | b']' if open.pop().is_some() && open.len() <= depth => last = Some((at, open.clone())),
            _ => {}
        }
    }
    last.map(|(end, open)| text[..=end].chars().chain(open.into_iter().rev()).collect())
}

/// Follows a JSON text as it grows, so that it is not parsed again at each piece to learn whether it is whole.
#[derive(Clone, Copy, Debug, Default)]
pub struct Nesting {
    bytes_read: usize,
    depth: usize,
    is_in_string: bool,
    is_escaped: bool,
}

impl Nesting {
    pub fn follow(&mut self, text: &str) {
        for byte in text.as_bytes().get(self.bytes_read..).unwrap_or_default() {
            match byte {
                _ if self.is_escaped => self.is_escaped = false,
                b'\\' => self.is_escaped = true,
                b'"' => self.is_in_string = !self.is_in_string,
                _ if self.is_in_string => {}
                b'{' | b'[' => self.depth += 1,
                b'}' | b']' => self.depth = self.depth.saturating_sub(1),
                _ => {}
            }
        }
        self.bytes_read = text.len();
    }

    pub fn is_closed(mut self, text: &str) -> bool {
        self.follow(text);
        self.depth == 0 && !self.is_in_string
    }
}

/// How many objects and lists lie within each other.
pub fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

pub trait Loose {
    /// The first of these fields that is there and not null, else null.
    fn field(&self, names: &[&str]) -> &Value;
    /// A string that is not empty, or a number as text.
    fn text(&self) -> Option<String>;
    fn number(&self) -> Option<f64>;
    fn count(&self) -> Option<u64>;
    fn items(&self) -> &[Value];
    fn present(&self) -> Option<&Value>;
}

impl Loose for Value {
    fn field(&self, names: &[&str]) -> &Value {
        // Most names that are asked for are not there, and among few fields their lengths show that sooner than a hash.
        const FEW_FIELDS: usize = 24;
        let Some(fields) = self.as_object() else { return &Value::Null };
        let get = |name: &str| {
            if fields.len() > FEW_FIELDS {
                fields.get(name)
            } else {
                fields.iter().find(|(key, _)| *key == name).map(|(_, value)| value)
            }
        };
        names.iter().find_map(|name| get(name)?.present()).unwrap_or(&Value::Null)
    }

    fn text(&self) -> Option<String> {
        match self {
            Value::String(text) if !text.is_empty() => Some(text.clone()),
            Value::Number(number) => Some(number.to_string()),
            _ => None,
        }
    }

    fn number(&self) -> Option<f64> {
        self.as_f64().or_else(|| self.as_str()?.trim().parse().ok()).filter(|number| number.is_finite())
    }

    fn count(&self) -> Option<u64> {
        self.as_u64()
            .or_else(|| self.as_str()?.parse().ok())
            .or_else(|| self.number().filter(|&n| n >= 0.0).map(|n| n as u64))
    }

    fn items(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    fn present(&self) -> Option<&Value> {
        (!self.is_null()).then_some(self)
    }
}

/// A time as logs write it: RFC 3339, the same with no zone (taken as UTC), or Unix seconds or milliseconds.
pub fn time(value: &Value) -> Option<trace::Time> {
    const SMALLEST_MILLISECONDS: f64 = 1e11;
    let time = match value.number() {
        Some(number) => trace::Time::from_seconds(if number < SMALLEST_MILLISECONDS { number } else { number / 1e3 }),
        None => value.as_str().and_then(|text| text.parse().or_else(|_| format!("{}Z", text.trim()).parse()).ok())?,
    };
    time.is_plausible().then_some(time)
}

/// Python writes `NaN` and `Infinity`, which JSON does not have.
pub fn without_nan(json: &str) -> std::borrow::Cow<'_, str> {
    static WORDS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#""(?:[^"\\\n]|\\.)*"|([:,\[]\s*)(?:NaN|-?Infinity)(?-u:\b)"#).expect("the pattern is valid")
    });
    if !json.contains("NaN") && !json.contains("Infinity") {
        return json.into();
    }
    WORDS.replace_all(json, |found: &Captures| {
        found.get(1).map_or(found[0].into(), |before| format!("{}null", before.as_str()))
    })
}
