//! The `[tools]` tables.

use std::{collections::BTreeMap, ffi::OsString, sync::Arc, time::Duration};

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use toml::Spanned;

use super::{
    Author, Surroundings,
    values::{Checked, Variables, positive},
};
use crate::config::{
    checked::{Command, Config, Runner, Takes, Target, Tool, ToolKind},
    file::{self, File, Name, Strings},
    problem::{Fault, UnknownName},
    toml_file,
};

const DEFAULT_SECONDS: f64 = 60.0;
const DEMO_KIND: ToolKind = ToolKind { key: "demo", takes: Takes::Command, is_server: false };
const AGENT_KIND: ToolKind = ToolKind { key: "agent", takes: Takes::Agent, is_server: false };
const BUILT_IN_TOOLS: [&str; 4] = ["search_knowledge", "set_state", "think", "analyze"];
const COMMON_KEYS: [&str; 7] = ["description", "parameters", "env", "headers", "approve", "state", "timeout_seconds"];
/// The providers' own SDKs read these too.
const OTHER_MODEL_KEYS: [&str; 3] = ["GOOGLE_API_KEY", "ANTHROPIC_AUTH_TOKEN", "AZURE_OPENAI_API_KEY"];

pub fn check(
    file: &File,
    config: &Config,
    author: Author,
    surroundings: &Surroundings<'_>,
    variables: &mut Variables,
) -> Checked<BTreeMap<String, Arc<Tool>>> {
    let withheld = withheld_variables(config);
    let mut tools = BTreeMap::new();
    for (name, fields) in &file.tools {
        let table = Table { name, fields, config, author, surroundings, withheld: &withheld };
        tools.insert(name.to_string(), Arc::new(table.tool(variables)?));
    }
    if let Some(name) = file.tools.keys().find(|name| calls_itself(name.get_ref(), &tools, config)) {
        return Err(Fault::at(name, format!("the agent of `{name}` has `{name}` among its tools, or among theirs")));
    }
    Ok(tools)
}

/// Whether the tool is an agent that could reach this same tool, and so never end.
fn calls_itself(start: &str, tools: &BTreeMap<String, Arc<Tool>>, config: &Config) -> bool {
    let mut seen = Vec::new();
    let mut open = vec![start];
    while let Some(name) = open.pop() {
        let Some(Target::Agent(agent)) = tools.get(name).map(|tool| &tool.target) else { continue };
        let Ok(Runner::Agent(agent)) = config.entry(Some(agent)).map(|entry| &entry.runner) else { continue };
        for tool in agent.tools.iter().map(String::as_str) {
            if !seen.contains(&tool) {
                seen.push(tool);
                open.push(tool);
            }
        }
    }
    seen.contains(&start)
}

/// The server's own settings, and whichever variables hold the credentials of a model provider.
fn withheld_variables(config: &Config) -> Vec<OsString> {
    const SHORTEST_IN_HEADER: usize = 8;
    let is_credential = |name: &str, value: &str| {
        config.providers.values().any(|provider| {
            let endpoint = &provider.endpoint;
            let is_in_header =
                value.len() >= SHORTEST_IN_HEADER && endpoint.headers.values().any(|it| it.contains(value));
            let is_private_url = value == endpoint.url && value.contains(['@', '?']);
            let is_makers = provider.maker.is_some_and(|maker| maker.key_variable == name);
            provider.key.as_deref() == Some(value) || is_in_header || is_private_url || is_makers
        })
    };
    let is_withheld = |name: &str, value: &str| {
        name.starts_with("AGENT_STEPS_") || OTHER_MODEL_KEYS.contains(&name) || is_credential(name, value.trim())
    };
    let variables =
        std::env::vars_os().filter(|(name, value)| is_withheld(&name.to_string_lossy(), &value.to_string_lossy()));
    variables.map(|(name, _)| name).collect()
}

struct Table<'a> {
    name: &'a Name,
    fields: &'a file::Tool,
    config: &'a Config,
    author: Author,
    surroundings: &'a Surroundings<'a>,
    withheld: &'a [OsString],
}

