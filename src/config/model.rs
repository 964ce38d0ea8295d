//! Which model an agent talks to.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Model {
    Demo,
    Served { provider: String, name: String },
}

#[derive(Clone, Debug, thiserror::Error)]
#[error(
    "\"{0}\" is not a model; write openai:NAME (any compatible server), anthropic:NAME, gemini:NAME, PROVIDER:NAME or demo"
)]
pub struct NotAModel(String);

impl Model {
    pub fn name(&self) -> &str {
        match self {
            Self::Demo => "demo",
            Self::Served { name, .. } => name,
        }
    }

    pub fn provider(&self) -> Option<&str> {
        match self {
            Self::Demo => None,
            Self::Served { provider, .. } => Some(provider),
        }
    }
}

impl FromStr for Model {
    type Err = NotAModel;

    fn from_str(text: &str) -> Result<Self, NotAModel> {
        let (provider, name) = text.split_once(':').unwrap_or((text, ""));
        match (provider.trim().to_lowercase().as_str(), name.trim()) {
            ("demo", "") => Ok(Self::Demo),
            ("", _) | (_, "") => Err(NotAModel(trace::shorten(text, 80))),
            (provider, name) => Ok(Self::Served { provider: provider.into(), name: name.into() }),
        }
    }
}

impl fmt::Display for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Demo => write!(f, "demo"),
            Self::Served { provider, name } => write!(f, "{provider}:{name}"),
        }
    }
}

impl TryFrom<String> for Model {
    type Error = NotAModel;

    fn try_from(text: String) -> Result<Self, NotAModel> {
        text.parse()
    }
}

impl From<Model> for String {
    fn from(model: Model) -> Self {
        model.to_string()
    }
}
