//! Opens the configuration and the store, as the flags name them.

use trace::keys::Role;

use super::{
    flags::{Common, token},
    outcome::Result,
};
use crate::{
    agent::{Agents, Host, Options, tool_kinds},
    api::{Access, App},
    config::Source,
    live::{Live, Process},
    store::{IfMissing, KeySource, Store},
};

const KEY_FILE: &str = "agent-steps.key";
const SHORTEST_SECRET: usize = 16;

pub fn source(common: &Common) -> Source {
    Source::load(common.config.clone(), common.model.clone(), tool_kinds())
}

/// The key is kept away from the data, so that no copy of the data directory holds it.
fn key_source() -> Result<KeySource> {
    Ok(match (token("AGENT_STEPS_SECRET"), directories::BaseDirs::new()) {
        (Some(secret), _) if secret.chars().count() < SHORTEST_SECRET => {
            return Err(format!("AGENT_STEPS_SECRET must have at least {SHORTEST_SECRET} characters; make one with `openssl rand -hex 32`").into());
        }
        (Some(secret), _) => KeySource::Secret(secret),
        (None, Some(home)) => KeySource::File(home.config_dir().join(KEY_FILE)),
        (None, None) => KeySource::Temporary,
    })
}

pub async fn open_app(
    common: &Common,
    source: Source,
    if_missing: IfMissing,
    mut access: Access,
    process: Process,
) -> Result<App> {
    let store = Store::open(&common.location()?, if_missing, key_source()?).await?;
    let options = Options { debug: common.debug, has_token: access.token.is_some() };
    if process == Process::Command {
        access.local_role = Some(if store.is_copy() { Role::Read } else { Role::Full });
    }
    let agents = Agents::new(Host::new(Live::start(store, process).await?, source, options));
    Ok(App::new(agents, access))
}
