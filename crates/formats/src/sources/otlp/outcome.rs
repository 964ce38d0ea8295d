//! How a span ended. Senders say it in many places besides its status.

use serde_json::Value;
use trace::{Kind, SpanUpdate, Status};

use super::Raw;
use crate::json::Loose;

const FINISH_REASON_ATTRIBUTES: [&str; 6] = [
    "gen_ai.response.finish_reasons",
    "gen_ai.response.finish_reason",
    "gen_ai.completion.0.finish_reason",
    "llm.finish_reason",
    "ai.response.finishReason",
    "stop_reason",
];
const FINISH_REASON_KEYS: [&str; 4] = ["finish_reason", "finishReason", "stop_reason", "stopReason"];
/// LangGraph throws these to pause for a person, and to hand over to another graph.
const PAUSES: [&str; 2] = ["GraphInterrupt", "NodeInterrupt"];
const HANDOVER: &str = "ParentCommand";

fn note_on_reason(reason: &Value) -> Option<String> {
    match reason.get(0).unwrap_or(reason).as_str()?.to_lowercase().replace('-', "_").as_str() {
        "length" | "max_tokens" | "max_output_tokens" => Some("cut off at the token limit".into()),
        "content_filter" | "safety" => Some("stopped by a content filter".into()),
        _ => None,
    }
}

/// Says so if a provider's whole response was stopped early.
pub fn note_on_reply(body: &Value) -> Option<String> {
    let places = [body, &body[0], &body["choices"][0], &body["candidates"][0]];
    let reason = places.iter().find_map(|place| place.field(&FINISH_REASON_KEYS).present());
    note_on_reason(reason.unwrap_or(&body["incomplete_details"]["reason"]))
}

fn exception(raw: &Raw) -> Option<String> {
    let event = raw.events.iter().rfind(|event| event.name == "exception")?;
    let parts = ["exception.type", "exception.message"].iter().filter_map(|name| event.get(&[name]).text());
    parts.reduce(|kind, message| format!("{kind}: {message}"))
}

/// Whether the text tells of this exception, as opposed to one that only mentions it.
fn is_thrown(text: &str, class: &str) -> bool {
    let text = text.trim_start_matches("Exception: ").trim_start_matches("Error: ");
    text.trim_start_matches("langgraph.errors.").starts_with(class)
}

pub fn settle(raw: &Raw, update: &mut SpanUpdate) {
    if update.kind == Some(Kind::Llm) && update.note.is_none() {
        update.note = note_on_reason(raw.get(&FINISH_REASON_ATTRIBUTES));
    }
    // The live span processor sends a running span with no end.
    if raw.end_ns == 0 {
        update.status = Some(Status::Running);
        return;
    }
    let error_type = raw.get(&["error.type"]).text();
    if !raw.failed && error_type.is_none() && update.status != Some(Status::Error) {
        update.status = update.status.or(Some(Status::Ok));
        return;
    }
    let message = Some(raw.status_message.clone()).filter(|message| !message.is_empty());
    let returned = update.output.as_ref().filter(|_| update.kind == Some(Kind::Tool)).and_then(|it| it["error"].text());
    let accounts: Vec<String> =
        [update.error.take(), returned, message, exception(raw), error_type].into_iter().flatten().collect();
    let has_thrown = |class: &str| accounts.iter().any(|text| is_thrown(text, class));
    if PAUSES.into_iter().any(has_thrown) {
        update.status = Some(Status::Ok);
        update.note = Some("interrupted to ask a person".into());
    } else if has_thrown(HANDOVER) {
        update.status = Some(Status::Ok);
    } else {
        update.status = Some(Status::Error);
        update.error = accounts.into_iter().next();
    }
}
