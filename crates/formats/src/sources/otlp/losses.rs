//! What a sender dropped, cut or hid, each with the setting that mends it.

use serde::de::IgnoredAny;

use super::Raw;

/// What OpenInference sends in place of a value that it hides.
pub const HIDDEN: &str = "__REDACTED__";

const DROPPED_ATTRIBUTES: &str = "The sender dropped attributes, so a step may lack messages, its reply or its tokens. \
    Set OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT=100000 in your program.";
const DROPPED_EVENTS: &str = "The sender dropped span events, so a step may lack messages. \
    Set OTEL_SPAN_EVENT_COUNT_LIMIT=100000 in your program.";
const CUT_VALUE: &str = "The sender cut long values short, so a step lacks the end of its input or output. \
    Raise or unset OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT and OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT in your program.";
const HIDDEN_IMAGE: &str =
    "The sender left out a large image. Raise OPENINFERENCE_BASE64_IMAGE_MAX_LENGTH in your program.";
const HIDDEN_BY_OPEN_INFERENCE: &str =
    "The sender hid inputs or outputs. To see them, unset the OPENINFERENCE_HIDE_ variables in your program.";
const HIDDEN_BY_CLAUDE_CODE: &str = "Claude Code hid the prompt. To see prompts and tool calls, \
    set OTEL_LOG_USER_PROMPTS, OTEL_LOG_TOOL_DETAILS and OTEL_LOG_TOOL_CONTENT to 1.";

/// A model writes these, and may itself stop in the middle of JSON.
const MODELS_WORDS: [&str; 3] = ["content", "text", "arguments"];

fn is_cut_json(text: &str) -> bool {
    let looks_cut = ["{\"", "[{", "[["].iter().any(|start| text.starts_with(start)) && !text.ends_with(['}', ']']);
    looks_cut && serde_json::from_str::<IgnoredAny>(text).is_err_and(|error| error.is_eof())
}

fn loss_in(key: &str, text: &str) -> Option<&'static str> {
    match text {
        HIDDEN if key.ends_with("image.url") => Some(HIDDEN_IMAGE),
        HIDDEN => Some(HIDDEN_BY_OPEN_INFERENCE),
        "<REDACTED>" if key == "user_prompt" => Some(HIDDEN_BY_CLAUDE_CODE),
        _ => (is_cut_json(text) && !MODELS_WORDS.iter().any(|end| key.ends_with(end))).then_some(CUT_VALUE),
    }
}

pub fn warnings(raw: &Raw) -> Vec<String> {
    let attributes = [raw].into_iter().chain(&raw.events).filter_map(|it| it.attributes.as_object()).flatten();
    let mut losses: Vec<&str> = attributes.filter_map(|(key, value)| loss_in(key, value.as_str()?)).collect();
    losses.extend((raw.dropped_attributes > 0).then_some(DROPPED_ATTRIBUTES));
    losses.extend((raw.dropped_events > 0).then_some(DROPPED_EVENTS));
    losses.dedup();
    losses.into_iter().map(Into::into).collect()
}
