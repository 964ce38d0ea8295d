//! How a span's gist is read from its payload.

use serde_json::Value;

use crate::{
    Payload, chat,
    gist::{Gave, Gist, Sent},
    hash, prompt,
};

const CUT_OFF: [&str; 3] = ["length", "max_tokens", "max_output_tokens"];
const FOUND_LISTS: [&str; 7] = ["documents", "results", "hits", "matches", "chunks", "passages", "docs"];
const NOTHING_FOUND: [&str; 5] = ["no passage", "no document", "no results", "no relevant", "no matches"];
const ERROR_OPENINGS: [&str; 9] = [
    "error executing",
    "error calling",
    "error in ",
    "error while",
    "error occurred",
    "an error occurred",
    "traceback (most recent",
    "failed to ",
    "internal server error",
];

/// The text of a model call's system messages.
pub fn system_prompt(input: &Value) -> Option<String> {
    let is_system = |message: &&Value| message["role"] == "system" || message["role"] == "developer";
    let texts: Vec<String> = chat::listed(input).iter().filter(is_system).map(chat::text).collect();
    let apart = || input["system"].as_str().or(input["instructions"].as_str()).map(String::from);
    Some(texts.join("\n\n")).filter(|text| !text.trim().is_empty()).or_else(apart)
}

impl Gist {
    /// `endings` are the span's note and exit reason.
    pub fn of_model_call(payload: &Payload, endings: [Option<&str>; 2]) -> Self {
        let input = payload.input.as_ref().unwrap_or(&Value::Null);
        let has_role = |role: &str| chat::listed(input).iter().any(|message| message["role"] == role);
        let tools = input["tools"].as_array().into_iter().flatten();
        let mut names: Vec<&str> =
            tools.filter_map(|tool| tool.get("function").unwrap_or(tool)["name"].as_str()).collect();
        names.sort_unstable();
        Self {
            prompt: system_prompt(input).map(|text| prompt::version_of(&text)),
            sent: match (has_role("assistant"), has_role("user")) {
                (true, _) => Sent::History,
                (false, true) => Sent::Question,
                (false, false) => Sent::Unknown,
            },
            tools: if names.is_empty() { None } else { Some(hash::short(names)) },
            gave: if is_cut_off(payload, endings) {
                Gave::CutReply
            } else {
                payload.output.as_ref().map(reply).unwrap_or_default()
            },
            ..Self::default()
        }
    }

    pub fn of_tool_call(payload: &Payload, are_arguments_cut: bool) -> Self {
        let arguments = payload.input.as_ref().filter(|_| are_arguments_cut);
        Self {
            gave: payload.output.as_ref().map(result).unwrap_or_default(),
            arguments: arguments.map(|input| hash::short([&*with_sorted_keys(input.clone())])),
            ..Self::default()
        }
    }
}

/// Models write the same arguments in any order.
pub(crate) fn with_sorted_keys(mut value: Value) -> String {
    value.sort_all_objects();
    value.to_string()
}

fn is_cut_off(payload: &Payload, endings: [Option<&str>; 2]) -> bool {
    let recorded =
        [payload.attributes.get("finish_reason"), payload.output.as_ref().and_then(|it| it.get("finish_reason"))];
    let mut reasons = recorded.into_iter().flatten().filter_map(Value::as_str).chain(endings.into_iter().flatten());
    reasons.any(|reason| reason.ends_with("token limit") || CUT_OFF.iter().any(|cut| cut.eq_ignore_ascii_case(reason)))
}

fn reply(output: &Value) -> Gave {
    let messages = chat::listed(output);
    let is_blank = |message: &Value| {
        is_empty(message.get("content").unwrap_or(if message.is_object() { &Value::Null } else { message }))
    };
    if messages.iter().any(|message| !is_empty(&message["tool_calls"])) {
        Gave::Calls
    } else if !messages.is_empty() && messages.iter().all(is_blank) {
        Gave::Nothing
    } else {
        Gave::Unremarkable
    }
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => true,
        Value::String(text) => text.trim().is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        Value::Bool(true) | Value::Number(_) => false,
    }
}

/// JSON that was recorded as text.
pub fn json_in(value: &Value) -> Option<Value> {
    serde_json::from_str(value.as_str().filter(|text| text.trim_start().starts_with(['{', '[']))?).ok()
}

fn result(output: &Value) -> Gave {
    if let Some(json) = json_in(output) {
        return result(&json);
    }
    let lists: Vec<&Value> = FOUND_LISTS.iter().filter_map(|key| output.get(key)).collect();
    let opening = output.as_str().map(|text| text.trim_start().chars().take(60).collect::<String>());
    match opening {
        Some(text) if is_error_text(&text) => Gave::Error,
        Some(text) if NOTHING_FOUND.iter().any(|start| text.to_lowercase().starts_with(start)) => Gave::Nothing,
        None if is_error_object(output) => Gave::Error,
        _ if is_empty(output) || !lists.is_empty() && lists.into_iter().all(is_empty) => Gave::Nothing,
        _ => Gave::Unremarkable,
    }
}

fn is_error_text(text: &str) -> bool {
    let is_label = |label: &str| {
        let label = label.trim_end_matches(|c: char| c.is_ascii_digit() || c == ' ');
        let last_word = label.rsplit(['_', '.']).next().unwrap_or(label);
        let names = |kind: &str| last_word.eq_ignore_ascii_case(kind) || last_word.ends_with(kind);
        !label.contains(' ') && (names("Error") || names("Exception"))
    };
    text.split_once(':').is_some_and(|(label, _)| is_label(label))
        || ERROR_OPENINGS.iter().any(|start| text.to_lowercase().starts_with(start))
}

fn is_error_object(output: &Value) -> bool {
    let has = |key: &str| !is_empty(&output[key]) && !output[key].is_number();
    let is_failure_code = |key: &str| output[key].as_u64().is_some_and(|code| (400..600).contains(&code));
    let status = output["status"].as_str().unwrap_or_default().to_lowercase();
    // A lookup may well report that some job has failed. A tool that failed itself says why.
    let has_failed =
        status == "error" || ["failed", "failure"].contains(&status.as_str()) && (has("message") || has("reason"));
    has_failed
        || ["error", "errors", "error_message", "isError", "is_error"].into_iter().any(has)
        || output["success"] == false
        || output["ok"] == false
        || ["status", "status_code", "statusCode"].into_iter().any(is_failure_code)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_error_is_told_from_a_result_that_only_speaks_of_errors() {
        for (output, expected) in [
            (json!({"error": "card declined"}), Gave::Error),
            (json!({"error": {"code": 7}}), Gave::Error),
            (json!("{\"success\": false}"), Gave::Error),
            (json!({"status": "ERROR"}), Gave::Error),
            (json!({"statusCode": 503, "body": ""}), Gave::Error),
            (json!("Error: no such order"), Gave::Error),
            (json!("Error 500: try later"), Gave::Error),
            (json!("KeyError: 'id'"), Gave::Error),
            (json!({"error": null, "errors": [], "ok": true}), Gave::Unremarkable),
            (json!({"errors": 3, "warnings": 1}), Gave::Unremarkable),
            (json!({"job": 4, "status": "failed"}), Gave::Unremarkable),
            (json!("Error rates fell: 0.1% today"), Gave::Unremarkable),
            (json!([{"error": "a line of a log"}]), Gave::Unremarkable),
            (json!([]), Gave::Nothing),
            (json!({"query": "lamps", "documents": []}), Gave::Nothing),
        ] {
            assert_eq!(result(&output), expected, "{output}");
        }
    }
}