impl Table<'_> {
    /// A value has the place of its key.
    fn get<T: DeserializeOwned>(&self, key: &str) -> Checked<Option<Spanned<T>>> {
        let Some((name, value)) = self.fields.iter().find(|(name, _)| name.get_ref() == key) else { return Ok(None) };
        let wrong = |error: toml::de::Error| Fault::at(name, toml_file::explain(error.message().trim_end()));
        Ok(Some(Spanned::new(name.span(), value.clone().try_into().map_err(wrong)?)))
    }

    fn or_default<T: DeserializeOwned + Default>(&self, key: &str) -> Checked<T> {
        Ok(self.get(key)?.map(Spanned::into_inner).unwrap_or_default())
    }

    fn strings(&self, key: &str) -> Checked<Strings> {
        let Some(table) = self.get::<BTreeMap<String, String>>(key)? else { return Ok(Strings::new()) };
        let place = table.span();
        Ok(table.into_inner().into_iter().map(|(name, text)| (name, Spanned::new(place.clone(), text))).collect())
    }

    fn has(&self, key: &str) -> bool {
        self.fields.keys().any(|name| name.get_ref() == key)
    }

    fn fault(&self, cause: impl ToString) -> Fault {
        Fault::at(self.name, cause)
    }

    fn tool(&self, variables: &mut Variables) -> Checked<Tool> {
        self.check_name()?;
        let (kind, target) = match self.get("demo")?.filter(|_| self.author == Author::Demo) {
            Some(demo) => (DEMO_KIND, Target::Demo(demo.into_inner())),
            None => {
                let kind = self.kind()?;
                (kind, self.target(kind, variables)?)
            }
        };
        let seconds = positive("timeout_seconds", self.get("timeout_seconds")?.as_ref())?;
        let mut description: String = self.or_default("description")?;
        let mut parameters = self.parameters()?;
        if let Target::Agent(name) = &target {
            let own = self.config.entry(Some(name)).map(|entry| entry.description.clone()).unwrap_or_default();
            description = [description, own]
                .into_iter()
                .find(|text| !text.is_empty())
                .unwrap_or(format!("Give the agent {name} a task."));
            let task = json!({"type": "string", "description": "All that the agent needs to know. It sees nothing else of this conversation."});
            parameters = json!({"type": "object", "properties": {"task": task}, "required": ["task"]});
        }
        Ok(Tool {
            kind: kind.key,
            is_server: kind.is_server,
            target,
            description,
            parameters,
            approve: self.or_default("approve")?,
            state: self.or_default("state")?,
            timeout: Duration::from_secs_f64(seconds.unwrap_or(DEFAULT_SECONDS)),
        })
    }

    fn check_name(&self) -> Checked<()> {
        let name = self.name.get_ref();
        if !(1..=64).contains(&name.len()) || !name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)) {
            return Err(self.fault("models accept tool names of up to 64 letters, digits, `_` and `-`"));
        }
        if BUILT_IN_TOOLS.contains(&name.as_str()) {
            return Err(self.fault(format!("`{name}` is the name of a built-in tool; choose another")));
        }
        Ok(())
    }

    fn kind(&self) -> Checked<ToolKind> {
        let kinds = [self.surroundings.tool_kinds, &[AGENT_KIND]].concat();
        let known: Vec<&str> = kinds.iter().map(|kind| kind.key).chain(COMMON_KEYS).collect();
        if let Some(key) = self.fields.keys().find(|key| !known.contains(&key.get_ref().as_str())) {
            let advice = UnknownName::new("field", key.get_ref(), known).advice;
            return Err(Fault::at(key, format!("unknown field `{key}`{advice}")));
        }
        let chosen: Vec<&ToolKind> = kinds.iter().filter(|kind| self.has(kind.key)).collect();
        let [&kind] = chosen[..] else {
            let keys: Vec<String> = kinds.iter().map(|kind| format!("`{}`", kind.key)).collect();
            return Err(self.fault(format!("`{}` needs exactly one of {}", self.name, keys.join(", "))));
        };
        if kind.is_server && (self.or_default("state")? || self.has("parameters")) {
            return Err(self.fault("an MCP server's tools take no `state` or `parameters`"));
        }
        Ok(kind)
    }

    fn target(&self, kind: ToolKind, variables: &mut Variables) -> Checked<Target> {
        let env = self.strings("env")?;
        let headers = self.strings("headers")?;
        match kind.takes {
            Takes::Command if !headers.is_empty() => Err(self.fault("`headers` are for a URL; give a command `env`")),
            Takes::Url if !env.is_empty() => Err(self.fault("`env` is for a command; give a URL `headers`")),
            Takes::Agent => self.agent(),
            Takes::Url => {
                let url = self.get(kind.key)?.ok_or_else(|| self.fault("the URL is missing"))?;
                Ok(Target::Url(variables.endpoint(&url, &headers)?))
            }
            Takes::Command => {
                let words = self.get(kind.key)?.ok_or_else(|| self.fault("the command is empty"))?;
                let command = variables.command(&words, &env, self.surroundings.directory)?;
                Ok(Target::Command(Command { withheld: self.withheld.into(), ..command }))
            }
        }
    }

    fn agent(&self) -> Checked<Target> {
        if let Some(key) =
            ["parameters", "env", "headers", "state", "timeout_seconds"].into_iter().find(|key| self.has(key))
        {
            return Err(self.fault(format!(
                "an agent as a tool takes no `{key}`: its one argument is `task`, and its own limits apply"
            )));
        }
        let name: Spanned<String> = self.get("agent")?.ok_or_else(|| self.fault("the agent is missing"))?;
        match self.config.entry(Some(name.get_ref())).map_err(|unknown| Fault::at(&name, unknown))?.runner {
            Runner::Agent(_) => Ok(Target::Agent(name.into_inner())),
            _ => Err(Fault::at(
                &name,
                format!("`{name}` is a team, a remote agent or a `command` agent, which cannot be a tool"),
            )),
        }
    }

    fn parameters(&self) -> Checked<Value> {
        let Some(schema) = self.get::<Value>("parameters")? else {
            return Ok(json!({"type": "object", "properties": {}}));
        };
        // The demo's schemas are known to be valid, and checking them would slow every start.
        if self.author == Author::User {
            let invalid = |error| Fault::at(&schema, format!("`parameters` is not a JSON Schema: {error}"));
            jsonschema::validator_for(schema.get_ref()).map_err(invalid)?;
        }
        let mut parameters = schema.get_ref().clone();
        // Anthropic and OpenAI refuse a schema that does not say so.
        match parameters.as_object_mut().map(|fields| fields.entry("type").or_insert("object".into())) {
            Some(kind) if *kind == "object" => Ok(parameters),
            _ => Err(Fault::at(&schema, "`parameters` must describe an object: `type = \"object\"`")),
        }
    }
}
