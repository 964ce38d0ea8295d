//! `agent-steps.toml`, parsed into checked types. Every name in a [`Config`] refers to something that exists.

mod check;
mod file;
mod model;
mod problem;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

pub use model::Model;
pub use problem::{Problem, did_you_mean};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub const FILE_NAME: &str = "agent-steps.toml";
/// The value of `knowledge` that names the sample articles.
pub const DEMO_KNOWLEDGE: &str = "demo:articles";
const DEMO: &str = include_str!("demo.toml");

#[derive(Clone, Debug, Default)]
pub struct Config {
    /// Agents, teams and remote agents. The first is the default.
    pub agents: Vec<Entry>,
    pub tools: BTreeMap<String, Arc<Tool>>,
    pub triggers: Vec<Trigger>,
    pub prices: BTreeMap<String, Price>,
    pub redact: Vec<regex::Regex>,
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub name: String,
    pub description: String,
    /// Messages that the empty chat offers.
    pub prompts: Vec<String>,
    pub runner: Runner,
}

/// What a run records of its configuration. It names tools and addresses but never holds them, so neither a
/// secret nor a command can come out of a store or an imported file.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Runner {
    Agent(Agent),
    Team(Team),
    Remote(#[serde(skip)] Remote),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Agent {
    pub name: String,
    pub description: String,
    pub model: Model,
    pub instructions: String,
    pub tools: Vec<String>,
    #[serde(skip)]
    pub knowledge: Option<PathBuf>,
    pub reasoning: bool,
    pub state: bool,
    pub limits: Limits,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Team {
    pub model: Model,
    pub instructions: String,
    pub members: Vec<Agent>,
    /// What each inspector looks for.
    pub inspectors: Vec<String>,
    pub max_attempts: u32,
    pub limits: Limits,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Limits {
    pub iterations: u32,
    pub seconds: f64,
    pub cost_usd: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Protocol {
    #[default]
    Agno,
    AgUi,
}

#[derive(Clone, Debug, Default)]
pub struct Remote {
    pub protocol: Protocol,
    pub endpoint: Endpoint,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Endpoint {
    pub url: String,
    /// For messages: the URL with each `${NAME}` left in, since its value may be a secret.
    pub written_url: String,
    pub headers: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Command {
    pub program: String,
    pub arguments: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub directory: PathBuf,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Tool {
    pub description: String,
    pub parameters: Value,
    pub backend: Backend,
    pub approve: bool,
    /// The tool is given the state along with its arguments.
    pub state: bool,
    pub timeout: Duration,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Backend {
    Command(Command),
    Http(Endpoint),
    McpCommand(Command),
    McpHttp(Endpoint),
    Demo(DemoTool),
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DemoTool {
    LookupOrder,
    TrackParcel,
    RefundOrder,
    DrawChart,
    NotifyCustomer,
    FindCompanies,
    ScoreCompanies,
}

#[derive(Clone, Debug)]
pub struct Trigger {
    pub name: String,
    pub event: String,
    pub agent: String,
    pub prompt: String,
    /// The payload that the button in Chat starts from.
    pub example: Value,
}

/// USD per million tokens.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    pub input: f64,
    pub output: f64,
    pub cached_input: Option<f64>,
    pub cache_write: Option<f64>,
}

impl Config {
    /// `text` is the content of `path`. A file that names no agent keeps the demo agents. `model` takes the
    /// place of the demo model.
    pub fn parse(text: &str, path: &Path, model: Option<&Model>) -> Result<Self, Problem> {
        let directory =
            std::path::absolute(path).ok().and_then(|path| Some(path.parent()?.to_owned())).unwrap_or_default();
        let read = |text: &str, is_demo: bool| {
            let text = text.trim_start_matches('\u{feff}');
            let file = toml::from_str(text).map_err(problem::Fault::from);
            file.and_then(|file| check::config(file, &directory, model, is_demo))
                .map_err(|fault| fault.locate(text, path))
        };
        let config = read(text, false)?;
        if !config.agents.is_empty() {
            return Ok(config);
        }
        Ok(Self { prices: config.prices, redact: config.redact, ..read(DEMO, true)? })
    }

    /// The named entry, or the default one.
    pub fn entry(&self, name: Option<&str>) -> Result<&Entry, String> {
        self.agents.iter().find(|entry| name.is_none_or(|name| entry.name == name)).ok_or_else(|| {
            let (name, known) = (name.unwrap_or_default(), self.agents.iter().map(|entry| entry.name.as_str()));
            format!(
                "there is no agent named `{}`{}",
                name.chars().take(80).collect::<String>(),
                did_you_mean(name, known)
            )
        })
    }
}
