//! A tool call's arguments as ids and filters. Wherever one of those may stand, so may a link from the pages.

use serde_json::Value;
use trace::{TurnFilter, text_of};

use super::tools;
use crate::{cli::outcome::Result, live::now};

/// JSON Schema counts 16000.0 as an integer.
pub fn whole_number(value: &Value) -> Option<u64> {
    value.as_f64().map(|number| number as u64)
}

/// A link is only read. It is never fetched.
fn pairs_in_link(text: &str) -> Option<Vec<(String, String)>> {
    let is_link = ["http://", "https://", "/?", "/traces", "/insights", "/evals"]
        .iter()
        .any(|start| text.trim().starts_with(start));
    let query = text.trim().split('#').next()?.split_once('?').map_or("", |(_, query)| query);
    serde_urlencoded::from_str(query).ok().filter(|_| is_link)
}

/// The value of `key` in a link.
pub fn in_link(argument: &Value, key: &str) -> Option<String> {
    pairs_in_link(argument.as_str()?)?.into_iter().find(|(name, _)| name == key).map(|(_, value)| value)
}

/// The argument itself, or if it is a link, its value of `key`.
pub fn id(argument: &Value, key: &str) -> Result<String> {
    let text = argument.as_str().ok_or_else(|| format!("the id of a {key} is required"))?;
    match pairs_in_link(text) {
        Some(_) => Ok(in_link(argument, key)
            .ok_or_else(|| format!("that link names no {key}; give a link to a list as `link` to search_turns"))?),
        None => Ok(text.into()),
    }
}

/// `more` are further filters, as a query string.
pub fn filter(arguments: &Value, more: &Value) -> Result<TurnFilter> {
    let mut pairs = Vec::new();
    if let Some(link) = arguments["link"].as_str() {
        pairs = trace::page::filters_in(pairs_in_link(link).ok_or("`link` is not a link to one of the pages")?, now());
    }
    let names = tools::filters().as_object().map(|all| Vec::from_iter(all.keys().cloned())).unwrap_or_default();
    for name in
        names.into_iter().chain(["sort".into(), "cursor".into()]).filter(|name| name != "link" && name != "filters")
    {
        pairs.extend(arguments.get(&name).map(|value| (name, text_of(value).into_owned())));
    }
    for query in [&arguments["filters"], more].into_iter().filter_map(Value::as_str) {
        pairs.extend(serde_urlencoded::from_str::<Vec<(String, String)>>(query)?);
    }
    Ok(TurnFilter::of_pairs(pairs)?.strict()?)
}
