//! The configuration in force. Edits to its file apply at once; a broken edit leaves the last good one serving.

use std::{path::PathBuf, sync::Arc};

use formats::rules::{Price, Prices, Redactor};
use parking_lot::Mutex;
use trace::commands::{AgentCard, Roster, TriggerCard};

use super::{Agents, Refusal, demo};
use crate::{
    config::{Config, FILE_NAME, Model, Problem, Protocol, Runner},
    live::Rules,
    store::SharedValue,
};

const BREAKPOINTS: &str = "breakpoints";

struct Loaded {
    text: Result<String, Problem>,
    config: Arc<Config>,
    problem: Option<Problem>,
}

pub struct Settings {
    path: PathBuf,
    must_exist: bool,
    model: Option<Model>,
    /// The debug level of runs that do not ask for their own.
    pub(super) debug: u8,
    loaded: Mutex<Loaded>,
}

impl Settings {
    /// With no `path`, `agent-steps.toml` is read from the working directory whenever it is there.
    pub fn load(path: Option<PathBuf>, model: Option<Model>, debug: u8) -> Self {
        let loaded = Mutex::new(Loaded { text: Ok(String::new()), config: Arc::default(), problem: None });
        let settings =
            Self { must_exist: path.is_some(), path: path.unwrap_or(FILE_NAME.into()), model, debug, loaded };
        settings.adopt(&mut settings.loaded.lock(), settings.read(settings.must_exist));
        settings
    }

    /// Fails if the file is broken.
    pub fn checked(mut self) -> Result<Self, Problem> {
        self.loaded.get_mut().problem.take().map_or(Ok(self), Err)
    }

    fn read(&self, must_exist: bool) -> Result<String, Problem> {
        match std::fs::read_to_string(&self.path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound && !must_exist => Ok(String::new()),
            other => other.map_err(|error| Problem(format!("cannot read {}: {error}", self.path.display()))),
        }
    }

    /// Returns whether a new configuration is in force.
    fn reload(&self) -> bool {
        let mut loaded = self.loaded.lock();
        // Without the file that was in force, the demo would take over and nothing would be redacted.
        let text = self.read(self.must_exist || !loaded.text.as_ref().is_ok_and(String::is_empty));
        // An editor empties the file before it writes it.
        let is_mid_write = text.as_ref().is_ok_and(String::is_empty) && self.path.exists();
        if text == loaded.text || is_mid_write {
            return false;
        }
        self.adopt(&mut loaded, text);
        match &loaded.problem {
            None => tracing::info!("reloaded {}", self.path.display()),
            Some(problem) => tracing::error!("{problem} (the last good configuration keeps serving)"),
        }
        loaded.problem.is_none()
    }

    fn adopt(&self, loaded: &mut Loaded, text: Result<String, Problem>) {
        loaded.text = text.clone();
        match text.and_then(|text| Config::parse(&text, &self.path, self.model.as_ref())) {
            Ok(config) => (loaded.config, loaded.problem) = (config.into(), None),
            Err(problem) => loaded.problem = Some(problem),
        }
    }

    pub(super) fn rules(&self) -> Rules {
        let config = self.loaded.lock().config.clone();
        let price = |(name, price): (&String, &crate::config::Price)| {
            let crate::config::Price { input, output, cached_input, cache_write } = *price;
            (name.clone(), Price { input, output, cached_input, cache_write })
        };
        Rules {
            prices: Prices::with(config.prices.iter().map(price)),
            redactor: Redactor::new(config.redact.clone(), secret_variables()),
        }
    }
}

/// The values of this process's own secret variables.
fn secret_variables() -> Vec<String> {
    let is_secret = |name: &str| ["_KEY", "_TOKEN", "_SECRET", "PASSWORD"].iter().any(|end| name.ends_with(end));
    let variables = std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_secret));
    variables.filter_map(|(_, value)| value.into_string().ok()).collect()
}

impl Agents {
    /// The configuration as its file now stands.
    pub fn config(&self) -> Arc<Config> {
        if self.settings.reload() {
            self.live.set_rules(self.settings.rules());
        }
        self.settings.loaded.lock().config.clone()
    }

    pub async fn roster(&self) -> Result<Roster, Refusal> {
        let (config, breakpoints) = (self.config(), self.breakpoints().await?);
        let agents = config.agents.iter().map(|entry| {
            let (kind, model) = match &entry.runner {
                Runner::Agent(agent) => ("agent", Some(agent.model.to_string())),
                Runner::Team(team) => ("team", Some(team.model.to_string())),
                Runner::Remote(remote) => (if remote.protocol == Protocol::Agno { "agno" } else { "ag_ui" }, None),
            };
            let (name, description) = (entry.name.clone(), entry.description.clone());
            AgentCard { name, description, kind: kind.into(), model, prompts: entry.prompts.clone() }
        });
        let triggers = config.triggers.iter().cloned();
        Ok(Roster {
            agents: agents.collect(),
            triggers: triggers
                .map(|t| TriggerCard { name: t.name, event: t.event, agent: t.agent, example: t.example })
                .collect(),
            breakpoints,
            config_error: self.settings.loaded.lock().problem.as_ref().map(ToString::to_string),
            demo_rate: [demo::RATE.input, demo::RATE.output],
        })
    }

    pub(super) async fn breakpoints(&self) -> Result<Vec<String>, Refusal> {
        Ok(self.live.shared(Some(BREAKPOINTS)).await?.into_iter().map(|set| set.name).collect())
    }

    pub async fn set_breakpoint(&self, tool: String, is_set: bool) -> Result<(), Refusal> {
        if tool.len() > 256 {
            return Err(Refusal::Invalid("no tool has a name that long".into()));
        }
        let value = SharedValue { scope: BREAKPOINTS.into(), name: tool, value: is_set.then_some(true).into() };
        Ok(self.live.share(vec![value]).await?)
    }
}
