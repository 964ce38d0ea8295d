//! From the file as written to a configuration that is known to be whole.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use serde_json::json;
use toml::Spanned;

use super::{
    Agent, Backend, Command, Config, DEMO_KNOWLEDGE, Endpoint, Entry, Limits, Model, Protocol, Remote, Runner, Team,
    Tool, Trigger, did_you_mean,
    file::{self, File, Name, Strings},
    problem::Fault,
};

type Result<T> = std::result::Result<T, Fault>;

const DEFAULT_ITERATIONS: u32 = 10;
const DEFAULT_SECONDS: f64 = 600.0;
const DEFAULT_ATTEMPTS: u32 = 3;
const DEFAULT_TOOL_SECONDS: f64 = 60.0;
const DEFAULT_INSPECTOR: &str = "The result is complete, correct and serves the user's goal.";
const BUILT_IN_TOOLS: [&str; 4] = ["search_knowledge", "set_state", "think", "analyze"];

fn fault<T>(at: &Spanned<T>, cause: impl Into<String>) -> Fault {
    Fault { at: at.span(), cause: cause.into() }
}

fn known<'a, T>(what: &str, name: &Name, table: impl Iterator<Item = (&'a str, T)> + Clone) -> Result<T> {
    table.clone().find(|(known, _)| known == name.get_ref()).map(|(_, value)| value).ok_or_else(|| {
        fault(
            name,
            format!("there is no {what} named `{name}`{}", did_you_mean(name.get_ref(), table.map(|entry| entry.0))),
        )
    })
}

fn positive<T: Copy + Into<f64>>(value: &Option<Spanned<T>>) -> Result<Option<T>> {
    match value {
        Some(number) if !(1e-9..1e9).contains(&(*number.get_ref()).into()) => {
            Err(fault(number, "this must be more than 0 and less than a billion"))
        }
        _ => Ok(value.as_ref().map(|number| *number.get_ref())),
    }
}

/// Replaces each `${NAME}` with that environment variable, and each `$${` with `${`.
fn expand(text: &Spanned<String>) -> Result<String> {
    let (mut expanded, mut rest) = (String::new(), text.get_ref().as_str());
    while let Some((before, after)) = rest.split_once("${") {
        if let Some(literal) = before.strip_suffix('$') {
            expanded.extend([literal, "${"]);
            rest = after;
            continue;
        }
        let name;
        (name, rest) = after.split_once('}').ok_or_else(|| fault(text, "`${` has no closing `}`"))?;
        let value =
            std::env::var(name).map_err(|_| fault(text, format!("the environment variable {name} is not set")))?;
        expanded.extend([before, &value]);
    }
    Ok(expanded + rest)
}

fn expand_all(strings: &Strings) -> Result<BTreeMap<String, String>> {
    strings.iter().map(|(name, value)| Ok((name.clone(), expand(value)?))).collect()
}

fn endpoint(url: &Spanned<String>, headers: &Strings) -> Result<Endpoint> {
    let endpoint = Endpoint { url: expand(url)?, written_url: url.to_string(), headers: expand_all(headers)? };
    if !reqwest::Url::parse(&endpoint.url).is_ok_and(|url| matches!(url.scheme(), "http" | "https")) {
        return Err(fault(url, format!("`{url}` is not a URL that starts with http:// or https://")));
    }
    for (name, written) in headers {
        if name.parse::<reqwest::header::HeaderName>().is_err() || endpoint.headers[name].contains(char::is_control) {
            return Err(fault(written, format!("the header `{name}` has a character that HTTP does not allow")));
        }
    }
    Ok(endpoint)
}

