//! What all runs of this process share.

use std::sync::Arc;

use formats::rules::{Prices, Redactor};
use trace::{
    Usage,
    keys::{Caller, OWN_PROJECT},
    message::Request,
};

use super::{demo, tools::Connections};
use crate::{
    config::{Config, Model, Source, UnknownName},
    journal::ModelCall,
    live::{Live, Rules, now},
    models::{self, Answer, ModelError, Server},
    refusal::Refusal,
};

#[derive(Clone, Copy, Default)]
pub struct Options {
    /// The debug level of runs that do not ask for their own.
    pub debug: u8,
    pub has_token: bool,
}

pub struct Host {
    pub live: Arc<Live>,
    pub source: Arc<Source>,
    pub options: Options,
    pub(super) connections: Arc<Connections>,
}

impl Host {
    pub fn new(live: Arc<Live>, source: Source, options: Options) -> Self {
        live.set_rules(rules(&source.config()));
        Self { live, source: source.into(), options, connections: Arc::default() }
    }

    pub(super) fn for_caller(&self, caller: Caller) -> Self {
        Self {
            live: self.live.for_caller(caller),
            source: self.source.clone(),
            options: self.options,
            connections: self.connections.clone(),
        }
    }

    /// Whether several people may use the server, so that messages without a user are not one user's.
    pub(super) fn is_shared(&self) -> bool {
        self.options.has_token || self.live.has_keys()
    }

    /// The configured agents, their state and their tools are all of one project.
    pub(super) fn check_reaches_agents(&self) -> Result<(), Refusal> {
        if self.live.caller.reaches_agents() {
            return Ok(());
        }
        Err(Refusal::Forbidden(format!(
            "this server's own agents belong to the project `{OWN_PROJECT}`, and this key does not"
        )))
    }

    /// The configuration as its file now stands.
    pub fn config(&self) -> Arc<Config> {
        self.source.reload(|config| self.live.set_rules(rules(config)))
    }

    /// Asks a model once, outside any run.
    pub async fn ask(&self, model: &Model, request: &Request) -> Result<ModelCall, UnknownName> {
        let config = self.config();
        let answer = models::answer(server_of(&config, model)?, model.name(), request).await;
        Ok(self.priced(answer, model))
    }

    pub(super) fn priced(&self, answer: Answer, asked: &Model) -> ModelCall {
        let rules = self.live.rules();
        let is_demo = *asked == Model::Demo;
        let cost_of = |name: &str, usage: &Usage| {
            if is_demo { Some(demo::RATE.cost(usage)) } else { rules.prices.cost(name, usage, now()) }
        };
        // A server may answer under a name of its own, which nobody has priced.
        let names = [answer.model.as_deref().unwrap_or(asked.name()), asked.name()];
        let listed = names.iter().find_map(|name| Some((*name, cost_of(name, answer.usage.as_ref()?)?)));
        ModelCall {
            model: listed.map_or(names[0], |(name, _)| name).into(),
            cost_usd: answer.cost_usd.or(listed.map(|(_, cost)| cost.total_usd())),
            attempt: answer.attempt,
            message: answer.message,
            usage: answer.usage,
            is_demo,
            ttft_ms: answer.ttft_ms,
            finish_reason: answer.finish_reason,
            note: answer.error.as_ref().and_then(ModelError::note).map(Into::into),
            error: answer.error.map(|error| error.to_string()),
            is_imported: false,
            request_print: None,
        }
    }
}

pub(super) fn server_of<'a>(config: &'a Config, model: &Model) -> Result<Server<'a>, UnknownName> {
    match model.provider() {
        Some(name) => config.provider(name).map(Server::Provider),
        None => Ok(Server::Scripted(demo::stream)),
    }
}

fn rules(config: &Config) -> Rules {
    let secrets = config.secrets.iter().cloned().chain(secret_variables()).collect();
    Rules { prices: Prices::with(config.prices.clone()), redactor: Redactor::new(config.redact.clone(), secrets) }
}

/// The values of this process's own secret variables. A short one is more likely a switch than a secret.
fn secret_variables() -> impl Iterator<Item = String> {
    const SHORTEST: usize = 8;
    let is_secret = |name: &str| ["_KEY", "_TOKEN", "_SECRET", "PASSWORD"].iter().any(|end| name.ends_with(end));
    let variables = std::env::vars_os().filter(move |(name, _)| name.to_str().is_some_and(is_secret));
    variables.filter_map(|(_, value)| value.into_string().ok()).filter(|value| value.len() >= SHORTEST)
}
