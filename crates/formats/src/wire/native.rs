//! What a provider wants back with a part of its reply, such as a signature.

use trace::{
    Object,
    message::{Message, Opaque, Part},
};

/// Each part of the message, with the fields that this model attached to it.
pub(super) fn parts<'a>(message: &'a Message, api: &str, model: &str) -> Vec<(&'a Part, Object)> {
    let mut parts = Vec::new();
    let mut attached = Object::new();
    for part in &message.parts {
        match part {
            Part::Opaque(opaque) if opaque.api == api && opaque.model.as_ref().is_none_or(|name| name == model) => {
                // One that was sealed and could not be opened is empty.
                attached = serde_json::from_str(&opaque.json).unwrap_or_default();
            }
            Part::Opaque(_) => {}
            _ => parts.push((part, std::mem::take(&mut attached))),
        }
    }
    parts
}

/// Adds a part, after the fields that belong to it.
pub(super) fn push(parts: &mut Vec<Part>, part: Part, fields: Object, api: &str, model: Option<&str>) {
    if !fields.is_empty() {
        let json = serde_json::Value::Object(fields).to_string();
        parts.push(Part::Opaque(Opaque { api: api.into(), model: model.map(Into::into), json }));
    }
    parts.push(part);
}

/// Those of an object's fields that have these names and are not null.
pub(super) fn pick(object: &serde_json::Value, names: &[&str]) -> Object {
    let present = names.iter().filter(|name| !object[name].is_null());
    present.map(|&name| (name.to_owned(), object[name].clone())).collect()
}

/// Adds streamed text to a field.
pub(super) fn append(fields: &mut Object, key: &str, more: &str) {
    match fields.get_mut(key) {
        Some(serde_json::Value::String(so_far)) => so_far.push_str(more),
        _ => drop(fields.insert(key.into(), more.into())),
    }
}

/// A request does not say which model wrote its history.
pub(super) fn forget_model(message: &mut Message) {
    for part in &mut message.parts {
        if let Part::Opaque(opaque) = part {
            opaque.model = None;
        }
    }
}
