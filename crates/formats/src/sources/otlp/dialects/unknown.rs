//! A sender that we have never seen. The last word of an attribute's name is all there is to go by.

use serde_json::Value;
use trace::{Kind, SpanUpdate};

use super::{
    super::{contents, messages, usage, wrappers},
    Raw, fill, kind_named,
};
use crate::json::{self, Loose};

const INPUT: [&str; 8] = ["input", "inputs", "messages", "input_messages", "request", "prompt", "arguments", "args"];
const OUTPUT: [&str; 6] = ["output", "outputs", "output_messages", "response", "completion", "result"];
/// OpenTelemetry's own conventions, whose words mean other things.
const NOT_CONTENT: [&str; 7] = ["http.", "db.", "rpc.", "otel.", "process.", "code.", "messaging."];

/// The attributes by the last word of their names.
fn by_last_word(raw: &Raw) -> Value {
    let attributes = raw.attributes.as_object().into_iter().flatten();
    let candidates = attributes.filter(|(key, _)| !NOT_CONTENT.iter().any(|prefix| key.starts_with(prefix)));
    candidates.map(|(key, value)| (last_word(key), value.clone())).collect()
}

/// In `input.value` and `response.body`, it is the word before the last that tells.
fn last_word(key: &str) -> String {
    let key = [".value", ".body", ".json"].iter().find_map(|end| key.strip_suffix(end)).unwrap_or(key);
    let key = key.replace("input.messages", "input").replace("output.messages", "output");
    key.rsplit('.').next().unwrap_or_default().to_lowercase()
}

pub fn read(raw: &Raw, update: &mut SpanUpdate) {
    if update.kind.is_some() || update.usage.is_some() {
        return;
    }
    let words = by_last_word(raw);
    let content = |names: &[&str]| {
        let is_content = |value: &&Value| value.is_string() || value.is_array() || value.is_object();
        names.iter().filter_map(|&name| words.get(name)).find(is_content).map(json::unpacked)
    };
    let (input, output) = (content(&INPUT), content(&OUTPUT));
    if input.is_none() && output.is_none() {
        return;
    }
    let body = input.as_ref().unwrap_or(&Value::Null);
    let model = words.field(&["model", "model_name"]).text().or_else(|| body["model"].text());
    let has_messages =
        wrappers::conversation(body).is_some() || messages::has_roles(body.field(&["contents", "input"]));
    let named_kind = || kind_named(words.field(&["kind", "type", "span_kind", "span_type"]).as_str()?);
    update.kind = named_kind().or((model.is_some() && has_messages).then_some(Kind::Llm));
    if update.kind == Some(Kind::Llm) {
        let counts = json::unpacked(&words["usage"]);
        update.usage = usage::read(counts.present().unwrap_or(&words), model.as_deref());
        fill(&mut update.model, || model);
    }
    contents::fill(update, || input, || output);
}
