//! All the tools of one agent, under names that every model accepts.

use std::{collections::HashSet, sync::Arc, time::Duration};

use trace::{message::ToolSpec, shorten};

use super::{
    BACKENDS,
    backend::{Configured, Failure, own_spec},
    built_in,
    connections::Connections,
    offer::{Action, Offer, TimedOut},
};
use crate::{
    config::{Config, Runner, Target, Tool, UnknownName},
    journal::AgentRecipe,
};

/// A server may have to install itself first.
const START_TIME: Duration = Duration::from_secs(30);
const LONGEST_NAME: usize = 64;

#[derive(Debug, thiserror::Error)]
#[error("There is no tool named `{name}`{advice}")]
pub struct NoSuchTool {
    name: String,
    advice: String,
}

pub struct Toolbox(Vec<Offer>);

impl Toolbox {
    /// Tools come from today's configuration, by name. Also returns each server that failed, and why.
    pub async fn open(
        connections: &Connections,
        config: &Config,
        agent: &AgentRecipe,
    ) -> (Self, Vec<(String, String)>) {
        connections.drop_unconfigured(config);
        let mut offers = Vec::new();
        let mut problems = Vec::new();
        let mut tables = HashSet::new();
        for (name, tool) in
            agent.tools.iter().filter(|name| tables.insert(*name)).filter_map(|name| config.tools.get_key_value(name))
        {
            match listed(name, tool, connections).await {
                Ok(listed) => offers.extend(listed),
                Err(cause) => {
                    problems.push((name.clone(), format!("The MCP server's tools are not available. {cause}")))
                }
            }
        }
        if let Ok(Runner::Agent(today)) = config.entry(Some(&agent.name)).map(|entry| &entry.runner)
            && let Some(folder) = &today.knowledge
        {
            offers.push(Offer { spec: built_in::search_knowledge_spec(), action: Action::Knowledge(folder.clone()) });
        }
        if agent.state && !agent.writable_scopes.is_empty() {
            offers.push(Offer { spec: built_in::set_state_spec(&agent.writable_scopes), action: Action::SetState });
        }
        if agent.reasoning {
            offers.extend(built_in::reasoning_specs().map(|spec| Offer { spec, action: Action::Reason }));
        }
        give_usable_names(&mut offers);
        (Self(offers), problems)
    }

    pub fn of_trace(specs: &[ToolSpec]) -> Self {
        Self(specs.iter().map(|spec| Offer { spec: spec.clone(), action: Action::Absent }).collect())
    }

    pub fn specs(&self) -> Vec<ToolSpec> {
        self.0.iter().map(|offer| offer.spec.clone()).collect()
    }

    pub fn find(&self, name: &str) -> Result<&Offer, NoSuchTool> {
        let names = self.0.iter().map(|offer| offer.spec.name.as_str());
        let unknown = || NoSuchTool { name: shorten(name, 80), advice: UnknownName::new("tool", name, names).advice };
        self.0.iter().find(|offer| offer.spec.name == name).ok_or_else(unknown)
    }
}

async fn listed(name: &str, tool: &Arc<Tool>, connections: &Connections) -> Result<Vec<Offer>, Failure> {
    let table = Configured { name, tool, connections };
    if let Target::Demo(demo) = tool.target {
        return Ok(vec![Offer { spec: own_spec(table), action: Action::Demo(tool.clone(), demo) }]);
    }
    if let Target::Agent(_) = tool.target {
        return Ok(vec![Offer { spec: own_spec(table), action: Action::Agent(tool.clone()) }]);
    }
    let Some(&backend) = BACKENDS.iter().find(|backend| backend.kind().key == tool.kind) else { return Ok(Vec::new()) };
    let limit = tool.timeout.max(START_TIME);
    let specs = tokio::time::timeout(limit, backend.list(table)).await.map_err(|_| TimedOut(limit))??;
    let offer = |spec: ToolSpec| {
        let listed_name = spec.name.clone();
        Offer { spec, action: Action::Configured { table_name: name.into(), tool: tool.clone(), backend, listed_name } }
    };
    Ok(specs.into_iter().map(offer).collect())
}

fn is_allowed(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

/// Models refuse dots, long names, and two tools of one name. The user's own names come first, then those of servers
/// that are usable as they are. Any other gets an alias, which is the same on every turn.
fn give_usable_names(offers: &mut [Offer]) {
    let is_a_servers = |offer: &Offer| matches!(&offer.action, Action::Configured { tool, .. } if tool.is_server);
    let mut taken: HashSet<String> =
        offers.iter().filter(|offer| !is_a_servers(offer)).map(|offer| offer.spec.name.clone()).collect();
    let mut unusable = Vec::new();
    for offer in offers.iter_mut().filter(|offer| is_a_servers(offer)) {
        let name = &offer.spec.name;
        let is_legal = (1..=LONGEST_NAME).contains(&name.len()) && name.chars().all(is_allowed);
        if !is_legal || !taken.insert(name.clone()) {
            unusable.push(offer);
        }
    }
    for offer in unusable {
        let Action::Configured { table_name, listed_name, .. } = &offer.action else { continue };
        let plain = listed_name.replace(|c| !is_allowed(c), "_");
        let hash = blake3::hash(format!("{table_name} {listed_name}").as_bytes()).to_hex();
        let candidates = [plain.clone(), format!("{table_name}_{plain}"), format!("{plain:.55}_{:.8}", hash.as_str())];
        let fits = |alias: &String| (1..=LONGEST_NAME).contains(&alias.len()) && taken.insert(alias.clone());
        offer.spec.name = candidates.into_iter().find(fits).unwrap_or_else(|| hash.to_string());
    }
}
