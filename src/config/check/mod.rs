//! From the file as written to a configuration that is known to be whole.

mod agents;
mod providers;
mod tools;
mod values;
mod watching;

use std::{
    cell::RefCell,
    path::{Path, PathBuf},
};

use formats::rules::Price;
use regex::Regex;
use toml::Spanned;
use values::{Checked, Variables};

use super::{
    checked::{Config, ToolKind},
    file::{File, Name},
    model::Model,
    problem::{Fault, Problem},
    toml_file,
};

const DEMO: &str = include_str!("../demo.toml");

pub type FilesRead = Vec<(PathBuf, Result<String, Problem>)>;

pub struct Surroundings<'a> {
    pub path: &'a Path,
    /// Paths in the file are relative to this.
    pub directory: &'a Path,
    pub instead_of_demo: Option<&'a Model>,
    pub tool_kinds: &'a [ToolKind],
    /// Collects the other files that the configuration is made of, each with what reading it gave.
    pub files_read: &'a RefCell<FilesRead>,
}

/// Only the demo's own file may name its tools and articles.
#[derive(Clone, Copy, PartialEq)]
enum Author {
    User,
    Demo,
}

/// A file that names no agent keeps the demo agents.
pub fn config(text: &str, surroundings: &Surroundings<'_>) -> Result<Config, Problem> {
    let locate = |fault| toml_file::locate(fault, text, surroundings.path);
    let file: File = toml_file::parse(text, surroundings.path)?;
    let mut variables = Variables::default();
    let mut config = Config::default();
    add_settings(&mut config, &file, &mut variables).map_err(locate)?;
    if let Some(model) = surroundings.instead_of_demo {
        config.check_model(model).map_err(|unknown| Problem(format!("--model {model}: {unknown}")))?;
    }
    add_agents(&mut config, &file, Author::User, surroundings, &mut variables).map_err(locate)?;
    if config.agents.is_empty() {
        let demo: File = toml_file::parse(DEMO, surroundings.path)?;
        add_agents(&mut config, &demo, Author::Demo, surroundings, &mut variables).map_err(locate)?;
    }
    config.secrets = variables.secrets;
    Ok(config)
}

fn add_settings(config: &mut Config, file: &File, variables: &mut Variables) -> Checked<()> {
    config.providers = providers::check(&file.providers, variables)?;
    config.redact = file.redact.iter().map(pattern).collect::<Checked<_>>()?;
    config.judge_model = file.judge_model.as_ref().map(|model| watching::known_model(model, config)).transpose()?;
    config.judges =
        file.judges.iter().map(|(name, table)| watching::judge(name, table, config)).collect::<Checked<_>>()?;
    config.alerts = file.alerts.as_ref().map(|table| watching::alerts(table, variables)).transpose()?;
    for (name, price) in &file.prices {
        check_price(name, price)?;
        let model = match name.get_ref().split_once(':') {
            Some((provider, model)) if config.providers.contains_key(provider) => model,
            _ => name.get_ref(),
        };
        config.prices.insert(model.into(), *price);
    }
    Ok(())
}

fn add_agents(
    config: &mut Config,
    file: &File,
    author: Author,
    surroundings: &Surroundings<'_>,
    variables: &mut Variables,
) -> Checked<()> {
    config.agents = agents::Checker { file, config, author, surroundings }.entries(variables)?;
    config.tools = tools::check(file, config, author, surroundings, variables)?;
    config.triggers =
        file.triggers.iter().map(|(name, table)| watching::trigger(name, table)).collect::<Checked<_>>()?;
    Ok(())
}

fn pattern(written: &Spanned<String>) -> Checked<Regex> {
    if written.get_ref().contains('\u{8}') {
        let cause = r"within double quotes `\b` is a backspace; put the pattern in single quotes";
        return Err(Fault::at(written, cause));
    }
    let regex = Regex::new(written.get_ref()).map_err(|error| Fault::at(written, error))?;
    if regex.is_match("") {
        return Err(Fault::at(written, "this pattern matches everywhere, even in empty text"));
    }
    Ok(regex)
}

fn check_price(name: &Name, price: &Price) -> Checked<()> {
    let rates = [Some(price.input), Some(price.output), price.cached_input, price.cache_write];
    if rates.into_iter().flatten().all(|rate| (0.0..1e9).contains(&rate)) {
        Ok(())
    } else {
        Err(Fault::at(name, "a price must be 0 or more"))
    }
}
