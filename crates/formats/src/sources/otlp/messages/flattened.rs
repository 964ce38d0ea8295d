//! Messages that were flattened into attributes such as `PREFIX.0.message.tool_calls.1.tool_call.id`.

use std::collections::BTreeMap;

use serde_json::Value;
use trace::Object;

/// A message being put together from attributes.
#[derive(Default)]
struct Flattened {
    fields: Object,
    parts: BTreeMap<u32, Object>,
    tool_calls: BTreeMap<u32, Object>,
}

pub fn flattened(attributes: &Value, prefix: &str, default_role: &str) -> Vec<Value> {
    let mut messages = BTreeMap::<u32, Flattened>::new();
    for (key, value) in attributes.as_object().into_iter().flatten() {
        let Some(path) = key.strip_prefix(prefix) else { continue };
        let mut indexes = path.split('.').filter_map(|segment| segment.parse::<u32>().ok());
        let (Some(index), Some(leaf)) = (indexes.next(), path.rsplit('.').next()) else { continue };
        let message = messages.entry(index).or_default();
        let fields = match indexes.next() {
            Some(inner) if path.contains("tool_calls") => message.tool_calls.entry(inner).or_default(),
            Some(inner) => message.parts.entry(inner).or_default(),
            None => &mut message.fields,
        };
        fields.insert(leaf.into(), value.clone());
    }
    let rebuild = |Flattened { mut fields, parts, tool_calls }| {
        for (name, items) in [("parts", parts), ("tool_calls", tool_calls)] {
            if !items.is_empty() {
                fields.insert(name.into(), items.into_values().collect());
            }
        }
        Value::Object(fields)
    };
    super::list(&messages.into_values().map(rebuild).collect(), default_role)
}