pub(super) fn config(file: File, directory: &Path, instead_of_demo: Option<&Model>, is_demo: bool) -> Result<Config> {
    let checker = Checker { file: &file, directory, instead_of_demo, is_demo };
    let mut entries = Vec::new();
    for (name, agent) in &file.agents {
        entries.push((name, &agent.description, &agent.prompts, checker.runner(name, agent)?));
    }
    for (name, team) in &file.teams {
        entries.push((name, &team.description, &team.prompts, Runner::Team(checker.team(name, team)?)));
    }
    if let Some((name, ..)) = entries.iter().find(|entry| entry.0.get_ref().trim().is_empty()) {
        return Err(fault(name, "an agent or a team needs a name"));
    }
    let names = entries.iter().map(|entry| (entry.0.get_ref().as_str(), ()));
    for name in file.default_agent.iter().chain(file.triggers.values().map(|trigger| &trigger.agent)) {
        known("agent or team", name, names.clone())?;
    }
    entries.sort_by_key(|entry| (Some(entry.0) != file.default_agent.as_ref(), entry.0.span().start));
    let entry = |(name, description, prompts, runner): (&Name, &String, &Vec<String>, Runner)| Entry {
        name: name.to_string(),
        description: description.clone(),
        prompts: prompts.clone(),
        runner,
    };
    let trigger = |(name, trigger): (&Name, &file::Trigger)| Trigger {
        name: name.to_string(),
        event: trigger.event.clone(),
        agent: trigger.agent.to_string(),
        prompt: trigger.prompt.clone(),
        example: trigger.example.clone(),
    };
    let pattern = |pattern: &Spanned<String>| match regex::Regex::new(pattern.get_ref()) {
        Ok(regex) if regex.is_match("") => Err(fault(pattern, "this pattern matches everywhere, even in empty text")),
        other => other.map_err(|error| fault(pattern, error.to_string())),
    };
    let price = |(name, price): (&Name, &super::Price)| {
        let rates = [Some(price.input), Some(price.output), price.cached_input, price.cache_write];
        let is_valid = rates.into_iter().flatten().all(|rate| (0.0..1e9).contains(&rate));
        is_valid.then(|| (name.to_string(), *price)).ok_or_else(|| fault(name, "a price must be 0 or more"))
    };
    let tool = |(name, tool): (&Name, _)| Ok((name.to_string(), Arc::new(checker.tool(name, tool)?)));
    Ok(Config {
        agents: entries.into_iter().map(entry).collect(),
        tools: file.tools.iter().map(tool).collect::<Result<_>>()?,
        triggers: file.triggers.iter().map(trigger).collect(),
        prices: file.prices.iter().map(price).collect::<Result<_>>()?,
        redact: file.redact.iter().map(pattern).collect::<Result<_>>()?,
    })
}

struct Checker<'a> {
    file: &'a File,
    directory: &'a Path,
    instead_of_demo: Option<&'a Model>,
    /// Only the demo's own file may name its tools and articles.
    is_demo: bool,
}

