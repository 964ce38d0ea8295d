//! A trace's tool calls as its model was told of them. A sender's tool spans may be missing, or have other arguments.

use formats::{rules::unmask::shows, sources::RecordedCall};
use trace::{
    Kind, SpanDetail,
    message::{Message, Role, ToolCall},
};

use super::recorded::{result_value, tool_calls};
use crate::journal::{Journal, Outcome, ToolCallRecord};

/// A reply with calls, each with its result if that is known.
pub struct Iteration {
    pub reply: Message,
    pub outcomes: Vec<Option<Outcome>>,
}

pub fn record(call: &ToolCall, outcome: Outcome) -> ToolCallRecord {
    let arguments = call.parsed_arguments().unwrap_or_else(|_| call.arguments.as_str().into());
    ToolCallRecord { name: call.name.clone(), arguments, outcome }
}

pub fn is_same_call(recorded: &ToolCallRecord, call: &ToolCall) -> bool {
    recorded.name == call.name && call.parsed_arguments().is_ok_and(|arguments| shows(&recorded.arguments, &arguments))
}

/// Those since the user last spoke. Where a trace has no ids, results are in the order of their calls.
pub fn iterations_in(messages: &[Message]) -> Vec<Iteration> {
    let start = messages.iter().rposition(|message| message.role == Role::User).map_or(0, |at| at + 1);
    let mut iterations: Vec<Iteration> = Vec::new();
    for message in &messages[start..] {
        if message.calls().next().is_some() {
            iterations.push(Iteration { reply: message.clone(), outcomes: message.calls().map(|_| None).collect() });
        }
        for (result, Iteration { reply, outcomes }) in message.results().take(1).zip(iterations.last_mut()) {
            let open = || (0..outcomes.len()).filter(|&at| outcomes[at].is_none());
            let by_id = open().find(|&at| reply.calls().nth(at).is_some_and(|call| call.id == result.call_id));
            if let Some(at) = by_id.or_else(|| open().next()) {
                outcomes[at] = Some(Outcome::of(result.text.as_str()));
            }
        }
    }
    iterations
}

/// Followed by the calls that the model never heard of. An edited call has the arguments that it ran with.
pub fn tool_calls_in(spans: &[SpanDetail]) -> Vec<ToolCallRecord> {
    let mut told: Vec<(ToolCall, usize, Outcome)> = Vec::new();
    for detail in spans.iter().filter(|detail| detail.span.kind == Kind::Llm) {
        let iterations = iterations_in(&RecordedCall::read(&detail.payload).request.messages);
        for (depth, Iteration { reply, outcomes }) in iterations.into_iter().enumerate() {
            for (call, outcome) in reply.calls().zip(outcomes).filter_map(|(call, outcome)| Some((call, outcome?))) {
                if !told.iter().any(|(known, known_depth, _)| known == call && *known_depth == depth) {
                    told.push((call.clone(), depth, outcome));
                }
            }
        }
    }
    let mut untold: Vec<ToolCallRecord> = tool_calls(spans, &Journal::default()).into_iter().map(|it| it.1).collect();
    for ran in &mut untold {
        ran.arguments = ran.outcome.edited_arguments.take().unwrap_or(ran.arguments.take());
    }
    for (call, ..) in &told {
        let by_name = || untold.iter().position(|ran| ran.name == call.name && !ran.arguments.is_object());
        if let Some(at) = untold.iter().position(|ran| is_same_call(ran, call)).or_else(by_name) {
            untold.remove(at);
        }
    }
    told.into_iter().map(|(call, _, outcome)| record(&call, outcome)).chain(untold).collect()
}

/// With each result that is JSON as that, as a saved test shows it.
pub fn readable(mut call: ToolCallRecord) -> ToolCallRecord {
    if let Some(text) = call.outcome.result.as_str() {
        call.outcome.result = result_value(text);
    }
    call
}
