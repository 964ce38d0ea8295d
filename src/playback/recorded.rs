//! A turn's model calls and tool calls, from its journal where it has one, and otherwise from its spans.

use formats::{
    sources::{RecordedCall, with_calls_together},
    traffic::RecordedRequest,
};
use serde_json::Value;
use trace::{
    Kind, SpanDetail, Status, Verdict, chat,
    message::{Message, Request, Role},
    shown,
};

use crate::{
    journal::{Journal, ModelCall, Outcome, StepId, ToolCallRecord},
    live::{Rules, flatten_deep},
};

/// What the proxy notes on a span, for a later playback.
pub mod attribute {
    pub const ASKED_MODEL: &str = "gen_ai.request.model";
    pub const RESPONSE_ID: &str = "gen_ai.response.id";
    /// What the program itself sent, where a fork rewrote it.
    pub const OWN_INSTRUCTIONS: &str = "program_instructions";
    pub const OWN_MODEL: &str = "program_model";
    /// What the model gave a wrapped function, whose card shows what it really got.
    pub const MODEL_ARGUMENTS: &str = "model_arguments";
    pub const WRAPPED: &str = "wrapped";
}

#[derive(Clone)]
pub struct RecordedModelCall {
    /// The name that was asked for, where that is known.
    pub asked_model: Option<String>,
    /// Masked, and as the program sent it.
    pub request: Request,
    pub call: ModelCall,
    pub response_id: Option<String>,
}

/// A live request in the form of a recorded one, which has been shown and masked.
pub fn comparable(model: &str, request: &Request, rules: &Rules) -> RecordedRequest {
    let read = |shown: &Value| {
        let mut request = shown::read_request(shown);
        request.messages = with_calls_together(request.messages);
        RecordedRequest::of(Some(model), &request)
    };
    let real = shown::write_request(request);
    let mut masked = real.clone();
    rules.redactor.value(&mut masked);
    let mut comparable = read(&masked);
    if masked != real {
        comparable.real_print = Some(read(&real).print());
    }
    comparable
}

/// A result is text on the wire. One that is a JSON object or list is shown as that.
pub fn result_value(text: &str) -> Value {
    let mut value = serde_json::from_str(text).ok().filter(|it: &Value| it.is_object() || it.is_array());
    value.iter_mut().for_each(flatten_deep);
    value.unwrap_or_else(|| text.into())
}

/// The calls that have both a request and a reply, in the order in which they began.
pub fn model_calls<'a>(spans: &'a [SpanDetail], journal: &Journal) -> Vec<(&'a SpanDetail, RecordedModelCall)> {
    let calls = spans.iter().filter(|detail| detail.span.kind == Kind::Llm);
    calls.filter_map(|detail| Some((detail, model_call(detail, journal)?))).collect()
}

fn model_call(SpanDetail { span, payload }: &SpanDetail, journal: &Journal) -> Option<RecordedModelCall> {
    let text = |key: &str| payload.attributes.get(key)?.as_str().map(String::from);
    let mut request = Some(RecordedCall::read(payload).request).filter(|request| !request.messages.is_empty())?;
    if let Some(instructions) = text(attribute::OWN_INSTRUCTIONS) {
        request.set_instructions(&instructions);
    }
    let from_span = || {
        let replies = chat::listed(payload.output.as_ref().filter(|_| span.status == Status::Ok)?);
        let parts = replies.iter().flat_map(|reply| shown::read_message(reply, Role::Assistant).parts);
        let message = Message { role: Role::Assistant, parts: parts.collect() };
        Some(ModelCall { usage: span.usage, ..ModelCall::of(span.model.as_deref().unwrap_or(&span.name), message) })
    };
    let journaled = journal.model_call(&StepId::of_span(&span.id)).filter(|call| call.error.is_none());
    Some(RecordedModelCall {
        asked_model: text(attribute::OWN_MODEL).or(text(attribute::ASKED_MODEL).filter(|_| span.proxied)),
        request,
        call: journaled.cloned().or_else(from_span)?,
        response_id: text(attribute::RESPONSE_ID),
    })
}

/// The calls that have an outcome, in the order in which they began.
pub fn tool_calls<'a>(spans: &'a [SpanDetail], journal: &Journal) -> Vec<(&'a SpanDetail, ToolCallRecord)> {
    let record = |detail: &'a SpanDetail| {
        let journaled = journal.tool_call(&StepId::of_span(&detail.span.id)).cloned();
        Some((detail, journaled.or_else(|| tool_call(detail))?))
    };
    spans.iter().filter(|detail| detail.span.kind.is_tool_call()).filter_map(record).collect()
}

fn tool_call(SpanDetail { span, payload }: &SpanDetail) -> Option<ToolCallRecord> {
    let decision = payload.decision.as_deref();
    let verdict = decision.map(|decision| decision.decision);
    let outcome = match span.status {
        _ if verdict == Some(Verdict::Reject) => Outcome::rejected(decision?.reason.as_deref()),
        Status::Ok => Outcome { is_given: verdict == Some(Verdict::Answer), ..Outcome::of(payload.output.clone()?) },
        Status::Error if !span.stale => Outcome::failed(payload.error.as_deref().unwrap_or("The tool failed.")),
        _ => return None,
    };
    let unedited = decision.and_then(|decision| decision.original_input.as_ref());
    let arguments = unedited.or(payload.attributes.get(attribute::MODEL_ARGUMENTS)).or(payload.input.as_ref());
    Some(ToolCallRecord {
        name: span.name.clone(),
        arguments: arguments.cloned().unwrap_or_else(|| serde_json::json!({})),
        outcome: Outcome { edited_arguments: decision.and_then(|decision| decision.input.clone()), ..outcome },
    })
}
