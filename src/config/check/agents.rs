//! The `[agents]` and `[teams]` tables.

use std::path::PathBuf;

use toml::Spanned;
use trace::message::Settings;

use super::{
    Author, Surroundings,
    values::{Checked, Variables, positive},
};
use crate::config::{
    checked::{
        Agent, Config, DEMO_KNOWLEDGE, Entry, Limits, Program, Protocol, Remote, Runner, SCOPES, Team,
        WRITABLE_BY_DEFAULT,
    },
    file::{self, File, Name},
    model::Model,
    problem::{Fault, UnknownName},
    toml_file,
};

const DEFAULT_ITERATIONS: u32 = 10;
const DEFAULT_SECONDS: f64 = 600.0;
const DEFAULT_ATTEMPTS: u32 = 3;
const DEFAULT_INSPECTOR: &str = "The result is complete, correct and serves the user's goal.";

pub struct Checker<'a> {
    pub file: &'a File,
    /// Has its providers so far.
    pub config: &'a Config,
    pub author: Author,
    pub surroundings: &'a Surroundings<'a>,
}

fn check_known<'a>(what: &'static str, name: &Name, known: impl Iterator<Item = &'a Name> + Clone) -> Checked<()> {
    if known.clone().any(|known| known == name) {
        return Ok(());
    }
    Err(Fault::at(name, UnknownName::new(what, name.get_ref(), known.map(|known| known.get_ref().as_str()))))
}

fn settings(written: Option<&file::Settings>) -> Checked<Settings> {
    let Some(written) = written else { return Ok(Settings::default()) };
    if let Some(temperature) = written.temperature.as_ref().filter(|it| !(0.0..=100.0).contains(it.get_ref())) {
        return Err(Fault::at(temperature, "`temperature` must be 0 or more, and is usually at most 2"));
    }
    Ok(Settings {
        temperature: written.temperature.as_ref().map(|temperature| *temperature.get_ref()),
        max_output_tokens: positive("max_output_tokens", written.max_output_tokens.as_ref())?.map(Into::into),
        reasoning_effort: written.reasoning_effort.as_ref().map(|effort| effort.trim().to_lowercase()),
        extra: written.extra.clone(),
    })
}

fn limits(
    iterations: Option<&Spanned<u32>>,
    seconds: Option<&Spanned<f64>>,
    cost: Option<&Spanned<f64>>,
) -> Checked<Limits> {
    Ok(Limits {
        iterations: positive("max_iterations", iterations)?.unwrap_or(DEFAULT_ITERATIONS),
        seconds: positive("max_seconds", seconds)?.unwrap_or(DEFAULT_SECONDS),
        cost_usd: positive("max_cost_usd", cost)?,
    })
}

/// Whether the table has a key that only an agent whose loop the server runs can use.
fn has_own_loop(agent: &file::Agent) -> bool {
    let has_model = agent.model.is_some()
        || agent.settings.is_some()
        || !agent.instructions.is_empty()
        || agent.instructions_file.is_some();
    has_model
        || !agent.tools.is_empty()
        || agent.knowledge.is_some()
        || agent.reasoning
        || agent.state
        || agent.writable_scopes.is_some()
}

fn writable_scopes(agent: &file::Agent) -> Checked<Vec<String>> {
    let Some(written) = &agent.writable_scopes else { return Ok(WRITABLE_BY_DEFAULT.map(Into::into).into()) };
    if !agent.state {
        return Err(Fault::at(written, "`writable_scopes` needs `state = true`"));
    }
    let named: Vec<String> = written.get_ref().iter().map(|name| name.get_ref().trim().to_lowercase()).collect();
    if let Some(unknown) = named.iter().find(|name| !SCOPES.contains(&name.as_str())) {
        return Err(Fault::at(written, UnknownName::new("scope", unknown, SCOPES)));
    }
    Ok(SCOPES.into_iter().filter(|scope| named.iter().any(|name| name == scope)).map(Into::into).collect())
}

