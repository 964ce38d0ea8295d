//! What is wrong with a TOML file: where, why, and the nearest valid name.

use std::{ops::Range, path::Path};

use toml::Spanned;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct Problem(pub String);

/// A problem whose file is not yet known.
pub(super) struct Fault {
    pub at: Range<usize>,
    pub cause: String,
}

impl Fault {
    pub fn at<T>(value: &Spanned<T>, cause: impl ToString) -> Self {
        Self { at: value.span(), cause: cause.to_string() }
    }

    pub fn line_number(&self, text: &str) -> usize {
        text.bytes().take(self.at.start).filter(|&byte| byte == b'\n').count() + 1
    }

    pub fn locate(self, text: &str, path: &Path) -> Problem {
        Problem(format!("{}, line {}: {}", path.display(), self.line_number(text), self.cause))
    }
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("there is no {what} named `{name}`{advice}")]
pub struct UnknownName {
    what: &'static str,
    name: String,
    /// The end of a sentence, which offers the nearest name.
    pub advice: String,
}

impl UnknownName {
    pub fn new<'a>(what: &'static str, name: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        let name = trace::shorten(name, 80);
        let known: Vec<&str> = known.into_iter().collect();
        let likeness = |other: &str| strsim::jaro_winkler(&name.to_lowercase(), &other.to_lowercase());
        let advice = match known.iter().max_by(|one, other| likeness(one).total_cmp(&likeness(other))) {
            Some(nearest) if known.len() == 1 => format!("; did you mean `{nearest}`?"),
            Some(nearest) => format!("; did you mean `{nearest}`? The choices are: {}", known.join(", ")),
            None => "; none is defined".into(),
        };
        Self { what, name, advice }
    }
}
