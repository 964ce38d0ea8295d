//! Masks credentials and configured patterns.

use std::{borrow::Cow, sync::LazyLock};

use regex::{Captures, Regex};
use serde_json::Value;
use trace::Object;

pub const MASK: &str = "[redacted]";

/// A string under a key that ends in one of these is a credential.
const SECRET_KEYS: &str = "authorization|api[_-]?key|secret|secret[_-]?(?:access[_-]?)?key|private[_-]?key|password|passwd\
    |cookie|(?:access|refresh|auth|api|id|session|bearer|security|bot|user|app|private|github|gitlab|slack)[_-]?token";

/// Each alternative has one group: what gives the credential away, which is kept. The rest is masked.
static CREDENTIALS: LazyLock<Regex> = LazyLock::new(|| {
    let alternatives = [
        r"((?-u:\b)(?:sk-|sk_live_|sk_test_|rk_live_|gsk_|xai-|hf_|gh[pousr]_|github_pat_|xox[abprs]-|AIza))[A-Za-z0-9_-]{16,}",
        r"((?-u:\b)(?:AKIA|ASIA))[A-Z0-9]{16}[A-Z0-9]*",
        r"((?-u:\b)eyJ)[A-Za-z0-9_-]{10,}\.eyJ[A-Za-z0-9_.-]+",
        r"((?i-u:authorization)[\x22'\\]*: ?[\x22'\\]*(?:(?i-u:bearer|basic|token) )?)[A-Za-z0-9._~+/=-]{8,}",
        r"((?i-u:bearer) )(?:[A-Za-z0-9._~+/=-]{16,}|[A-Za-z]*[0-9_][A-Za-z0-9._~+/=-]{5,})",
        r"(-----BEGIN [A-Z ]*PRIVATE KEY-----)[^-]+",
        &format!(r"([?&](?i-u:[a-z_-]*(?:{SECRET_KEYS})|key|token|sig|signature)=)[^&#\s\x22'\\)]+"),
        &format!(r"((?i-u:{SECRET_KEYS})\\*[\x22'] ?: ?\\*\x22)[^\x22\\]+"),
        &format!(r"((?i-u:{SECRET_KEYS})\\*[\x22'] ?: ?\\*')[^'\\]+"),
        &format!(r"((?i-u:{SECRET_KEYS})=[\x22']?|(?i-u:api[_-]?key): )[A-Za-z0-9._~+/=-]{{8,}}"),
        r"([A-Z]_TOKEN=[\x22']?|(?i-u:x-[a-z-]*(?:token|key|secret)): )[A-Za-z0-9._~+/=-]{8,}",
        r"((?i-u:cookie): [A-Za-z0-9_.-]+=)[^\r\n\x22'\\]+",
        r"(://[^/:@\s\x22]+:)[^/\s\x22]+@",
    ];
    Regex::new(&alternatives.join("|")).expect("the built-in patterns are valid")
});

static SECRET_KEY: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(&format!("(?i-u)(?:{SECRET_KEYS}|^token)$")).expect("the built-in pattern is valid"));

static QUOTED_KEY: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(&format!(r"(?i-u)(?:{SECRET_KEYS}|token)\\*\x22")).expect("the built-in pattern is valid")
});

/// A configured pattern may span words, so this much of a growing text is held back when there are any.
const HELD_BACK_CHARS: usize = 64;
const SHORTEST_SECRET: usize = 8;
/// These make an object the schema of a parameter named `cookie`, and not cookies by name.
const SCHEMA_TEXTS: [&str; 6] = ["type", "title", "description", "format", "pattern", "$ref"];

#[derive(Default)]
pub struct Redactor {
    patterns: Vec<Regex>,
    /// The values of this process's own secret variables.
    secrets: Vec<String>,
}

