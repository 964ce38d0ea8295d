//! Reading a TOML file as people save it, and naming the cure for the usual slips.

use std::path::Path;

use formats::text;
use serde::de::DeserializeOwned;

use super::problem::{Fault, Problem, UnknownName};

/// Keys that mean something only above the first table, of a configuration or of a test.
const TOP_LEVEL_KEYS: [&str; 6] = ["redact", "judge_model", "min_pass_rate", "default_agent", "message", "user_id"];

pub fn read(path: &Path) -> Result<String, Problem> {
    let unreadable = |cause: &dyn std::error::Error| Problem(format!("cannot read {}: {cause}", path.display()));
    let bytes = std::fs::read(path).map_err(|error| unreadable(&error))?;
    let text = text::decode(&bytes).map_err(|error| unreadable(&error))?;
    Ok(text::with_plain_line_ends(&text))
}

/// `text` is the content of `path`.
pub fn parse<T: DeserializeOwned>(text: &str, path: &Path) -> Result<T, Problem> {
    toml::from_str(text).map_err(|error| {
        let fault = Fault { at: error.span().unwrap_or_default(), cause: explain(error.message().trim_end()) };
        locate(fault, text, path)
    })
}

pub(super) fn locate(mut fault: Fault, text: &str, path: &Path) -> Problem {
    let number = fault.line_number(text);
    let line = text.lines().nth(number - 1).unwrap_or_default();
    let key = line.split('=').next().unwrap_or_default().trim();
    let is_within_table = text.lines().take(number - 1).any(|line| line.trim_start().starts_with('['));
    if text.parse::<toml::Table>().is_err() {
        fault.cause = syntax_slip(line).map_or(fault.cause, Into::into);
    } else if is_within_table && TOP_LEVEL_KEYS.contains(&key) {
        fault.cause = format!(
            "`{key}` has become part of the table above it; move it to the top of the file, before any [table]"
        );
    }
    fault.locate(text, path)
}

fn syntax_slip(line: &str) -> Option<&'static str> {
    if line.contains(['“', '”', '‘', '’', '„']) {
        Some("this line has curly quotes; replace them with straight ones (\")")
    } else if line.contains(['\u{a0}', '\u{202f}', '\u{3000}', '\u{200b}']) {
        Some("this line has a no-break space or the like; replace it with a plain space")
    } else if line.trim_start().starts_with("```") {
        Some("this line is a Markdown code fence; delete it")
    } else if line.contains('\\') && line.contains('"') {
        Some(
            "a backslash within double quotes starts an escape; put a path or a pattern in single quotes, as in 'C:\\Users'",
        )
    } else {
        None
    }
}

/// serde writes: unknown field `x`, expected one of `a`, `b`
pub(super) fn explain(message: &str) -> String {
    let mut names = message.split('`').skip(1).step_by(2);
    match (message.split_once(", expected"), names.next()) {
        (Some((unknown, _)), Some(name)) if message.starts_with("unknown") => {
            format!("{unknown}{}", UnknownName::new("field", name, names).advice)
        }
        _ => message.to_owned(),
    }
}
