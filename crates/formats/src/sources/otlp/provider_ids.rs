//! The ids that a model's provider gave a reply and its tool calls. By them a span finds the turn that the proxy saw.

use std::sync::LazyLock;

use regex::Regex;
use trace::{Kind, SpanUpdate};

use super::Raw;
use crate::json::Loose;

const RESPONSE_ID: [&str; 3] = ["gen_ai.response.id", "ai.response.id", "llm.response.id"];
const CALL_ID: [&str; 4] = ["gen_ai.tool.call.id", "ai.toolCall.id", "tool.id", "tool_call.id"];
const MOST_IDS: usize = 4;

pub fn of(raw: &Raw, update: &SpanUpdate) -> Vec<String> {
    static ID_FIELD: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#""(?:id|response_id|responseId)": ?"([!#-\[\]-~]{1,200})""#).expect("the pattern is valid")
    });
    match update.kind {
        Some(Kind::Tool) => Vec::from_iter(raw.get(&CALL_ID).text()),
        Some(Kind::Llm) => {
            let mut ids = Vec::from_iter(raw.get(&RESPONSE_ID).text());
            // OpenInference has no attribute for it, but keeps the whole response as text.
            if let Some(response) = raw.get(&["output.value"]).as_str().filter(|_| ids.is_empty()) {
                ids.extend(ID_FIELD.captures_iter(response).take(MOST_IDS).map(|found| found[1].to_owned()));
            }
            ids.extend(update.output.as_ref().and_then(|reply| reply["tool_calls"][0]["id"].text()));
            ids
        }
        _ => Vec::new(),
    }
}
