//! The filters that may be given several times, all of which must then hold.

use crate::flags::Flag;

/// Their value is one that a turn's label of that name has.
pub const LABEL_FILTERS: [&str; 11] = [
    "release",
    "tag",
    "prompt",
    "flag",
    "agent",
    "model",
    "tool",
    "failed_agent",
    "failed_model",
    "failed_tool",
    "cause",
];

#[derive(Clone, Debug, PartialEq)]
pub struct Condition {
    /// As they stand in a query.
    pub key: String,
    pub value: String,
    pub check: Check,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Check {
    Label {
        name: String,
        test: Test,
    },
    /// The turn has some value of this label.
    Has(String),
    Lacks(String),
    Step(StepTest),
    DurationMs(Test),
    CostUsd(Test),
    Phrase(String),
    Without(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct StepTest {
    pub side: Side,
    pub path: String,
    pub test: Test,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Side {
    Input,
    Output,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Test {
    Is(String),
    Compares(Comparison, f64),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Comparison {
    AtMost,
    AtLeast,
    Below,
    Above,
    Equal,
}

impl Comparison {
    pub fn sign(self) -> &'static str {
        match self {
            Self::AtMost => "<=",
            Self::AtLeast => ">=",
            Self::Below => "<",
            Self::Above => ">",
            Self::Equal => "=",
        }
    }

    pub fn holds(self, number: f64, limit: f64) -> bool {
        match self {
            Self::AtMost => number <= limit,
            Self::AtLeast => number >= limit,
            Self::Below => number < limit,
            Self::Above => number > limit,
            Self::Equal => number == limit,
        }
    }
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum BadCondition {
    #[error("a number must follow `<` or `>`; put `=` before a text that starts so")]
    NoLimit,
    #[error("it takes a number, which may follow `<` or `>`")]
    NoNumber,
    #[error("the flags are {}", Flag::ALL.map(Flag::as_str).join(", "))]
    Flag,
    #[error("it takes a label's name, such as release, user, score, score.NAME or meta.KEY")]
    Label,
}

fn number(text: &str) -> Option<f64> {
    text.trim().parse().ok().filter(|number: &f64| number.is_finite())
}

/// A score that spells a number goes by that number, so that 1, 1.0 and "1" are one value.
pub fn score_label(text: String) -> String {
    number(&text).map_or(text, |number| number.to_string())
}

impl Test {
    fn read(text: &str) -> Result<Self, BadCondition> {
        for comparison in [Comparison::AtMost, Comparison::AtLeast, Comparison::Below, Comparison::Above] {
            if let Some(limit) = text.strip_prefix(comparison.sign()) {
                return Ok(Self::Compares(comparison, number(limit).ok_or(BadCondition::NoLimit)?));
            }
        }
        Ok(Self::Is(text.strip_prefix('=').unwrap_or(text).into()))
    }

    fn read_numeric(text: &str) -> Result<Self, BadCondition> {
        match Self::read(text.trim()).map_err(|_| BadCondition::NoNumber)? {
            Self::Is(text) => Ok(Self::Compares(Comparison::Equal, number(&text).ok_or(BadCondition::NoNumber)?)),
            comparison => Ok(comparison),
        }
    }
}

fn takes_comparison(key: &str) -> bool {
    let family = key.split('.').next().unwrap_or(key);
    ["meta", "score", "input", "output"].contains(&family)
}

/// What to write after `key=` to find exactly this value.
pub fn exactly(key: &str, value: &str) -> String {
    let needs_sign = takes_comparison(key) && (value.trim().is_empty() || value.starts_with(['<', '>', '=']));
    if needs_sign { format!("={value}") } else { value.into() }
}

/// Whether turns can be grouped by this, or be asked to lack it.
pub fn is_label(name: &str) -> bool {
    let has_name_after = |family: &str| name.strip_prefix(family).is_some_and(|rest| !rest.is_empty());
    LABEL_FILTERS.contains(&name)
        || ["project", "environment", "user"].contains(&name)
        || has_name_after("meta.")
        || has_name_after("score.")
}

impl Condition {
    pub fn label(name: &str, value: &str) -> Self {
        let check = Check::Label { name: name.into(), test: Test::Is(value.into()) };
        Self { key: name.into(), value: exactly(name, value), check }
    }

    /// `None` if the key is not that of a condition.
    pub fn read(key: &str, value: &str) -> Result<Option<Self>, BadCondition> {
        let label = |name: &str, test| Check::Label { name: name.into(), test };
        let step = |side, path: &str| Ok(Check::Step(StepTest { side, path: path.into(), test: Test::read(value)? }));
        let check = match key.split_once('.').unwrap_or((key, "")) {
            ("flag", "") if Flag::named(value.split(':').next().unwrap_or(value)).is_none() => {
                return Err(BadCondition::Flag);
            }
            (name, "") if LABEL_FILTERS.contains(&name) => label(name, Test::Is(value.into())),
            ("other_tool", "") => label("tool", Test::Is(value.into())),
            ("status", "") if value == "stale" => Check::Has("stale".into()),
            ("has" | "lacks", "") if !is_label(value) && value != "score" => return Err(BadCondition::Label),
            ("has", "") => Check::Has(value.into()),
            ("lacks", "") => Check::Lacks(value.into()),
            ("meta", name) if !name.is_empty() => label(key, Test::read(value)?),
            ("score", name) if !name.is_empty() => match Test::read(value)? {
                Test::Is(text) => label(key, Test::Is(score_label(text))),
                comparison => label(key, comparison),
            },
            ("input", path) => step(Side::Input, path)?,
            ("output", path) => step(Side::Output, path)?,
            ("duration_ms", "") => Check::DurationMs(Test::read_numeric(value)?),
            ("cost_usd", "") => Check::CostUsd(Test::read_numeric(value)?),
            ("phrase", "") => Check::Phrase(value.into()),
            ("without", "") => Check::Without(value.into()),
            _ => return Ok(None),
        };
        Ok(Some(Self { key: key.into(), value: value.into(), check }))
    }
}