impl Checker<'_> {
    /// The default one first, and the others in the order of the file.
    pub fn entries(&self, variables: &mut Variables) -> Checked<Vec<Entry>> {
        let file = self.file;
        let entry = |name: &Name, description: &str, prompts: &[String], runner| {
            if name.get_ref().trim().is_empty() {
                return Err(Fault::at(name, "an agent or a team needs a name"));
            }
            let place = (Some(name) != file.default_agent.as_ref(), name.span().start);
            Ok((
                place,
                Entry { name: name.to_string(), description: description.into(), prompts: prompts.into(), runner },
            ))
        };
        let mut entries = Vec::new();
        for (name, agent) in &file.agents {
            entries.push(entry(name, &agent.description, &agent.prompts, self.runner(name, agent, variables)?)?);
        }
        for (name, team) in &file.teams {
            entries.push(entry(name, &team.description, &team.prompts, Runner::Team(self.team(name, team)?))?);
        }
        for name in file.default_agent.iter().chain(file.triggers.values().map(|trigger| &trigger.agent)) {
            check_known("agent or team", name, file.agents.keys().chain(file.teams.keys()))?;
        }
        entries.sort_by_key(|(place, _)| *place);
        Ok(entries.into_iter().map(|(_, entry)| entry).collect())
    }

    fn model(&self, name: &Name, written: Option<&Spanned<Model>>) -> Checked<Model> {
        match (written, self.surroundings.instead_of_demo) {
            (Some(model), _) if *model.get_ref() != Model::Demo => {
                self.config.check_model(model.get_ref()).map_err(|unknown| Fault::at(model, unknown))?;
                Ok(model.get_ref().clone())
            }
            (_, Some(model)) => Ok(model.clone()),
            (Some(_), None) => Ok(Model::Demo),
            (None, None) => {
                Err(Fault::at(name, format!("`{name}` needs a `model`, such as \"openai:gpt-4o-mini\" or \"demo\"")))
            }
        }
    }

    fn runner(&self, name: &Name, agent: &file::Agent, variables: &mut Variables) -> Checked<Runner> {
        let (protocol, url) = match (&agent.agno, &agent.ag_ui, &agent.command) {
            (None, None, None) => return self.agent(name, agent).map(Runner::Agent),
            (None, None, Some(words)) => return self.program(words, agent, variables).map(Runner::Program),
            (Some(url), None, None) => (Protocol::Agno, url),
            (None, Some(url), None) => (Protocol::AgUi, url),
            (Some(_), Some(url), _) => return Err(Fault::at(url, "give `agno` or `ag_ui`, not both")),
            (.., Some(words)) => return Err(Fault::at(words, "give `command` or a remote agent's URL, not both")),
        };
        if has_own_loop(agent) || !agent.env.is_empty() {
            let cause = "a remote agent has its own model, settings, instructions, tools, knowledge and state; remove them here";
            return Err(Fault::at(url, cause));
        }
        if agent.max_iterations.is_some() || agent.max_seconds.is_some() || agent.max_cost_usd.is_some() {
            return Err(Fault::at(url, "limits cannot be kept for a remote agent; set them where it runs"));
        }
        Ok(Runner::Remote(Remote { protocol, endpoint: variables.endpoint(url, &agent.headers)? }))
    }

    fn program(
        &self,
        words: &Spanned<Vec<String>>,
        agent: &file::Agent,
        variables: &mut Variables,
    ) -> Checked<Program> {
        if has_own_loop(agent) || !agent.headers.is_empty() {
            let cause = "a `command` agent has its own model, settings, instructions, tools, knowledge, state and headers; remove them here";
            return Err(Fault::at(words, cause));
        }
        if agent.max_iterations.is_some() || agent.max_cost_usd.is_some() {
            return Err(Fault::at(words, "of the limits, only `max_seconds` can be kept for a `command` agent"));
        }
        let mut command = variables.command(words, &agent.env, self.surroundings.directory)?;
        // It makes the model calls, so it needs the keys, but none of the server's own settings.
        let names = std::env::vars_os().map(|(name, _)| name);
        command.withheld = names.filter(|name| name.to_string_lossy().starts_with("AGENT_STEPS_")).collect();
        for provider in self.config.providers.values() {
            if let Some((maker, key)) = provider.maker.zip(provider.key.as_ref()) {
                command.env.entry(maker.key_variable.into()).or_insert_with(|| key.clone());
            }
        }
        Ok(Program { command, seconds: limits(None, agent.max_seconds.as_ref(), None)?.seconds })
    }

    fn agent(&self, name: &Name, agent: &file::Agent) -> Checked<Agent> {
        if let Some(header) = agent.headers.values().next() {
            return Err(Fault::at(header, "`headers` are for a remote agent; a model's go under [providers.NAME]"));
        }
        if let Some(variable) = agent.env.values().next() {
            return Err(Fault::at(variable, "`env` is for a `command` agent; a tool's goes under [tools.NAME]"));
        }
        for tool in &agent.tools {
            if tool.get_ref() == "search_knowledge" {
                return Err(Fault::at(tool, "set `knowledge = \"FOLDER\"` to give an agent `search_knowledge`"));
            }
            check_known("tool", tool, self.file.tools.keys())?;
        }
        Ok(Agent {
            name: name.to_string(),
            description: agent.description.clone(),
            model: self.model(name, agent.model.as_ref())?,
            settings: settings(agent.settings.as_ref())?,
            instructions: self.instructions(&agent.instructions, agent.instructions_file.as_ref())?,
            tools: agent.tools.iter().map(ToString::to_string).collect(),
            knowledge: agent.knowledge.as_ref().map(|folder| self.knowledge(folder)).transpose()?,
            reasoning: agent.reasoning,
            state: agent.state,
            writable_scopes: writable_scopes(agent)?,
            limits: limits(agent.max_iterations.as_ref(), agent.max_seconds.as_ref(), agent.max_cost_usd.as_ref())?,
        })
    }

    fn instructions(&self, text: &str, file: Option<&Spanned<String>>) -> Checked<String> {
        let Some(written) = file else { return Ok(text.trim().into()) };
        if !text.is_empty() {
            return Err(Fault::at(written, "give `instructions` or `instructions_file`, not both"));
        }
        let path = self.surroundings.directory.join(written.get_ref());
        let read = toml_file::read(&path);
        self.surroundings.files_read.borrow_mut().push((path.clone(), read.clone()));
        // An editor empties a file before it writes it, and no turn may run in between.
        match read.map_err(|problem| Fault::at(written, problem))?.trim() {
            "" => Err(Fault::at(written, format!("{} is empty", path.display()))),
            text => Ok(text.into()),
        }
    }

    fn knowledge(&self, written: &Spanned<String>) -> Checked<PathBuf> {
        if self.author == Author::Demo && written.get_ref() == DEMO_KNOWLEDGE {
            return Ok(DEMO_KNOWLEDGE.into());
        }
        let folder = self.surroundings.directory.join(written.get_ref());
        if !folder.is_dir() {
            return Err(Fault::at(written, format!("the knowledge folder {} does not exist", folder.display())));
        }
        Ok(folder)
    }

    fn team(&self, name: &Name, team: &file::Team) -> Checked<Team> {
        if self.file.agents.contains_key(name) {
            return Err(Fault::at(name, format!("an agent is already named `{name}`")));
        }
        if team.members.is_empty() {
            return Err(Fault::at(name, format!("the team `{name}` needs `members`")));
        }
        Ok(Team {
            model: self.model(name, team.model.as_ref())?,
            settings: settings(team.settings.as_ref())?,
            instructions: self.instructions(&team.instructions, team.instructions_file.as_ref())?,
            members: team.members.iter().map(|member| self.member(member, team)).collect::<Checked<_>>()?,
            inspectors: team.inspectors.clone().unwrap_or_else(|| vec![DEFAULT_INSPECTOR.into()]),
            max_attempts: positive("max_attempts", team.max_attempts.as_ref())?.unwrap_or(DEFAULT_ATTEMPTS),
            limits: limits(None, team.max_seconds.as_ref(), team.max_cost_usd.as_ref())?,
        })
    }

    fn member(&self, name: &Name, team: &file::Team) -> Checked<Agent> {
        if team.members.iter().filter(|other| *other == name).count() > 1 {
            return Err(Fault::at(name, format!("`{name}` is in `members` twice")));
        }
        check_known("agent", name, self.file.agents.keys())?;
        let agent = &self.file.agents[name];
        if agent.agno.is_some() || agent.ag_ui.is_some() {
            return Err(Fault::at(name, format!("`{name}` is a remote agent, which cannot be a team member")));
        }
        if agent.command.is_some() {
            return Err(Fault::at(name, format!("`{name}` is a `command` agent, which cannot be a team member")));
        }
        self.agent(name, agent)
    }
}
