//! LangSmith, whose `gen_ai.prompt` and `gen_ai.completion` hold any call's whole input and output.

use serde_json::Value;
use trace::{Kind, SpanUpdate};

use super::{
    super::{contents, usage},
    Raw, content, fill, take_type,
};
use crate::json::{self, Loose};

pub fn read(raw: &Raw, update: &mut SpanUpdate) {
    let Some(name) = raw.get(&["langsmith.span.kind"]).as_str() else { return };
    take_type(raw, update, name);
    fill(&mut update.folded, || matches!(name, "prompt" | "parser").then_some(true));
    if update.kind == Some(Kind::Llm) {
        fill(&mut update.model, || raw.get(&["gen_ai.response.model", "gen_ai.request.model"]).text());
        fill(&mut update.model, || raw.metadata["ls_model_name"].text());
        fill(&mut update.usage, || {
            usage::read(&json::unpacked(&raw.metadata["usage_metadata"]), update.model.as_deref())
        });
    }
    contents::fill(
        update,
        || content(raw, &["gen_ai.prompt"]),
        || content(raw, &["gen_ai.completion"]).map(returned_value).filter(|value| !value.is_null()),
    );
}

/// A return value that is no dictionary is recorded inside one.
fn returned_value(mut outputs: Value) -> Value {
    match outputs.as_object().map(|fields| fields.len()).zip(outputs.get_mut("output")) {
        Some((1, output)) => json::unpacked(output),
        _ => outputs,
    }
}
