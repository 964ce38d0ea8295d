//! Checks arguments and answers against a JSON Schema.

use serde_json::Value;
use trace::{MASK, shorten};

const PROBLEMS_NAMED: usize = 5;

#[derive(Debug, thiserror::Error)]
pub enum Misfit {
    #[error("The arguments are not valid JSON: {0}.")]
    NotJson(#[from] serde_json::Error),
    #[error("The arguments must be a JSON object.")]
    NotAnObject,
    #[error("The arguments do not fit the tool's schema: {0}.")]
    Arguments(String),
    #[error("The answer does not fit the schema that the agent gave: {0}.")]
    Answer(String),
}

pub fn check_arguments(schema: &Value, arguments: &Value) -> Result<(), Misfit> {
    if !arguments.is_object() {
        return Err(Misfit::NotAnObject);
    }
    problems(schema, arguments).map_or(Ok(()), |problems| Err(Misfit::Arguments(problems)))
}

pub(super) fn check_answer(schema: &Value, answer: &Value) -> Result<(), Misfit> {
    problems(schema, answer).map_or(Ok(()), |problems| Err(Misfit::Answer(problems)))
}

/// A schema that cannot be compiled, as an MCP server may send, checks nothing. Nor can a masked value be checked.
fn problems(schema: &Value, value: &Value) -> Option<String> {
    let validator = jsonschema::validator_for(schema).ok()?;
    let describe = |error: jsonschema::ValidationError| match error.instance_path().as_str().trim_start_matches('/') {
        "" => shorten(&error.to_string(), 200),
        path => format!("`{path}`: {}", shorten(&error.to_string(), 200)),
    };
    let is_masked = |value: &Value| value.as_str().is_some_and(|text| text.contains(MASK));
    let errors = validator.iter_errors(value).filter(|error| !is_masked(error.instance()));
    let problems: Vec<String> = errors.take(PROBLEMS_NAMED).map(describe).collect();
    if problems.is_empty() { None } else { Some(problems.join("; ")) }
}
