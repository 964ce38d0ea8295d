//! The file of a saved test. It is a stored format: add fields with defaults, and remove none.

use serde::{Deserialize, Serialize};
use trace::{Image, Status};

use super::{model_calls::SavedModelCall, toml_json::Json};
use crate::config::Model;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SavedTest {
    /// A turn that was only watched has none, and is run with `--agent`.
    pub(super) agent: Option<String>,
    pub(super) message: String,
    pub(super) user_id: Option<String>,
    /// Printed if the test fails.
    pub(super) note: Option<String>,
    pub(super) judge_model: Option<Model>,
    /// The share of its repeats that must pass. By default all.
    pub min_pass_rate: Option<f64>,
    pub(super) trigger: Option<Trigger>,
    pub(super) expect: Expect,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) recorded: Vec<Recorded>,
    pub(super) state: Option<Json>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) images: Vec<Image>,
    /// As a model span shows messages.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) history: Vec<Json>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) model_calls: Vec<SavedModelCall>,
}

impl SavedTest {
    /// Other TOML files, such as configurations, lie among the tests of a folder.
    pub fn is_meant_by(file: &toml::Table) -> bool {
        ["message", "expect", "recorded", "agent"].iter().any(|key| file.contains_key(*key))
    }
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Trigger {
    pub name: String,
    pub event: String,
    pub payload: Json,
}

/// Whatever is left out is not checked, except that the status is `ok` by default.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Expect {
    pub status: Option<Status>,
    pub error_contains: Option<String>,
    pub answer_contains: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub answer_lacks: Vec<String>,
    /// Statements that a model checks.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub judge: Vec<String>,
    pub max_iterations: Option<u64>,
    pub max_cost_usd: Option<f64>,
    /// A tool that really runs must give the result that was recorded.
    pub same_results: Option<bool>,
    pub tools_in_order: Option<bool>,
    pub tools: Option<Vec<ExpectedCall>>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ExpectedCall {
    pub name: String,
    /// Only the arguments listed are compared.
    pub arguments: Option<Json>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Recorded {
    pub tool: String,
    /// A person rejected the call or gave its result, so it never really runs.
    pub pinned: Option<bool>,
    pub error: Option<String>,
    pub direct_message: Option<String>,
    pub image_count: Option<u8>,
    pub arguments: Option<Json>,
    pub edited_arguments: Option<Json>,
    pub result: Option<Json>,
    pub state: Option<Json>,
}
