//! What came of a tool call. These types are a stored format: add fields with defaults, and remove none.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use trace::Image;

use super::state::State;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ToolCallRecord {
    pub name: String,
    /// As the model gave them, before any edit.
    pub arguments: Value,
    pub outcome: Outcome,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Outcome {
    pub result: Value,
    pub error: Option<String>,
    pub rejected: bool,
    /// A person gave the result, and no tool ran.
    pub is_given: bool,
    pub edited_arguments: Option<Value>,
    pub state: State,
    pub images: Vec<Image>,
    /// Said to the user at once, without the model.
    pub message: Option<String>,
    /// As the tool reported it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost_usd: Option<f64>,
    /// The end of what a command that succeeded wrote to its standard error.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stderr: Option<String>,
}

impl Outcome {
    pub const REJECTED: &str = "The user rejected this call";

    pub fn of(result: impl Into<Value>) -> Self {
        Self { result: result.into(), ..Self::default() }
    }

    pub fn given(result: Value) -> Self {
        Self { is_given: true, ..Self::of(result) }
    }

    pub fn failed(error: impl ToString) -> Self {
        Self { error: Some(error.to_string()), ..Self::default() }
    }

    pub fn rejected(reason: Option<&str>) -> Self {
        let ending = reason.map_or(".".into(), |reason| format!(": {reason}"));
        Self { rejected: true, ..Self::failed(format!("{}{ending}", Self::REJECTED)) }
    }
}
