//! The configuration once it is known to be whole.

use std::{collections::BTreeMap, ffi::OsString, path::PathBuf, sync::Arc, time::Duration};

use formats::{
    rules::Price,
    wire::{self, Codec, Maker},
};
use serde::Deserialize;
use serde_json::Value;
use trace::message::Settings;

use super::{model::Model, problem::UnknownName};

/// The value of `knowledge` that names the sample articles.
pub const DEMO_KNOWLEDGE: &str = "demo:articles";

pub const SCOPES: [&str; 3] = ["bot", "user", "conversation"];
/// What a model writes to `bot` is in every user's prompt, so that takes the author's word.
pub const WRITABLE_BY_DEFAULT: [&str; 2] = ["user", "conversation"];

#[derive(Clone, Debug, Default)]
pub struct Config {
    /// Agents of every kind, and teams. The first is the default.
    pub agents: Vec<Entry>,
    pub providers: BTreeMap<String, Provider>,
    pub tools: BTreeMap<String, Arc<Tool>>,
    pub triggers: Vec<Trigger>,
    pub prices: BTreeMap<String, Price>,
    pub redact: Vec<regex::Regex>,
    pub judge_model: Option<Model>,
    pub judges: Vec<Judge>,
    pub alerts: Option<Alerts>,
    /// What the environment gave to keys, headers, URLs and `env`.
    pub secrets: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub name: String,
    pub description: String,
    /// Messages that the empty chat offers.
    pub prompts: Vec<String>,
    pub runner: Runner,
}

#[derive(Clone, Debug)]
pub enum Runner {
    Agent(Agent),
    Team(Team),
    Remote(Remote),
    Program(Program),
}

/// Someone's own agent, which the server starts for each message.
#[derive(Clone, Debug)]
pub struct Program {
    pub command: Command,
    pub seconds: f64,
}

#[derive(Clone, Debug)]
pub struct Agent {
    pub name: String,
    pub description: String,
    pub model: Model,
    pub settings: Settings,
    pub instructions: String,
    pub tools: Vec<String>,
    pub knowledge: Option<PathBuf>,
    pub reasoning: bool,
    pub state: bool,
    pub writable_scopes: Vec<String>,
    pub limits: Limits,
}

#[derive(Clone, Debug)]
pub struct Team {
    pub model: Model,
    pub settings: Settings,
    pub instructions: String,
    pub members: Vec<Agent>,
    /// What each inspector looks for.
    pub inspectors: Vec<String>,
    pub max_attempts: u32,
    pub limits: Limits,
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub iterations: u32,
    pub seconds: f64,
    pub cost_usd: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protocol {
    Agno,
    AgUi,
}

#[derive(Clone, Debug)]
pub struct Remote {
    pub protocol: Protocol,
    pub endpoint: Endpoint,
}

/// A server of models.
#[derive(Clone, Debug)]
pub struct Provider {
    pub api: &'static str,
    pub endpoint: Endpoint,
    pub key: Option<String>,
    /// Set where the provider is built in, and so may choose an API for each model.
    pub maker: Option<Maker>,
    /// Where the user sets the address and the key, for messages.
    pub url_setting: String,
    pub key_setting: String,
}

impl Provider {
    /// Only the maker's own address is known to need a key.
    pub fn is_at_maker(&self) -> bool {
        self.maker.is_some_and(|maker| self.endpoint.url.trim_end_matches('/') == maker.base_url)
    }

    pub fn codec_for(&self, model: &str) -> &'static dyn Codec {
        let codec = |api| wire::codec(api).expect("a provider's api was checked");
        match self.maker {
            Some(_) => codec(codec(self.api).api_for(model, self.is_at_maker())),
            None => codec(self.api),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Endpoint {
    pub url: String,
    /// For messages: the URL without its password or query, and with each `${NAME}` left in.
    pub written_url: String,
    pub headers: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Command {
    pub program: String,
    pub arguments: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// The server's own variables that the program does not inherit.
    pub withheld: Vec<OsString>,
    pub directory: PathBuf,
}

/// A way of reaching tools, as the configuration knows it.
#[derive(Clone, Copy, Debug)]
pub struct ToolKind {
    /// The key that chooses it in a tool's table.
    pub key: &'static str,
    pub takes: Takes,
    /// It is a server, which lists its own tools and their schemas.
    pub is_server: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Takes {
    Command,
    Url,
    Agent,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Tool {
    /// The key of its [`ToolKind`].
    pub kind: &'static str,
    pub is_server: bool,
    pub target: Target,
    pub description: String,
    pub parameters: Value,
    pub approve: bool,
    /// The tool is given the state along with its arguments.
    pub state: bool,
    pub timeout: Duration,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Target {
    Command(Command),
    Url(Endpoint),
    Demo(DemoTool),
    /// By its name.
    Agent(String),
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
    /// As it was written, and as it was read. Its times are in UTC.
    pub schedule: Option<(String, croner::Cron)>,
}

/// Scores a sample of the turns that arrive.
#[derive(Clone, Debug)]
pub struct Judge {
    pub name: String,
    pub statement: String,
    pub model: Model,
    pub project: Option<String>,
    /// The share of turns, from 0 to 1.
    pub sample: f64,
    pub daily_budget_usd: f64,
}

#[derive(Clone, Debug)]
pub struct Alerts {
    pub webhook: Endpoint,
    /// Where people reach the server.
    pub public_url: Option<String>,
    pub daily_budget_usd: Option<f64>,
}

impl Config {
    /// The named entry, or the default one.
    pub fn entry(&self, name: Option<&str>) -> Result<&Entry, UnknownName> {
        let names = self.agents.iter().map(|entry| entry.name.as_str());
        let found = self.agents.iter().find(|entry| name.is_none_or(|name| entry.name == name));
        found.ok_or_else(|| UnknownName::new("agent", name.unwrap_or_default(), names))
    }

    pub fn provider(&self, name: &str) -> Result<&Provider, UnknownName> {
        let names = self.providers.keys().map(String::as_str);
        self.providers.get(name).ok_or_else(|| UnknownName::new("provider", name, names))
    }

    pub fn check_model(&self, model: &Model) -> Result<(), UnknownName> {
        match model {
            Model::Demo => Ok(()),
            Model::Served { provider, .. } => self.provider(provider).map(drop),
        }
    }
}
