//! What a person, a program or a judge thinks of a turn or of one of its steps.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Time, hash, text_of};

pub const MOST_SCORES: usize = 200;
/// The name under which thumbs are kept, as 1 or 0.
pub const HELPFUL: &str = "helpful";
const LONGEST_NAME: usize = 200;
const LONGEST_COMMENT: usize = 10_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct NewScore {
    pub name: String,
    /// A number or a text. Without one, it is a note.
    pub value: Option<Value>,
    pub comment: Option<String>,
    pub span_id: Option<String>,
    /// An author's later value replaces their earlier one of that name.
    pub author: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Score {
    pub id: String,
    pub name: String,
    pub value: Option<Value>,
    pub comment: Option<String>,
    pub span_id: Option<String>,
    pub author: Option<String>,
    pub at: Time,
    /// What a judge was paid for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost_usd: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum BadScore {
    #[error("a score needs a `name`")]
    NoName,
    #[error("a score's `value` must be a number or a text")]
    Value,
    #[error("a score needs a `value` or a `comment`")]
    Empty,
    #[error("a score's `{0}` has at most {1} characters")]
    TooLong(&'static str, usize),
    #[error("the turn already has {MOST_SCORES} scores, the limit")]
    TooMany,
}

impl NewScore {
    pub fn given_at(self, at: Time) -> Score {
        let Self { name, value, comment, span_id, author } = self;
        Score { id: String::new(), name, value, comment, span_id, author, at, cost_usd: None }
    }
}

impl Score {
    /// Checks it, and gives it the id that it shares with whatever it replaces or repeats.
    pub fn settled(mut self) -> Result<Self, BadScore> {
        self.name = self.name.trim().to_owned();
        for text in [&mut self.comment, &mut self.span_id, &mut self.author] {
            text.take_if(|text| text.trim().is_empty());
        }
        self.value = match self.value {
            Some(Value::Bool(is_so)) => Some(u8::from(is_so).into()),
            Some(Value::Array(_) | Value::Object(_)) => return Err(BadScore::Value),
            Some(Value::Number(number)) if number.as_f64().is_none() => return Err(BadScore::Value),
            other => other.filter(|value| !value.is_null() && value != ""),
        };
        if self.name.is_empty() {
            return Err(BadScore::NoName);
        }
        if self.value.is_none() && self.comment.is_none() {
            return Err(BadScore::Empty);
        }
        let value = self.value.as_ref().map(text_of).unwrap_or_default();
        let [comment, span_id, author] =
            [&self.comment, &self.span_id, &self.author].map(|it| it.as_deref().unwrap_or_default());
        for (field, text, limit) in [
            ("name", self.name.as_str(), LONGEST_NAME),
            ("value", &value, LONGEST_NAME),
            ("author", author, LONGEST_NAME),
            ("span_id", span_id, 256),
            ("comment", comment, LONGEST_COMMENT),
        ] {
            if text.chars().count() > limit {
                return Err(BadScore::TooLong(field, limit));
            }
        }
        if self.id.len() != 16 || !self.id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            let content = if self.author.is_some() && self.value.is_some() { ["", ""] } else { [&*value, comment] };
            self.id = format!("{:016x}", hash::of([self.name.as_str(), span_id, author].into_iter().chain(content)));
        }
        Ok(self)
    }

    /// Of two with one id, the later stays, in whichever order they come.
    pub fn add_to(self, scores: &mut Vec<Self>) -> Result<(), BadScore> {
        match scores.iter().position(|known| known.id == self.id) {
            Some(at) if scores[at].at <= self.at => scores[at] = self,
            Some(_) => {}
            None if scores.len() >= MOST_SCORES => return Err(BadScore::TooMany),
            None => scores.push(self),
        }
        Ok(())
    }

    pub fn value_text(&self) -> Option<String> {
        Some(match self.value.as_ref()? {
            Value::Number(number) => number.as_f64()?.to_string(),
            other => text_of(other).into_owned(),
        })
    }
}
