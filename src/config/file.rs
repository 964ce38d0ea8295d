//! The configuration as it is written.

use std::collections::BTreeMap;

use formats::rules::Price;
use serde::Deserialize;
use serde_json::Value;
use toml::Spanned;
use trace::Object;

use super::model::Model;

pub type Name = Spanned<String>;
pub type Strings = BTreeMap<String, Spanned<String>>;
/// A tool's keys depend on the kinds of tool that there are, so they are checked later.
pub type Tool = BTreeMap<Name, toml::Value>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct File {
    pub default_agent: Option<Name>,
    pub judge_model: Option<Spanned<Model>>,
    pub redact: Vec<Spanned<String>>,
    pub providers: BTreeMap<Name, Provider>,
    pub agents: BTreeMap<Name, Agent>,
    pub teams: BTreeMap<Name, Team>,
    pub tools: BTreeMap<Name, Tool>,
    pub triggers: BTreeMap<Name, Trigger>,
    pub prices: BTreeMap<Name, Price>,
    pub judges: BTreeMap<Name, Judge>,
    pub alerts: Option<Alerts>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Provider {
    pub api: Option<Spanned<String>>,
    pub base_url: Option<Spanned<String>>,
    pub api_key: Option<Spanned<String>>,
    pub headers: Strings,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub temperature: Option<Spanned<f64>>,
    pub max_output_tokens: Option<Spanned<u32>>,
    pub reasoning_effort: Option<String>,
    pub extra: Object,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Agent {
    pub description: String,
    pub prompts: Vec<String>,
    pub model: Option<Spanned<Model>>,
    pub settings: Option<Settings>,
    pub instructions: String,
    pub instructions_file: Option<Spanned<String>>,
    pub tools: Vec<Name>,
    pub knowledge: Option<Spanned<String>>,
    pub reasoning: bool,
    pub state: bool,
    pub writable_scopes: Option<Spanned<Vec<Name>>>,
    pub max_iterations: Option<Spanned<u32>>,
    pub max_seconds: Option<Spanned<f64>>,
    pub max_cost_usd: Option<Spanned<f64>>,
    pub agno: Option<Spanned<String>>,
    pub ag_ui: Option<Spanned<String>>,
    pub command: Option<Spanned<Vec<String>>>,
    pub env: Strings,
    pub headers: Strings,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Team {
    pub description: String,
    pub prompts: Vec<String>,
    pub model: Option<Spanned<Model>>,
    pub settings: Option<Settings>,
    pub instructions: String,
    pub instructions_file: Option<Spanned<String>>,
    pub members: Vec<Name>,
    pub inspectors: Option<Vec<String>>,
    pub max_attempts: Option<Spanned<u32>>,
    pub max_seconds: Option<Spanned<f64>>,
    pub max_cost_usd: Option<Spanned<f64>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Trigger {
    pub event: Option<String>,
    pub schedule: Option<Spanned<String>>,
    pub agent: Name,
    #[serde(default)]
    pub prompt: String,
    #[serde(default)]
    pub example: Value,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Judge {
    pub statement: Spanned<String>,
    pub model: Option<Spanned<Model>>,
    pub project: Option<String>,
    pub sample: Option<Spanned<f64>>,
    pub daily_budget_usd: Option<Spanned<f64>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Alerts {
    pub webhook: Spanned<String>,
    pub public_url: Option<Spanned<String>>,
    pub daily_budget_usd: Option<Spanned<f64>>,
}
