//! The limits on one span, and its redaction.

use formats::rules::Redactor;
use serde_json::Value;
use trace::{SpanUpdate, shorten};

use super::Receipt;

const LONGEST_ID: usize = 256;
const LARGEST_PAYLOAD: usize = 48 << 20;
/// JSON nested deeper is kept as text, which leaves room for the objects that it is stored and served in.
const DEEPEST_JSON: usize = 100;
const PRIVATE_KEY: &str = "$serde_json::private::";

pub(super) fn admit_all(mut updates: Vec<SpanUpdate>, redactor: &Redactor, receipt: &mut Receipt) -> Vec<SpanUpdate> {
    updates.retain_mut(|update| admit(update, redactor).map_err(|reason| receipt.reject(reason)).is_ok());
    updates
}

pub fn is_valid_id(id: &str) -> bool {
    (1..=LONGEST_ID).contains(&id.len()) && !id.contains(char::is_control)
}

fn admit(update: &mut SpanUpdate, redactor: &Redactor) -> Result<(), String> {
    let parent_id = update.parent_id.as_ref().filter(|id| !id.is_empty());
    for (field, id) in [("turn_id", Some(&update.turn_id)), ("id", Some(&update.id)), ("parent_id", parent_id)] {
        if id.is_some_and(|id| !is_valid_id(id)) {
            return Err(format!("a span's `{field}` must be 1 to {LONGEST_ID} bytes with no control characters"));
        }
    }

    let mut size = update.images.iter().flatten().map(|image| image.data.len()).sum::<usize>();
    let mut values = vec![update.input.as_mut(), update.output.as_mut()];
    if let Some(decision) = update.decision.as_deref_mut() {
        values.extend([decision.input.as_mut(), decision.original_input.as_mut()]);
        redactor.optional_text(&mut decision.reason);
    }
    for value in values.into_iter().flatten() {
        redactor.value(value);
        size += measure(value, 0);
    }
    if let Some(attributes) = &mut update.attributes {
        redactor.fields(attributes);
        size += attributes.values_mut().map(|value| measure(value, 0)).sum::<usize>();
    }
    update.user_id = update.user_id.take().map(|id| redactor.identity(id));
    for id in [&mut update.user_id, &mut update.conversation_id].into_iter().flatten() {
        // Merely cut short, two long ids could become one.
        if id.chars().count() > LONGEST_ID {
            *id = format!("{}{}", shorten(id, LONGEST_ID - 17), &blake3::hash(id.as_bytes()).to_hex()[..16]);
        }
    }
    size += update.user_id.as_ref().map_or(0, String::len);
    let SpanUpdate { name, note, error, thought, task, project, environment, agent, model, exit_reason, .. } = update;
    for text in [name, note, error, thought, task, project, environment, agent, model, exit_reason] {
        redactor.optional_text(text);
        size += text.as_ref().map_or(0, String::len);
    }
    if size > LARGEST_PAYLOAD {
        return Err(format!("the span {} holds more than {} MiB", shorten(&update.id, 40), LARGEST_PAYLOAD >> 20));
    }
    Ok(())
}

/// Roughly the value's size in bytes. On the way, it changes what could not be read back.
fn measure(value: &mut Value, depth: usize) -> usize {
    if depth >= DEEPEST_JSON && (value.is_array() || value.is_object()) {
        *value = value.to_string().into();
    }
    // serde_json would take an object with one of its own private keys for something else, and fail to read it back.
    if let Value::Object(fields) = value
        && fields.keys().any(|key| key.starts_with(PRIVATE_KEY))
    {
        let rename =
            |(key, field): (String, Value)| (if key.starts_with(PRIVATE_KEY) { format!("_{key}") } else { key }, field);
        *fields = std::mem::take(fields).into_iter().map(rename).collect();
    }
    match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter_mut().map(|item| 1 + measure(item, depth + 1)).sum(),
        Value::Object(fields) => fields.iter_mut().map(|(key, field)| key.len() + measure(field, depth + 1)).sum(),
        Value::Number(number) => number.as_str().len(),
        Value::Bool(_) | Value::Null => 4,
    }
}

/// Keeps a value that is stored outside a span readable.
pub fn flatten_deep(value: &mut Value) {
    measure(value, 0);
}
