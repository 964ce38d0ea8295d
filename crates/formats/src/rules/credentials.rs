//! Finds credentials in text: by their own shape, or by the name that they are given.

use std::{cell::Cell, hash::BuildHasher, ops::Range, sync::LazyLock};

use foldhash::quality::RandomState;
use regex::Regex;
use trace::MASK;

use super::secret_names::SecretName;

/// Each has one group, which is the secret. What gives it away is kept.
const SHAPES: [&str; 10] = [
    r"(?-u:\b)ask_([0-9a-f]{32,})",
    r"(?-u:\b)(?:sk-|sk_live_|sk_test_|rk_live_|whsec_|gsk_|xai-|gh[pousr]_|github_pat_|glpat-|xox[abprs]-|AIza)([A-Za-z0-9_-]{16,})",
    r"(?-u:\b)(?:hf_|npm_)([A-Za-z0-9]{16,}[A-Za-z0-9_-]*)",
    r"(?-u:\b)(?:AKIA|ASIA)([A-Z0-9]{16,})",
    r"(?-u:\b)eyJ([A-Za-z0-9_-]{10,}\.eyJ[A-Za-z0-9_.-]+)",
    r"(?i-u:bearer) ([A-Za-z0-9._~+/=-]{16,}|[A-Za-z]*[0-9_][A-Za-z0-9._~+/=-]{5,})",
    r"-----BEGIN [A-Z ]*PRIVATE KEY-----([^-]+)",
    r"(?:hooks\.slack\.com/(?:services|workflows|triggers)|discord(?:app)?\.com/api/webhooks)/([A-Za-z0-9/_-]+)",
    r"://[^/:@\s\x22]*:([^/\s\x22]+)@",
    r"[?&](?i-u:sig|[a-z-]*signature)=([^&#\s\x22'\\)]+)",
];
/// The end of a name that may be a secret's, and the sign or the space after it.
const NAME_END: &str = r"(?i-u:pass(?:word|wd|phrase)|pwd|secret|token|key|credentials?|authorization|cookie)";
const SIGN: &str = r"(?:\\*[\x22']\]?)?[ \t]*(?::=|=>|[:=])[ \t]*";
const SHORTEST_URL_KEY: usize = 12;

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the built-in pattern is valid")
}

static SHAPED: LazyLock<Regex> = LazyLock::new(|| regex(&SHAPES.join("|")));
static NAMED: LazyLock<Regex> = LazyLock::new(|| regex(&format!(r"{NAME_END}{SIGN}|--[a-z-]*{NAME_END} +")));
/// Most texts hold no credential, and are read only by this.
static EITHER: LazyLock<Regex> = LazyLock::new(|| regex(&format!("{}|{}", SHAPED.as_str(), NAMED.as_str())));
/// Code that fetches a secret, such as `os.environ[` or `self.api_key`, and does not hold one.
static CODE: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"^(?:[A-Za-z_.]+[(\[](?:[\x22')\]]|[a-z_.]+[,)\]]|$)|(?:self|this|args|config|settings|process|os)\.|[{\[(=])",
    )
});
static SCHEME: LazyLock<Regex> = LazyLock::new(|| regex(r"^(?i-u:bearer|basic|token|digest|apikey) +"));
static END_IN_URL: LazyLock<Regex> = LazyLock::new(|| regex(r"[&#\s\x22'\\)]"));
/// A password may hold any sign, so a separator ends it only where another setting follows.
static END: LazyLock<Regex> = LazyLock::new(|| regex(r"[\s\x22\\`]|[;&,][A-Za-z_ ]{2,}="));
static END_OF_LINE: LazyLock<Regex> = LazyLock::new(|| regex(r"[\r\n\x22'\\]"));

/// False only if no part of the text is a [`SecretName`].
pub fn may_name_a_secret(text: &str) -> bool {
    static NAME: LazyLock<Regex> = LazyLock::new(|| regex(NAME_END));
    NAME.is_match(text)
}

/// Senders give each text several times in a span, and again in each later model call. So the 64-bit hashes of texts
/// that were found clean are remembered, each until another takes its place.
fn may_hold_a_credential(text: &str) -> bool {
    const PLACES: usize = 1_024;
    static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::default);
    thread_local! {
        static CLEAN: Vec<Cell<Option<u64>>> = vec![Cell::new(None); PLACES];
    }
    let hash = HASHER.hash_one(text);
    CLEAN.with(|clean| {
        let place = &clean[hash as usize % PLACES];
        let may_hold_one = place.get() != Some(hash) && EITHER.is_match(text);
        if !may_hold_one {
            place.set(Some(hash));
        }
        may_hold_one
    })
}

