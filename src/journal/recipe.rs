//! What a run keeps of its agent's configuration, so that an edit during a pause does not change its course.
//! These types are a stored format: add fields with defaults, and remove none.

use serde::{Deserialize, Serialize};
use trace::{
    Origin,
    message::{Message, Settings, ToolSpec},
};

use super::outcome::ToolCallRecord;
use crate::config::{self, Model, Runner};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Recipe {
    Agent(AgentRecipe),
    Team(TeamRecipe),
    /// Its address is today's.
    Remote,
    /// Its command is today's.
    Program,
    Trace(Box<TraceRecipe>),
}

/// An agent as a trace shows it. Its tools are only names: none of them can run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TraceRecipe {
    pub agent: AgentRecipe,
    pub tools: Vec<ToolSpec>,
    pub recorded: Vec<ToolCallRecord>,
    /// The user's message with its images.
    pub opening: Message,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AgentRecipe {
    pub name: String,
    pub description: String,
    pub model: Model,
    #[serde(default)]
    pub settings: Settings,
    pub instructions: String,
    /// Their definitions are today's.
    pub tools: Vec<String>,
    pub reasoning: bool,
    pub state: bool,
    #[serde(default = "writable_by_default")]
    pub writable_scopes: Vec<String>,
    pub limits: Limits,
}

fn writable_by_default() -> Vec<String> {
    config::WRITABLE_BY_DEFAULT.map(Into::into).into()
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TeamRecipe {
    pub model: Model,
    #[serde(default)]
    pub settings: Settings,
    pub instructions: String,
    pub members: Vec<AgentRecipe>,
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

impl From<&Runner> for Recipe {
    fn from(runner: &Runner) -> Self {
        match runner {
            Runner::Agent(agent) => Self::Agent(agent.into()),
            Runner::Team(team) => Self::Team(TeamRecipe {
                model: team.model.clone(),
                settings: team.settings.clone(),
                instructions: team.instructions.clone(),
                members: team.members.iter().map(Into::into).collect(),
                inspectors: team.inspectors.clone(),
                max_attempts: team.max_attempts,
                limits: team.limits.into(),
            }),
            Runner::Remote(_) => Self::Remote,
            Runner::Program(_) => Self::Program,
        }
    }
}

impl From<&config::Agent> for AgentRecipe {
    fn from(agent: &config::Agent) -> Self {
        Self {
            name: agent.name.clone(),
            description: agent.description.clone(),
            model: agent.model.clone(),
            settings: agent.settings.clone(),
            instructions: agent.instructions.clone(),
            tools: agent.tools.clone(),
            reasoning: agent.reasoning,
            state: agent.state,
            writable_scopes: agent.writable_scopes.clone(),
            limits: agent.limits.into(),
        }
    }
}

impl From<config::Limits> for Limits {
    fn from(limits: config::Limits) -> Self {
        Self { iterations: limits.iterations, seconds: limits.seconds, cost_usd: limits.cost_usd }
    }
}

impl Recipe {
    pub fn is_remote(&self) -> bool {
        matches!(self, Self::Remote)
    }

    pub fn origin(&self) -> Origin {
        match self {
            Self::Agent(_) | Self::Team(_) | Self::Trace(_) => Origin::BuiltIn,
            Self::Remote => Origin::Remote,
            Self::Program => Origin::Program,
        }
    }

    pub fn model(&self) -> Option<&Model> {
        match self {
            Self::Agent(AgentRecipe { model, .. }) | Self::Team(TeamRecipe { model, .. }) => Some(model),
            Self::Trace(trace) => Some(&trace.agent.model),
            Self::Remote | Self::Program => None,
        }
    }

    pub fn instructions(&self) -> Option<&str> {
        match self {
            Self::Agent(AgentRecipe { instructions, .. }) | Self::Team(TeamRecipe { instructions, .. }) => {
                Some(instructions)
            }
            Self::Trace(trace) => Some(&trace.agent.instructions),
            Self::Remote | Self::Program => None,
        }
    }

    /// Takes today's limits.
    pub fn adopt_limits(&mut self, today: &Self) {
        self.with_counterparts(today, |ours, theirs| ours.limits = theirs.limits);
        if let (Self::Team(ours), Self::Team(theirs)) = (self, today) {
            ours.limits = theirs.limits;
        }
    }

    /// Takes today's text wherever ours has a mask, as after an import. No mask is given as an instruction.
    pub fn replace_masked(&mut self, today: &Self) {
        fn replace<T: Clone + Serialize>(ours: &mut T, theirs: &T) {
            if serde_json::to_string(ours).is_ok_and(|text| text.contains(trace::MASK)) {
                ours.clone_from(theirs);
            }
        }
        self.with_counterparts(today, |ours, theirs| {
            replace(&mut ours.instructions, &theirs.instructions);
            replace(&mut ours.description, &theirs.description);
            replace(&mut ours.settings, &theirs.settings);
            replace(&mut ours.tools, &theirs.tools);
        });
        if let (Self::Team(ours), Self::Team(theirs)) = (self, today) {
            replace(&mut ours.instructions, &theirs.instructions);
            replace(&mut ours.inspectors, &theirs.inspectors);
            replace(&mut ours.settings, &theirs.settings);
        }
    }

    /// The agent itself, or a team's members.
    pub fn agents_mut(&mut self) -> &mut [AgentRecipe] {
        match self {
            Self::Agent(agent) => std::slice::from_mut(agent),
            Self::Team(team) => &mut team.members,
            Self::Trace(trace) => std::slice::from_mut(&mut trace.agent),
            Self::Remote | Self::Program => &mut [],
        }
    }

    fn with_counterparts(&mut self, other: &Self, change: impl Fn(&mut AgentRecipe, &AgentRecipe)) {
        // A configured agent may have its name by chance.
        if matches!(self, Self::Trace(_)) {
            return;
        }
        let mut other = other.clone();
        let others = other.agents_mut();
        for ours in self.agents_mut() {
            if let Some(theirs) = others.iter().find(|theirs| theirs.name == ours.name) {
                change(ours, theirs);
            }
        }
    }
}