impl Redactor {
    pub fn new(patterns: Vec<Regex>, mut secrets: Vec<String>) -> Self {
        secrets.retain(|secret| secret.len() >= SHORTEST_SECRET);
        Self { patterns, secrets }
    }

    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut text = Cow::Borrowed(text);
        if text.len() >= SHORTEST_SECRET && CREDENTIALS.is_match(&text) {
            let mask = |found: &Captures| {
                let kept = found.iter().skip(1).flatten().next().map_or("", |group| group.as_str());
                format!("{kept}{MASK}{}", if kept.starts_with("://") { "@" } else { "" })
            };
            text = CREDENTIALS.replace_all(&text, mask).into_owned().into();
        }
        for secret in &self.secrets {
            if text.contains(secret) {
                text = text.replace(secret, MASK).into();
            }
        }
        for pattern in &self.patterns {
            if let Cow::Owned(masked) = pattern.replace_all(&text, MASK) {
                text = masked.into();
            }
        }
        text
    }

    /// An id that has to be masked becomes a pseudonym, since one mask for all would make two users one.
    pub fn identity(&self, id: String) -> String {
        if self.text(&id) == id {
            return id;
        }
        let letters = blake3::hash(id.as_bytes()).as_bytes().map(|byte| char::from(b'a' + byte % 26));
        format!("user-{}", String::from_iter(&letters[..16]))
    }

    /// The part of a growing text that no later piece can turn into a secret.
    pub fn unfinished_text(&self, text: &str) -> String {
        let (now, continued) = (self.text(text), format!("{text}{}@", "0".repeat(32)));
        let mut safe: String =
            now.chars().zip(self.text(&continued).chars()).take_while(|(a, b)| a == b).map(|(c, _)| c).collect();
        for secret in &self.secrets {
            let begun = (4..secret.len()).rev().find(|&n| secret.get(..n).is_some_and(|start| safe.ends_with(start)));
            safe.truncate(safe.len() - begun.unwrap_or(0));
        }
        if !self.patterns.is_empty() {
            safe.truncate(safe.char_indices().nth_back(HELD_BACK_CHARS).map_or(0, |(at, _)| at));
        }
        safe
    }

    pub fn optional_text(&self, text: &mut Option<String>) {
        text.iter_mut().for_each(|text| self.string(text));
    }

    fn string(&self, text: &mut String) {
        if let Cow::Owned(masked) = self.text(text) {
            *text = masked;
        }
    }

    /// A model gets tools' arguments and results as JSON in a string, where the rules for keys must hold too.
    fn json_within(&self, text: &mut String) {
        let may_hold_secret = || QUOTED_KEY.is_match(text) || self.patterns.iter().any(|it| it.is_match(text));
        if !text.trim_start().starts_with(['{', '[']) || !may_hold_secret() {
            return;
        }
        let mut values = serde_json::Deserializer::from_str(text).into_iter::<Value>();
        let (Some(Ok(parsed)), end) = (values.next(), values.byte_offset()) else { return };
        let mut masked = parsed.clone();
        self.value(&mut masked);
        if masked != parsed {
            text.replace_range(..end, &masked.to_string());
        }
    }

    pub fn value(&self, value: &mut Value) {
        match value {
            Value::String(text) => {
                self.json_within(text);
                self.string(text);
            }
            Value::Array(items) => {
                // Headers come as pairs, and as objects with a name and a value.
                if let [Value::String(name), value @ Value::String(_)] = items.as_mut_slice()
                    && (name.contains('-') || name.eq_ignore_ascii_case("authorization"))
                {
                    self.field(name, value);
                }
                items.iter_mut().for_each(|item| self.value(item));
            }
            Value::Object(fields) => {
                if fields.len() <= 3
                    && let Some(name) =
                        ["name", "key"].iter().find_map(|key| fields.get(*key)?.as_str()).map(String::from)
                    && let Some(value) = fields.get_mut("value")
                {
                    self.field(&name, value);
                }
                self.fields(fields);
            }
            Value::Number(number) if self.patterns.iter().any(|pattern| pattern.is_match(number.as_str())) => {
                // A card number may come as a number. Counts and amounts are too short to be one.
                if number.as_str().len() >= 12 && !number.as_str().contains('.') {
                    *value = MASK.into();
                }
            }
            Value::Number(_) | Value::Bool(_) | Value::Null => {}
        }
    }

    pub fn fields(&self, fields: &mut Object) {
        fields.iter_mut().for_each(|(key, field)| self.field(key, field));
        if fields.keys().any(|key| matches!(self.text(key), Cow::Owned(_))) {
            *fields =
                std::mem::take(fields).into_iter().map(|(key, field)| (self.text(&key).into_owned(), field)).collect();
        }
    }

    pub fn field(&self, key: &str, value: &mut Value) {
        match value {
            // A short `token` is a word or a coin.
            Value::String(text) if text.len() < SHORTEST_SECRET && key.eq_ignore_ascii_case("token") => {
                self.string(text)
            }
            Value::String(text) if !text.is_empty() && SECRET_KEY.is_match(key) => *text = MASK.into(),
            // A number named `token` is a token's id or a count.
            Value::Number(_) if SECRET_KEY.is_match(key) && !key.to_lowercase().ends_with("token") => {
                *value = MASK.into()
            }
            Value::Array(items) if SECRET_KEY.is_match(key) => items.iter_mut().for_each(|item| self.field(key, item)),
            Value::Object(cookies) if ["cookie", "cookies"].iter().any(|it| key.eq_ignore_ascii_case(it)) => {
                for (name, cookie) in cookies {
                    let is_cookie = cookie.is_string() && !SCHEMA_TEXTS.contains(&name.as_str());
                    self.field(if is_cookie { "cookie" } else { name }, cookie);
                }
            }
            other => self.value(other),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const SECRET: &str = "Zq81mXv0Lr52Tt9aBc34De56";

    #[test]
    fn a_credential_is_masked_however_it_is_written_and_however_it_is_cut_into_pieces() {
        for form in
            ["sk-%", "Bearer %", "/a?x=1&api_key=%&y=2", "db://me:%@host", r#"{\"password\": \"%\"}"#, "API_KEY=%"]
        {
            let text = format!("use {} now", form.replace('%', SECRET));
            assert!(Redactor::default().text(&text).contains(MASK), "{text}");
            for end in 0..=text.len() {
                assert!(!Redactor::default().unfinished_text(&text[..end]).contains(&SECRET[..2]), "{}", &text[..end]);
            }
        }
    }

    #[test]
    fn prose_counts_and_schemas_are_left_alone() {
        let plain = json!({
            "text": "The bearer of this task-oriented-and-rather-long-name forgot the password: reset it.",
            "token": "ETH", "cookie": {"type": "string", "enum": ["oat"]}, "cookies": {"oatmeal": 12},
            "input_tokens": 12, "max_tokens": "100", "properties": {"password": {"type": "string"}},
        });
        let mut redacted = plain.clone();
        Redactor::default().value(&mut redacted);
        assert_eq!(redacted, plain);
    }

    #[test]
    fn a_password_is_masked_when_it_is_a_number() {
        let mut value = json!({"password": 482_913, "token": 7});
        Redactor::default().value(&mut value);
        assert_eq!(value, json!({"password": MASK, "token": 7}));
    }

    #[test]
    fn json_in_a_string_is_masked_like_any_other_and_stays_json() {
        let secret =
            json!({"token": "abcdefgh", "card": 4_111_111_111_111_111_u64, "set": {"key": "password", "value": "x"}});
        let mut message = json!({"content": format!("{secret:#}\nEdited."), "plain": "{\"token\" : 7 }"});
        Redactor::new(vec![Regex::new(r"\d{16}").unwrap()], Vec::new()).value(&mut message);
        let masked = json!({"token": MASK, "card": MASK, "set": {"key": "password", "value": MASK}});
        assert_eq!(message, json!({"content": format!("{masked}\nEdited."), "plain": "{\"token\" : 7 }"}));
    }
}
