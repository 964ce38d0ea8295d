//! Which model an agent talks to.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Model {
    Demo,
    OpenAi(String),
    Anthropic(String),
}

impl Model {
    pub fn name(&self) -> &str {
        match self {
            Self::Demo => "demo",
            Self::OpenAi(name) | Self::Anthropic(name) => name,
        }
    }
}

impl FromStr for Model {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (provider, name) = text.split_once(':').unwrap_or((text, ""));
        match (provider.trim().to_lowercase().as_str(), name.trim()) {
            ("demo", "") => Ok(Self::Demo),
            ("openai", name) if !name.is_empty() => Ok(Self::OpenAi(name.into())),
            ("anthropic", name) if !name.is_empty() => Ok(Self::Anthropic(name.into())),
            _ => Err(format!(
                "\"{text}\" is not a model; write openai:NAME (any compatible server), anthropic:NAME or demo"
            )),
        }
    }
}

impl fmt::Display for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Demo => write!(f, "demo"),
            Self::OpenAi(name) => write!(f, "openai:{name}"),
            Self::Anthropic(name) => write!(f, "anthropic:{name}"),
        }
    }
}

impl TryFrom<String> for Model {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Model> for String {
    fn from(model: Model) -> Self {
        model.to_string()
    }
}