impl Checker<'_> {
    fn model(&self, name: &Name, model: &Option<Model>) -> Result<Model> {
        let model = model.as_ref().filter(|model| **model != Model::Demo).or(self.instead_of_demo).or(model.as_ref());
        model
            .cloned()
            .ok_or_else(|| fault(name, format!("`{name}` needs a `model`, such as \"openai:gpt-4o-mini\" or \"demo\"")))
    }

    fn runner(&self, name: &Name, agent: &file::Agent) -> Result<Runner> {
        let (protocol, url) = match (&agent.agno, &agent.ag_ui) {
            (None, None) => return self.agent(name, agent).map(Runner::Agent),
            (Some(url), None) => (Protocol::Agno, url),
            (None, Some(url)) => (Protocol::AgUi, url),
            (Some(_), Some(url)) => return Err(fault(url, "give `agno` or `ag_ui`, not both")),
        };
        if agent.model.is_some()
            || !agent.tools.is_empty()
            || !agent.instructions.is_empty()
            || agent.knowledge.is_some()
            || agent.reasoning
            || agent.state
        {
            return Err(fault(
                url,
                "a remote agent has its own model, instructions, tools, knowledge and state; remove them here",
            ));
        }
        if agent.max_iterations.is_some() || agent.max_seconds.is_some() || agent.max_cost_usd.is_some() {
            return Err(fault(url, "limits cannot be kept for a remote agent; set them where it runs"));
        }
        Ok(Runner::Remote(Remote { protocol, endpoint: endpoint(url, &agent.headers)? }))
    }

    fn agent(&self, name: &Name, agent: &file::Agent) -> Result<Agent> {
        if let Some(header) = agent.headers.values().next() {
            return Err(fault(header, "`headers` are for a remote agent; a model's key comes from the environment"));
        }
        for tool in &agent.tools {
            if tool.get_ref() == "search_knowledge" {
                return Err(fault(tool, "set `knowledge = \"FOLDER\"` to give an agent `search_knowledge`"));
            }
            known("tool", tool, self.file.tools.keys().map(|name| (name.get_ref().as_str(), ())))?;
        }
        let folder = |written: &Spanned<String>| match self.directory.join(written.get_ref()) {
            _ if self.is_demo && written.get_ref() == DEMO_KNOWLEDGE => Ok(PathBuf::from(DEMO_KNOWLEDGE)),
            folder if folder.is_dir() => Ok(folder),
            folder => Err(fault(written, format!("the knowledge folder {} does not exist", folder.display()))),
        };
        Ok(Agent {
            name: name.to_string(),
            description: agent.description.clone(),
            model: self.model(name, &agent.model)?,
            instructions: agent.instructions.trim().into(),
            tools: agent.tools.iter().map(ToString::to_string).collect(),
            knowledge: agent.knowledge.as_ref().map(folder).transpose()?,
            reasoning: agent.reasoning,
            state: agent.state,
            limits: Limits {
                iterations: positive(&agent.max_iterations)?.unwrap_or(DEFAULT_ITERATIONS),
                seconds: positive(&agent.max_seconds)?.unwrap_or(DEFAULT_SECONDS),
                cost_usd: positive(&agent.max_cost_usd)?,
            },
        })
    }

    fn team(&self, name: &Name, team: &file::Team) -> Result<Team> {
        if self.file.agents.contains_key(name) {
            return Err(fault(name, format!("an agent is already named `{name}`")));
        }
        if team.members.is_empty() {
            return Err(fault(name, format!("the team `{name}` needs `members`")));
        }
        let member = |member: &Name| {
            if team.members.iter().filter(|other| *other == member).count() > 1 {
                return Err(fault(member, format!("`{member}` is in `members` twice")));
            }
            let agent =
                known("agent", member, self.file.agents.iter().map(|(name, agent)| (name.get_ref().as_str(), agent)))?;
            match self.runner(member, agent)? {
                Runner::Agent(agent) => Ok(agent),
                _ => Err(fault(member, format!("`{member}` is a remote agent, which cannot be a team member"))),
            }
        };
        Ok(Team {
            model: self.model(name, &team.model)?,
            instructions: team.instructions.trim().into(),
            members: team.members.iter().map(member).collect::<Result<_>>()?,
            inspectors: team.inspectors.clone().unwrap_or_else(|| vec![DEFAULT_INSPECTOR.into()]),
            max_attempts: positive(&team.max_attempts)?.unwrap_or(DEFAULT_ATTEMPTS),
            limits: Limits {
                iterations: DEFAULT_ITERATIONS,
                seconds: positive(&team.max_seconds)?.unwrap_or(DEFAULT_SECONDS),
                cost_usd: positive(&team.max_cost_usd)?,
            },
        })
    }

    fn tool(&self, name: &Name, tool: &file::Tool) -> Result<Tool> {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
        if !(1..=64).contains(&name.get_ref().len()) || !name.get_ref().chars().all(is_allowed) {
            return Err(fault(name, "models accept tool names of up to 64 letters, digits, `_` and `-`"));
        }
        if BUILT_IN_TOOLS.contains(&name.get_ref().as_str()) {
            return Err(fault(name, format!("`{name}` is the name of a built-in tool; choose another")));
        }
        let command = |words: &Vec<Spanned<String>>| {
            let mut words = words.iter().map(expand).collect::<Result<Vec<_>>>()?.into_iter();
            let program = words.next().ok_or_else(|| fault(name, "the command is empty"))?;
            Ok(Command {
                program,
                arguments: words.collect(),
                env: expand_all(&tool.env)?,
                directory: self.directory.into(),
            })
        };
        let backends = [
            tool.command.as_ref().map(|words| command(words).map(Backend::Command)),
            tool.mcp_command.as_ref().map(|words| command(words).map(Backend::McpCommand)),
            tool.http.as_ref().map(|url| endpoint(url, &tool.headers).map(Backend::Http)),
            tool.mcp_url.as_ref().map(|url| endpoint(url, &tool.headers).map(Backend::McpHttp)),
            tool.demo.filter(|_| self.is_demo).map(|demo| Ok(Backend::Demo(demo))),
        ];
        let mut backends = backends.into_iter().flatten();
        let (Some(backend), None) = (backends.next(), backends.next()) else {
            return Err(fault(
                name,
                format!("`{name}` needs exactly one of `command`, `http`, `mcp_command` and `mcp_url`"),
            ));
        };
        let (is_program, is_mcp) = (
            tool.command.is_some() || tool.mcp_command.is_some(),
            tool.mcp_command.is_some() || tool.mcp_url.is_some(),
        );
        for (is_misplaced, cause) in [
            (is_program && !tool.headers.is_empty(), "`headers` are for a URL; give a command `env`"),
            (!is_program && !tool.env.is_empty(), "`env` is for a command; give a URL `headers`"),
            (
                is_mcp && (tool.state || tool.parameters.is_some()),
                "an MCP server's tools take no `state` or `parameters`",
            ),
        ] {
            if is_misplaced {
                return Err(fault(name, cause));
            }
        }
        // The demo's schemas are known to be valid, and checking them would slow every start.
        if let Some(schema) = tool.parameters.as_ref().filter(|_| !self.is_demo) {
            jsonschema::validator_for(schema.get_ref())
                .map_err(|error| fault(schema, format!("`parameters` is not a JSON Schema: {error}")))?;
            if !schema.get_ref().as_object().is_some_and(|it| it.get("type").is_none_or(|kind| kind == "object")) {
                return Err(fault(schema, "`parameters` must describe an object: `type = \"object\"`"));
            }
        }
        let any_object = || json!({"type": "object", "properties": {}});
        Ok(Tool {
            description: tool.description.clone(),
            parameters: tool.parameters.as_ref().map_or_else(any_object, |schema| schema.get_ref().clone()),
            backend: backend?,
            approve: tool.approve,
            state: tool.state,
            timeout: Duration::from_secs_f64(positive(&tool.timeout_seconds)?.unwrap_or(DEFAULT_TOOL_SECONDS)),
        })
    }
}
