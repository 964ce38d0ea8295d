//! The short form of a value that travels with a light span.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use unicode_segmentation::UnicodeSegmentation;

use crate::is_default;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Preview {
    pub text: String,
    /// The text is JSON, rather than the content of a string.
    #[serde(skip_serializing_if = "is_default")]
    pub json: bool,
    /// The size of the whole value, when the text is only its start.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes: Option<usize>,
}

impl Preview {
    pub fn of(value: &Value, chars: usize) -> Self {
        Self { json: !value.is_string(), ..Self::of_text(&text_of(value), chars) }
    }

    pub fn of_text(whole: &str, chars: usize) -> Self {
        let text = head(whole, chars);
        Self { text: text.into(), json: false, bytes: (text.len() < whole.len()).then_some(whole.len()) }
    }

    pub fn is_cut(&self) -> bool {
        self.bytes.is_some()
    }

    /// The whole value, if the preview holds it.
    pub fn value(&self) -> Option<Value> {
        match (self.is_cut(), self.json) {
            (true, _) => None,
            (false, true) => serde_json::from_str(&self.text).ok(),
            (false, false) => Some(Value::String(self.text.clone())),
        }
    }

    pub fn is_prose(&self) -> bool {
        !self.json && !self.text.trim().is_empty()
    }

    pub fn with_ellipsis(&self) -> String {
        if self.is_cut() { format!("{}…", self.text) } else { self.text.clone() }
    }
}

/// A string's content, or any other value's JSON.
pub fn text_of(value: &Value) -> Cow<'_, str> {
    match value {
        Value::String(text) => Cow::Borrowed(text),
        other => Cow::Owned(serde_json::to_string(other).unwrap_or_default()),
    }
}

/// At most `chars` characters, and an ellipsis if there were more.
pub fn shorten(text: &str, chars: usize) -> String {
    let start = head(text, chars);
    if start.len() < text.len() { format!("{start}…") } else { text.into() }
}

/// Never ends inside a character as a reader sees it, such as an emoji with a skin tone.
fn head(text: &str, chars: usize) -> &str {
    if text.len() <= chars {
        return text;
    }
    let Some((cut, next)) = text.char_indices().nth(chars) else { return text };
    let with_next = &text[..cut + next.len_utf8()];
    &text[..with_next.grapheme_indices(true).next_back().map_or(0, |(start, _)| start)]
}
