//! What a sender says of its whole turn: its release, tags, metadata and the version of its prompt.

use serde_json::Value;
use trace::{Object, SpanUpdate};

use super::{Raw, metadata};
use crate::json::{self, Loose};

const TAGS: [&str; 6] = [
    "tag.tags",
    "langfuse.trace.tags",
    "langsmith.span.tags",
    "lmnr.association.properties.tags",
    "traceloop.association.properties.tags",
    "logfire.tags",
];
const PROMPT_VERSIONS: [&str; 4] = [
    "llm.prompt_template.version",
    "gen_ai.prompt.version",
    "langfuse.observation.prompt.version",
    "traceloop.prompt.version",
];
/// How the keys and tags begin that a framework adds for itself, and that differ from step to step.
const FRAMEWORK_KEYS: [&str; 7] = ["langgraph_", "ls_", "lc_", "LANGSMITH_", "LANGCHAIN_", "checkpoint_", "_"];
const FRAMEWORK_TAGS: [&str; 4] = ["seq:step:", "graph:step:", "map:key:", "langsmith:"];
/// These have a field of their own, or describe one call.
const KEPT_ELSEWHERE: [&str; 12] = [
    "sessionid",
    "threadid",
    "conversationid",
    "chatid",
    "userid",
    "tags",
    "usagemetadata",
    "toolcallid",
    "islangchainroot",
    "promptversion",
    "stream",
    "modelname",
];

pub fn read(raw: &Raw, update: &mut SpanUpdate) {
    update.release =
        raw.get(&["langfuse.release"]).text().or_else(|| raw.get(&["otel.resource"])["service.version"].text());
    update.prompt = raw.get(&PROMPT_VERSIONS).text().or_else(|| metadata::find(&raw.metadata, &["promptversion"]));
    let mut tags = tags_in(raw.get(&TAGS));
    tags.extend(tags_in(&raw.metadata["tags"]));
    tags.retain(|tag| !tag.is_empty() && !FRAMEWORK_TAGS.iter().any(|start| tag.starts_with(start)));
    update.tags = Some(tags).filter(|tags| !tags.is_empty());

    let is_applications = |key: &str| {
        !FRAMEWORK_KEYS.iter().any(|start| key.starts_with(start))
            && !KEPT_ELSEWHERE.iter().any(|name| metadata::is_spelt(key, name))
    };
    let fields = raw.metadata.as_object().into_iter().flatten().filter(|(key, _)| is_applications(key));
    let fields: Object = fields.map(|(key, value)| (key.clone(), json::unpacked(value))).collect();
    update.metadata = Some(fields).filter(|fields| !fields.is_empty());
}

/// A list, a list as JSON text, or names between commas.
fn tags_in(value: &Value) -> Vec<String> {
    match json::unpacked(value) {
        Value::Array(items) => items.iter().filter_map(Loose::text).collect(),
        Value::String(text) => text.split(',').map(|tag| tag.trim().to_owned()).collect(),
        _ => Vec::new(),
    }
}