/// The stretches of `text` that are secret, in no order. They may overlap.
pub fn find(text: &str) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    if !may_hold_a_credential(text) {
        return found;
    }
    for shape in SHAPED.captures_iter(text) {
        found.extend(shape.iter().skip(1).flatten().map(|secret| secret.range()));
    }
    let mut covered = 0;
    for sign in NAMED.find_iter(text) {
        // Skipping what is masked already keeps the time in proportion to the text.
        if sign.start() >= covered
            && let Some(value) = Setting::at(text, sign.range()).and_then(|setting| setting.secret())
        {
            covered = sign.end() + value.end;
            found.push(sign.end() + value.start..covered);
        }
    }
    found
}

/// A name, a sign, and the text after it.
struct Setting<'a> {
    name: &'a str,
    rest: &'a str,
    is_in_url: bool,
    /// After a colon or a flag, plain words may be prose.
    may_be_prose: bool,
}

impl<'a> Setting<'a> {
    fn at(text: &'a str, sign: Range<usize>) -> Option<Self> {
        const LONGEST_NAME: usize = 64;
        let is_in_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-".contains(byte);
        let bytes = text.as_bytes();
        let start =
            sign.start - bytes[..sign.start].iter().rev().take(LONGEST_NAME).take_while(|it| is_in_name(it)).count();
        let end = sign.start + bytes[sign.start..].iter().take_while(|it| is_in_name(it)).count();
        Some(Self {
            name: text.get(start..end)?.trim_start_matches('-'),
            rest: &text[sign.end..],
            is_in_url: text[..start].ends_with(['?', '&']) && text[end..].starts_with('='),
            may_be_prose: !text[sign].contains('='),
        })
    }

    /// Where in `rest` the secret is, if there is one.
    fn secret(&self) -> Option<Range<usize>> {
        if self.is_in_url && self.name.eq_ignore_ascii_case("key") {
            let value = up_to(self.rest, &END_IN_URL);
            return Some(0..value.len()).filter(|_| value.len() >= SHORTEST_URL_KEY && is_random(value));
        }
        let name = SecretName::of(self.name)?;
        let mut value = match quoted(self.rest) {
            _ if self.is_in_url => 0..up_to(self.rest, &END_IN_URL).len(),
            Some(within) => within,
            None if name == SecretName::Cookie => {
                let line = up_to(self.rest, &END_OF_LINE);
                line.find('=').filter(|&sign| !line[..sign].contains(' '))? + 1..line.len()
            }
            None => self.unquoted()?,
        };
        value.start += SCHEME.find(&self.rest[value.clone()]).map_or(0, |scheme| scheme.end());
        let text = &self.rest[value.clone()];
        let is_working_directory = self.name.ends_with("PWD") && text.starts_with('/');
        Some(value).filter(|_| name.hides(text) && !is_working_directory)
    }

    fn unquoted(&self) -> Option<Range<usize>> {
        let start = SCHEME.find(self.rest).map_or(0, |scheme| scheme.end());
        let rest = &self.rest[start..];
        if rest.starts_with(MASK) || CODE.is_match(rest) {
            return None;
        }
        let word = up_to(rest, &END);
        let value = word.trim_end_matches([',', ';', '.', ')', '}', ']', '\'']);
        let is_plain = value.chars().skip(1).all(char::is_lowercase) && !value.starts_with(|c: char| c.is_numeric());
        let after = &rest[word.len()..];
        let goes_on = after.strip_prefix(' ').is_some_and(|next| next.starts_with(char::is_alphabetic));
        let is_prose = self.may_be_prose && is_plain && (goes_on || word.ends_with('.'));
        let is_variable = value.eq_ignore_ascii_case(self.name) && word.len() > value.len();
        Some(start..start + value.len()).filter(|_| !is_prose && !is_variable)
    }
}

fn up_to<'a>(text: &'a str, end: &Regex) -> &'a str {
    &text[..end.find(text).map_or(text.len(), |end| end.start())]
}

/// What stands between the quotes that `text` starts with. In JSON within JSON, they have backslashes before them.
fn quoted(text: &str) -> Option<Range<usize>> {
    let backslashes = text.bytes().take_while(|&byte| byte == b'\\').count();
    let quote = text.as_bytes().get(backslashes).copied().filter(|byte| b"\"'".contains(byte))?;
    let start = backslashes + 1;
    let mut run = 0;
    for (at, byte) in text.bytes().enumerate().skip(start) {
        let closes = byte == quote && run % (2 * start) == backslashes;
        if closes || byte == b'\n' {
            return Some(start..if closes { at - backslashes } else { at });
        }
        run = if byte == b'\\' { run + 1 } else { 0 };
    }
    Some(start..text.len())
}

/// Not a ticket's number or a page's name, which are `key`s too.
fn is_random(value: &str) -> bool {
    let mixes = |piece: &str| {
        let has = |is: fn(&u8) -> bool| piece.bytes().skip(1).any(|byte| is(&byte));
        let kinds = [has(u8::is_ascii_lowercase), has(u8::is_ascii_uppercase), has(u8::is_ascii_digit)];
        kinds.into_iter().filter(|&has| has).count() > 1 || piece.len() >= 2 * SHORTEST_URL_KEY
    };
    value.split(['-', '_', '.', '/']).any(mixes)
}
