//! What each framework's attributes mean. To add a dialect, write a file with a `read` and list it below.

mod agent_steps;
mod botpress;
mod gen_ai;
mod general;
mod open_inference;
mod open_llmetry;
mod pydantic_ai;
mod vercel;

use serde_json::Value;
use trace::{Kind, SpanUpdate};

use super::Raw;
use crate::json::{self, Loose};

/// Senders mix conventions, so every dialect sees every span. The first to fill a field has it.
const DIALECTS: [fn(&Raw, &mut SpanUpdate); 7] = [
    botpress::read,
    open_inference::read,
    vercel::read,
    open_llmetry::read,
    pydantic_ai::read,
    gen_ai::read,
    general::read,
];

pub(super) fn interpret(raw: &Raw, update: &mut SpanUpdate) {
    if let Some(exported) = agent_steps::read(raw) {
        *update = exported;
        return;
    }
    for read in DIALECTS {
        read(raw, update);
    }
    if update.kind == Some(Kind::Tool) && update.name.as_ref().is_some_and(|name| name.starts_with("search_knowledge"))
    {
        update.kind = Some(Kind::Knowledge);
    }
}

fn fill<T>(slot: &mut Option<T>, value: impl FnOnce() -> Option<T>) {
    if slot.is_none() {
        *slot = value();
    }
}

/// The first of these attributes, with JSON text unpacked.
fn content(raw: &Raw, names: &[&str]) -> Option<Value> {
    raw.get(names).present().map(json::unpacked)
}

/// The same, for senders that write plain text as JSON too, in quotes.
fn json_content(raw: &Raw, names: &[&str]) -> Option<Value> {
    let quoted = raw.get(names).as_str().filter(|text| text.starts_with('"'));
    quoted.and_then(|text| serde_json::from_str(text).ok()).or_else(|| content(raw, names))
}
