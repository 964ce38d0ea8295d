//! What is compared of a step. Ids that a framework makes up for each run are left out.

use serde_json::Value;

use crate::{
    Kind, SpanDetail, chat,
    message::{Message, Role},
    shown,
};

/// What frameworks add to a message, and never repeat from one run to the next.
const MESSAGE_BOOKKEEPING: [&str; 5] = ["id", "tool_call_id", "response_metadata", "usage_metadata", "timestamp"];
const UUID_SHAPE: &[u8] = b"xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";

/// When a facet is known.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Moment {
    Start,
    End,
}

#[derive(PartialEq, Eq, Hash)]
pub struct Facet {
    pub label: &'static str,
    pub moment: Moment,
    pub text: String,
}

/// Steps of one kind have the same facets, in the same order.
pub fn of(SpanDetail { span, payload }: &SpanDetail) -> Vec<Facet> {
    let at_start = |label, text| Facet { label, moment: Moment::Start, text };
    let at_end = |label, text| Facet { label, moment: Moment::End, text };
    let input = payload.input.clone();
    let output = payload.output.clone();
    let mut facets = match span.kind {
        Kind::Llm => {
            let instructions = messages(input.as_ref(), Role::User).filter(|message| message.role == Role::System);
            vec![
                at_start("Model", span.model.clone().unwrap_or_default()),
                at_start("Instructions", lines(instructions.map(|message| message.text()))),
                at_end("Reply", lines(messages(output.as_ref(), Role::Assistant).map(|reply| said(&reply)))),
            ]
        }
        Kind::Tool | Kind::Knowledge => {
            vec![at_start("Arguments", readable(input)), at_end("Result", readable(output))]
        }
        Kind::State => vec![at_start("State before", readable(input)), at_end("State after", readable(output))],
        Kind::Message => vec![at_end("Text", readable(output))],
        Kind::Plan => vec![at_start("Input", readable(input)), at_end("Output", readable(output.map(as_planned)))],
        _ => vec![at_start("Input", without_ids(input)), at_end("Output", without_ids(output))],
    };
    facets.push(at_end("Error", payload.error.clone().unwrap_or_default()));
    facets
}

/// What the turn's first model call was told of the conversation before the user's message.
pub fn history(spans: &[SpanDetail]) -> String {
    let calls = spans.iter().filter(|detail| detail.span.kind == Kind::Llm);
    let first_input = calls.min_by_key(|detail| detail.span.order()).and_then(|detail| detail.payload.input.as_ref());
    let mut sent: Vec<Message> = messages(first_input, Role::User).filter(|it| it.role != Role::System).collect();
    sent.truncate(sent.iter().rposition(|message| message.role == Role::User).unwrap_or(0));
    lines(sent.iter().map(|message| format!("{}: {}", message.role.as_str(), said(message))))
}

fn messages(value: Option<&Value>, default_role: Role) -> impl Iterator<Item = Message> {
    value.into_iter().flat_map(chat::listed).map(move |message| shown::read_message(message, default_role))
}

fn said(message: &Message) -> String {
    let results = message.results().map(|result| result.text.clone());
    let calls = message.calls().map(|call| format!("{} {}", call.name, call.arguments));
    lines([message.text()].into_iter().chain(results).chain(calls))
}

fn lines(texts: impl Iterator<Item = String>) -> String {
    texts.filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n")
}

/// A plan's card is updated as its tasks are done, which is the work of later steps.
fn as_planned(mut plan: Value) -> Value {
    for task in plan.as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut) {
        task.remove("status");
        task.remove("attempts");
    }
    plan
}

fn readable(value: Option<Value>) -> String {
    match value {
        None => String::new(),
        Some(Value::String(text)) => text,
        Some(mut other) => {
            other.sort_all_objects();
            format!("{other:#}")
        }
    }
}

fn without_ids(mut value: Option<Value>) -> String {
    if let Some(value) = &mut value {
        drop_bookkeeping(value);
    }
    without_uuids(&readable(value))
}

fn drop_bookkeeping(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_bookkeeping),
        Value::Object(fields) => {
            let is_message_or_call = ["content", "args", "function"].iter().any(|key| fields.contains_key(*key));
            if is_message_or_call {
                fields.retain(|key, _| !MESSAGE_BOOKKEEPING.contains(&key.as_str()));
            }
            fields.values_mut().for_each(drop_bookkeeping);
        }
        _ => {}
    }
}

fn without_uuids(text: &str) -> String {
    let fits = |(&byte, &shape): (&u8, &u8)| if shape == b'-' { byte == b'-' } else { byte.is_ascii_hexdigit() };
    let mut cleaned = String::new();
    let mut copied = 0;
    for (at, window) in text.as_bytes().windows(UUID_SHAPE.len()).enumerate() {
        if at >= copied && window.iter().zip(UUID_SHAPE).all(fits) {
            cleaned.extend([&text[copied..at], "(an id)"]);
            copied = at + UUID_SHAPE.len();
        }
    }
    cleaned + &text[copied..]
}
