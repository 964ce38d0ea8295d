//! The keys that an application or its framework picks for itself. Each SDK keeps them in its own place.

use serde_json::Value;
use trace::Object;

use crate::json::{self, Loose};

const OBJECTS: [&str; 3] = ["metadata", "langfuse.observation.metadata", "langfuse.trace.metadata"];
const PREFIXES: [&str; 9] = [
    "traceloop.association.properties.",
    "ai.telemetry.metadata.",
    "ai.settings.context.",
    "langsmith.metadata.",
    "langfuse.observation.metadata.",
    "langfuse.trace.metadata.",
    "lmnr.association.properties.metadata.",
    "lmnr.association.properties.",
    "metadata.",
];

pub fn gather(attributes: &Value) -> Value {
    let mut metadata = Object::new();
    for (key, value) in attributes.as_object().into_iter().flatten() {
        if let Some(name) = PREFIXES.iter().find_map(|prefix| key.strip_prefix(prefix)) {
            // Langfuse writes each value as JSON.
            let quoted = value.as_str().filter(|text| text.starts_with('"'));
            metadata
                .insert(name.into(), quoted.and_then(|text| serde_json::from_str(text).ok()).unwrap_or(value.clone()));
        } else if OBJECTS.contains(&key.as_str())
            && let Value::Object(fields) = json::unpacked(value)
        {
            metadata.extend(fields);
        }
    }
    metadata.into()
}

/// `sessionid` is how both `session_id` and `sessionId` are spelt.
pub fn is_spelt(key: &str, name: &str) -> bool {
    key.chars().filter(char::is_ascii_alphanumeric).map(|letter| letter.to_ascii_lowercase()).eq(name.chars())
}

/// The first of `names` that is there.
pub fn find(metadata: &Value, names: &[&str]) -> Option<String> {
    let fields = metadata.as_object()?;
    names.iter().find_map(|name| fields.iter().find(|(key, _)| is_spelt(key, name))?.1.text())
}
