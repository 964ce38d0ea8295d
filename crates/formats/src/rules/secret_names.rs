//! Which names stand for a credential, and which values cannot be one.

use std::sync::LazyLock;

use regex::Regex;
use trace::MASK;

const ALWAYS_SECRET: [&str; 8] =
    ["password", "passwd", "passphrase", "pwd", "secret", "credential", "credentials", "authorization"];
/// A `key` is a credential only after one of these.
const KINDS_OF_KEY: [&str; 14] = [
    "api",
    "secret",
    "access",
    "private",
    "signing",
    "encryption",
    "master",
    "license",
    "auth",
    "account",
    "subscription",
    "admin",
    "service",
    "ssh",
];
/// A `token` is a credential except after one of these: it is then a page's, or a piece of text.
const OTHER_TOKENS: [&str; 23] = [
    "page",
    "pagination",
    "next",
    "prev",
    "previous",
    "continuation",
    "first",
    "last",
    "per",
    "max",
    "min",
    "input",
    "output",
    "total",
    "prompt",
    "completion",
    "stop",
    "eos",
    "bos",
    "pad",
    "unk",
    "sep",
    "cls",
];
const PLACEHOLDERS: [&str; 25] = [
    "true",
    "false",
    "yes",
    "no",
    "none",
    "null",
    "nil",
    "undefined",
    "required",
    "optional",
    "missing",
    "invalid",
    "expired",
    "denied",
    "unknown",
    "empty",
    "redacted",
    "string",
    "str",
    "include",
    "omit",
    "same-origin",
    "bearer",
    "basic",
    "",
];
const SHORTEST_WORDY_TOKEN: usize = 8;
const SHORTEST_CODE: usize = 4;

/// Such as `${API_KEY}`, `<your key>` and `****`.
static TEMPLATE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(?:\$\{?[A-Z_][A-Z0-9_]*\}?|<[^<>]*>|\{\{.*\}\}|\*+|\.+)$").expect("the pattern is valid")
});

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SecretName {
    Certain,
    /// A bare `token` may be a word or a coin.
    Token,
    Cookie,
}

impl SecretName {
    pub fn of(name: &str) -> Option<Self> {
        // Most names are ruled out by their last letter alone.
        if !name.ends_with(['d', 'e', 'l', 'n', 's', 't', 'y', 'D', 'E', 'L', 'N', 'S', 'T', 'Y']) {
            return None;
        }
        let name = name.rsplit('.').next().unwrap_or(name).to_ascii_lowercase();
        let is_flag = ["is_", "is-", "has_", "has-"].iter().any(|start| name.starts_with(start));
        let before = |end: &str| name.strip_suffix(end).map(|start| start.trim_end_matches(['_', '-', ' ']));
        if is_flag {
            None
        } else if let Some(start) = before("token") {
            let is_other = OTHER_TOKENS.iter().any(|word| start.ends_with(word));
            if start.is_empty() { Some(Self::Token) } else { Some(Self::Certain).filter(|_| !is_other) }
        } else if let Some(start) = before("key") {
            let is_header = start.starts_with("x-") && !start.ends_with("idempotency");
            Some(Self::Certain).filter(|_| is_header || KINDS_OF_KEY.iter().any(|word| start.ends_with(word)))
        } else if name.ends_with("cookie") || name == "cookies" {
            Some(Self::Cookie)
        } else {
            Some(Self::Certain).filter(|_| ALWAYS_SECRET.iter().any(|word| name.ends_with(word)))
        }
    }

    /// Whether a value under this name could be a credential.
    pub fn hides(self, value: &str) -> bool {
        let is_code = value.len() >= SHORTEST_CODE && value.bytes().all(|byte| byte.is_ascii_digit());
        let is_short_word = self == Self::Token && value.len() < SHORTEST_WORDY_TOKEN && !is_code;
        let is_placeholder = PLACEHOLDERS.iter().any(|word| value.trim().eq_ignore_ascii_case(word));
        !is_short_word && !is_placeholder && value != MASK && !TEMPLATE.is_match(value)
    }
}
