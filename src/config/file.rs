//! The configuration as it is written.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;
use toml::Spanned;

use super::{DemoTool, Model, Price};

pub type Name = Spanned<String>;
pub type Strings = BTreeMap<String, Spanned<String>>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct File {
    pub default_agent: Option<Name>,
    pub redact: Vec<Spanned<String>>,
    pub agents: BTreeMap<Name, Agent>,
    pub teams: BTreeMap<Name, Team>,
    pub tools: BTreeMap<Name, Tool>,
    pub triggers: BTreeMap<Name, Trigger>,
    pub prices: BTreeMap<Name, Price>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Agent {
    pub description: String,
    pub prompts: Vec<String>,
    pub model: Option<Model>,
    pub instructions: String,
    pub tools: Vec<Name>,
    pub knowledge: Option<Spanned<String>>,
    pub reasoning: bool,
    pub state: bool,
    pub max_iterations: Option<Spanned<u32>>,
    pub max_seconds: Option<Spanned<f64>>,
    pub max_cost_usd: Option<Spanned<f64>>,
    pub agno: Option<Spanned<String>>,
    pub ag_ui: Option<Spanned<String>>,
    pub headers: Strings,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Team {
    pub description: String,
    pub prompts: Vec<String>,
    pub model: Option<Model>,
    pub instructions: String,
    pub members: Vec<Name>,
    pub inspectors: Option<Vec<String>>,
    pub max_attempts: Option<Spanned<u32>>,
    pub max_seconds: Option<Spanned<f64>>,
    pub max_cost_usd: Option<Spanned<f64>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Tool {
    pub description: String,
    pub parameters: Option<Spanned<Value>>,
    pub command: Option<Vec<Spanned<String>>>,
    pub http: Option<Spanned<String>>,
    pub mcp_command: Option<Vec<Spanned<String>>>,
    pub mcp_url: Option<Spanned<String>>,
    pub demo: Option<DemoTool>,
    pub env: Strings,
    pub headers: Strings,
    pub approve: bool,
    pub state: bool,
    pub timeout_seconds: Option<Spanned<f64>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Trigger {
    pub event: String,
    pub agent: Name,
    #[serde(default)]
    pub prompt: String,
    #[serde(default)]
    pub example: Value,
}
