//! What is wrong with a TOML file: where, why, and the nearest valid name.

use std::{ops::Range, path::Path};

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct Problem(pub String);

impl Problem {
    pub fn in_toml(error: toml::de::Error, text: &str, path: &Path) -> Self {
        Fault::from(error).locate(text, path)
    }
}

pub(super) struct Fault {
    pub at: Range<usize>,
    pub cause: String,
}

impl Fault {
    pub fn locate(self, text: &str, path: &Path) -> Problem {
        let line = text.bytes().take(self.at.start).filter(|&byte| byte == b'\n').count() + 1;
        Problem(format!("{}, line {line}: {}", path.display(), self.cause))
    }
}

impl From<toml::de::Error> for Fault {
    fn from(error: toml::de::Error) -> Self {
        let message = error.message().trim_end();
        // serde writes: unknown field `x`, expected one of `a`, `b`
        let mut names = message.split('`').skip(1).step_by(2);
        let cause = match (message.split_once(", expected"), names.next()) {
            (Some((unknown, _)), Some(name)) if message.starts_with("unknown") => {
                format!("{unknown}{}", did_you_mean(name, names))
            }
            _ => message.to_owned(),
        };
        Self { at: error.span().unwrap_or_default(), cause }
    }
}

/// The end of a sentence about an unknown name.
pub fn did_you_mean<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<&str> = known.into_iter().collect();
    let name: String = name.to_lowercase().chars().take(80).collect();
    let likeness = |other: &&&str| (strsim::jaro_winkler(&name, &other.to_lowercase()) * 1e6) as u32;
    match known.iter().max_by_key(likeness) {
        Some(nearest) if known.len() == 1 => format!("; did you mean `{nearest}`?"),
        Some(nearest) => format!("; did you mean `{nearest}`? The choices are: {}", known.join(", ")),
        None => "; none is defined".into(),
    }
}
