//! The ids that a model's provider gave a reply and its tool calls. By them a span finds the turn that the proxy saw.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;
use trace::{Kind, SpanUpdate};

use super::Raw;
use crate::json::Loose;

const RESPONSE_ID: [&str; 3] = ["gen_ai.response.id", "ai.response.id", "llm.response.id"];
const CALL_ID: [&str; 5] = ["tool_use_id", "gen_ai.tool.call.id", "ai.toolCall.id", "tool.id", "tool_call.id"];
const MOST_IDS: usize = 4;
/// Attributes that hold a provider's whole response as text.
const WHOLE_RESPONSE: [&str; 4] = ["output.value", "gen_ai.completion", "mlflow.spanOutputs", "lmnr.span.output"];
/// Among the other ids in a response, these are the response's own.
const RESPONSE_PREFIXES: [&str; 5] = ["chatcmpl", "resp_", "msg_01", "cmpl-", "gen-"];

pub fn add(raw: &Raw, update: &mut SpanUpdate) {
    match update.kind {
        Some(Kind::Tool | Kind::Knowledge) => {
            update.call_id = raw.get(&CALL_ID).text();
            update.provider_ids.extend(update.call_id.clone());
        }
        Some(Kind::Llm) => {
            let named = raw.get(&RESPONSE_ID).text();
            let mut ids = named.clone().map_or_else(|| ids_within(raw.get(&WHOLE_RESPONSE)), |id| vec![id]);
            let is_responses = |id: &&String| RESPONSE_PREFIXES.iter().any(|prefix| id.starts_with(prefix));
            update.call_id = named.or_else(|| ids.iter().find(is_responses).cloned());
            ids.extend(update.output.as_ref().and_then(|reply| reply["tool_calls"][0]["id"].text()));
            update.provider_ids = ids;
        }
        _ => {}
    }
}

fn ids_within(response: &Value) -> Vec<String> {
    static ID_FIELD: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#""(?:id|response_id|responseId)": ?"([!#-\[\]-~]{1,200})""#).expect("the pattern is valid")
    });
    let found = ID_FIELD.captures_iter(response.as_str().unwrap_or_default());
    found.take(MOST_IDS).map(|found| found[1].to_owned()).collect()
}
