//! What there is to talk to.

use trace::{
    commands::{AgentCard, AgentKind, Roster, TriggerCard},
    keys::OWN_PROJECT,
};

use super::{demo, host::Host};
use crate::{
    config::{Entry, Protocol, Runner, Trigger},
    pause::breakpoints,
    refusal::Refusal,
};

impl Host {
    pub async fn roster(&self) -> Result<Roster, Refusal> {
        let config = self.config();
        let breakpoints = match self.live.caller.project {
            Some(_) => breakpoints::load(&self.live).await?,
            // These are the ones that pause the agents listed here.
            None => breakpoints::load_all(&self.live).await?.in_project(Some(OWN_PROJECT)),
        };
        let roster = Roster {
            breakpoints: breakpoints.everywhere,
            conversation_breakpoints: breakpoints.by_conversation,
            is_shared: self.is_shared(),
            demo_rate: [demo::RATE.input, demo::RATE.output],
            ..Roster::default()
        };
        if !self.live.caller.reaches_agents() {
            return Ok(roster);
        }
        Ok(Roster {
            agents: config.agents.iter().map(agent_card).collect(),
            triggers: config.triggers.iter().cloned().map(trigger_card).collect(),
            config_file: self.source.file().map(|path| path.display().to_string()),
            config_error: self.source.problem().map(|problem| self.live.rules().redactor.text(&problem.0).into_owned()),
            ..roster
        })
    }
}

fn agent_card(entry: &Entry) -> AgentCard {
    let (kind, model) = match &entry.runner {
        Runner::Agent(agent) => (AgentKind::Agent, Some(&agent.model)),
        Runner::Team(team) => (AgentKind::Team, Some(&team.model)),
        Runner::Remote(remote) if remote.protocol == Protocol::Agno => (AgentKind::Agno, None),
        Runner::Remote(_) => (AgentKind::AgUi, None),
        Runner::Program(_) => (AgentKind::Program, None),
    };
    AgentCard {
        name: entry.name.clone(),
        description: entry.description.clone(),
        kind,
        model: model.map(ToString::to_string),
        prompts: entry.prompts.clone(),
    }
}

fn trigger_card(Trigger { name, event, agent, example, schedule, .. }: Trigger) -> TriggerCard {
    TriggerCard { name, event, agent, example, schedule: schedule.map(|(written, _)| written) }
}
