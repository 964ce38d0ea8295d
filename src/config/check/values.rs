//! Numbers, addresses and `${NAME}`, wherever they stand in the file.

use std::{collections::BTreeMap, path::Path};

use reqwest::{Url, header::HeaderName};
use toml::Spanned;

use crate::config::{
    checked::{Command, Endpoint},
    file::Strings,
    problem::Fault,
};

pub type Checked<T> = Result<T, Fault>;

pub fn positive<T: Copy + Into<f64>>(key: &str, value: Option<&Spanned<T>>) -> Checked<Option<T>> {
    let Some(number) = value else { return Ok(None) };
    if !(1e-9..1e9).contains(&(*number.get_ref()).into()) {
        return Err(Fault::at(number, format!("`{key}` must be more than 0 and less than a billion")));
    }
    Ok(Some(*number.get_ref()))
}

/// Reads the environment, and remembers what it gave.
#[derive(Default)]
pub struct Variables {
    /// Values that must be masked wherever they turn up.
    pub secrets: Vec<String>,
}

impl Variables {
    /// Replaces each `${NAME}` with that variable, and each `$${` with `${`. Also returns the variables' values.
    fn substitute(text: &Spanned<String>) -> Checked<(String, Vec<String>)> {
        let mut expanded = String::new();
        let mut values = Vec::new();
        let mut rest = text.get_ref().as_str();
        while let Some((before, after)) = rest.split_once("${") {
            if let Some(literal) = before.strip_suffix('$') {
                expanded.extend([literal, "${"]);
                rest = after;
                continue;
            }
            let (name, after) = after.split_once('}').ok_or_else(|| Fault::at(text, "`${` has no closing `}`"))?;
            let unset = |_| Fault::at(text, format!("the environment variable {name} is not set"));
            let value = std::env::var(name).map_err(unset)?;
            expanded.extend([before, &value]);
            values.push(value);
            rest = after;
        }
        Ok((expanded + rest, values))
    }

    pub fn expand(text: &Spanned<String>) -> Checked<String> {
        Ok(Self::substitute(text)?.0)
    }

    pub fn expand_secret(&mut self, text: &Spanned<String>) -> Checked<String> {
        let (expanded, values) = Self::substitute(text)?;
        self.secrets.extend(values.iter().map(|value| value.trim().to_owned()));
        Ok(expanded)
    }

    pub fn expand_secrets(&mut self, strings: &Strings) -> Checked<BTreeMap<String, String>> {
        strings.iter().map(|(name, value)| Ok((name.clone(), self.expand_secret(value)?))).collect()
    }

    /// It inherits every variable of the server's.
    pub fn command(&mut self, words: &Spanned<Vec<String>>, env: &Strings, directory: &Path) -> Checked<Command> {
        let expand = |word: &String| Self::expand(&Spanned::new(words.span(), word.clone()));
        let mut expanded = words.get_ref().iter().map(expand).collect::<Checked<Vec<_>>>()?.into_iter();
        Ok(Command {
            program: expanded.next().ok_or_else(|| Fault::at(words, "the command is empty"))?,
            arguments: expanded.collect(),
            env: self.expand_secrets(env)?,
            withheld: Vec::new(),
            directory: directory.into(),
        })
    }

    pub fn headers(&mut self, written: &Strings) -> Checked<BTreeMap<String, String>> {
        let headers = self.expand_secrets(written)?;
        for (name, value) in written {
            if name.parse::<HeaderName>().is_err() || headers[name].contains(char::is_control) {
                return Err(Fault::at(value, format!("the header `{name}` has a character that HTTP does not allow")));
            }
        }
        Ok(headers)
    }

    pub fn endpoint(&mut self, written: &Spanned<String>, headers: &Strings) -> Checked<Endpoint> {
        let mut endpoint = self.address(Self::expand(written)?, written.get_ref());
        if !Url::parse(&endpoint.url).is_ok_and(|url| matches!(url.scheme(), "http" | "https")) {
            let cause = format!("`{}` is not a URL that starts with http:// or https://", endpoint.written_url);
            return Err(Fault::at(written, cause));
        }
        endpoint.headers = self.headers(headers)?;
        Ok(endpoint)
    }

    pub fn address(&mut self, url: String, written: &str) -> Endpoint {
        if let Ok(url) = Url::parse(&url) {
            self.secrets.extend(url.password().map(Into::into));
        }
        let before_query = written.split('?').next().unwrap_or_default();
        let written_url = match before_query.split_once("://").zip(before_query.rsplit_once('@')) {
            Some(((scheme, _), (_, after_password))) => format!("{scheme}://{after_password}"),
            None => before_query.into(),
        };
        Endpoint { url, written_url, headers: BTreeMap::new() }
    }
}
