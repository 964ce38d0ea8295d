//! A turn as OTLP/JSON, in the GenAI conventions. What those cannot say goes into attributes of our own.

use serde_json::{Value, json};
use trace::{
    Kind, SpanDetail, SpanUpdate, Status, Time, Turn, chat,
    message::{Part, Role},
    shown, text_of,
};

use super::{INTERNAL, READER_VERSION, SPAN_KINDS};
use crate::json::{self, Loose};

pub(super) const SCOPE: &str = "agent-steps";
pub(super) const PREFIX: &str = "agent_steps.";
/// Holds the span as a native update, less its ids, times and attributes.
pub(super) const NATIVE: &str = "agent_steps.span";
/// The version of the readers that made that update.
pub(super) const READER: &str = "agent_steps.reader";

/// An id that is already OTLP's stays as it is.
fn hex_id(id: &str, digits: usize) -> String {
    let is_hex = id.len() == digits && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    if is_hex { id.into() } else { blake3::hash(id.as_bytes()).to_hex()[..digits].into() }
}

fn attributes(fields: Value) -> Value {
    let any = |value: Value| match value {
        Value::Bool(flag) => json!({"boolValue": flag}),
        Value::Number(number) if number.is_i64() => json!({"intValue": number.to_string()}),
        Value::Number(number) if number.is_f64() => json!({"doubleValue": number}),
        other => json!({"stringValue": text_of(&other)}),
    };
    let Value::Object(fields) = fields else { return json!([]) };
    fields
        .into_iter()
        .filter(|(_, value)| !value.is_null())
        .map(|(key, value)| json!({"key": key, "value": any(value)}))
        .collect()
}

fn gen_ai_part(part: &Part) -> Option<Value> {
    Some(match part {
        Part::Text(text) => json!({"type": "text", "content": text}),
        Part::Reasoning(text) => json!({"type": "reasoning", "content": text}),
        Part::Image(image) => {
            json!({"type": "blob", "modality": "image", "mime_type": image.mime_type, "content": image.data})
        }
        Part::ImageUrl(url) => json!({"type": "uri", "modality": "image", "uri": url}),
        Part::Call(call) => json!({"type": "tool_call", "id": call.id, "name": call.name, "arguments": call.arguments}),
        Part::Result(result) => json!({"type": "tool_call_response", "id": result.call_id, "response": result.text}),
        Part::Opaque(_) => return None,
    })
}

fn gen_ai_messages(value: Option<&Value>, default_role: Role) -> Value {
    let convert = |message: &Value| {
        let message = shown::read_message(message, default_role);
        json!({"role": message.role, "parts": message.parts.iter().filter_map(gen_ai_part).collect::<Value>()})
    };
    value.map(|value| chat::listed(value).iter().map(convert).collect()).unwrap_or_default()
}

fn nanoseconds(time: Time) -> String {
    format!("{}000", time.micros())
}

fn event(event: &Value) -> Value {
    let time = json::time(&event["time"]).map_or("0".into(), nanoseconds);
    json!({"name": event["name"], "timeUnixNano": time, "attributes": attributes(event["attributes"].clone())})
}

fn link(link: &Value) -> Value {
    json!({
        "traceId": link["trace_id"], "spanId": link["span_id"], "traceState": link["trace_state"],
        "attributes": attributes(link["attributes"].clone()),
    })
}

/// The first span of a turn carries its labels.
fn span(turn: &Turn, mut detail: SpanDetail, position: usize) -> Value {
    let mut fields = Value::Object(std::mem::take(&mut detail.payload.attributes));
    // Why a silent span ended is worked out when it is shown, and is not in its payload.
    detail.payload.error = detail.payload.error.take().or(detail.span.error_preview.clone());
    let SpanDetail { span, payload } = &detail;
    let usage = span.usage.unwrap_or_default();
    let particular = match span.kind {
        Kind::Llm => json!({
            "gen_ai.operation.name": "chat",
            "gen_ai.request.model": span.model,
            "gen_ai.usage.input_tokens": usage.input_tokens,
            "gen_ai.usage.output_tokens": usage.output_tokens,
            "gen_ai.input.messages": gen_ai_messages(payload.input.as_ref(), Role::User),
            "gen_ai.output.messages": gen_ai_messages(payload.output.as_ref(), Role::Assistant),
        }),
        Kind::Tool | Kind::Knowledge => json!({
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": span.name,
            "gen_ai.tool.call.arguments": payload.input,
            "gen_ai.tool.call.result": payload.output,
        }),
        Kind::Agent | Kind::Handler | Kind::Trigger => json!({"gen_ai.operation.name": "invoke_agent"}),
        _ => json!({}),
    };
    let common = json!({"gen_ai.agent.name": span.agent, "gen_ai.conversation.id": turn.conversation_id, "user.id": turn.user_id});
    for (key, value) in [particular, common].iter().filter_map(Value::as_object).flatten() {
        if fields.get(key).is_none() {
            fields[key] = value.clone();
        }
    }
    let mut take = |key: &str| fields.as_object_mut().and_then(|fields| fields.shift_remove(key)).unwrap_or_default();
    let kind = take("otel.kind");
    let mut exported = json!({
        "traceId": hex_id(&turn.id, 32),
        "spanId": hex_id(&span.id, 16),
        "parentSpanId": span.parent_id.as_ref().map(|id| hex_id(id, 16)).unwrap_or_default(),
        "name": span.name,
        "kind": SPAN_KINDS.iter().position(|name| kind == *name).unwrap_or(INTERNAL),
        "traceState": take("otel.trace_state").text().unwrap_or_default(),
        "events": take("otel.events").items().iter().map(event).collect::<Value>(),
        "links": take("otel.links").items().iter().map(link).collect::<Value>(),
        "startTimeUnixNano": nanoseconds(span.started_at),
        "endTimeUnixNano": span.ended_at.map_or("0".into(), nanoseconds),
        "status": match span.status {
            Status::Ok => json!({"code": 1}),
            Status::Error => json!({"code": 2, "message": payload.error.clone().unwrap_or_default()}),
            _ => json!({}),
        },
    });
    let mut native = SpanUpdate {
        turn_id: String::new(),
        id: String::new(),
        parent_id: None,
        started_at: None,
        ended_at: None,
        conversation_id: turn.conversation_id.clone(),
        user_id: turn.user_id.clone(),
        ..detail.into()
    };
    if position == 0 {
        native.label_as(turn);
    }
    fields[NATIVE] = json!(native);
    fields[READER] = READER_VERSION.into();
    exported["attributes"] = attributes(fields);
    exported
}

/// One element of a request's `resourceSpans`.
pub fn resource_spans(turn: &Turn, spans: Vec<SpanDetail>) -> Value {
    let resource = json!({"service.name": turn.project, "service.version": turn.release, "deployment.environment.name": turn.environment});
    let spans: Value = spans.into_iter().enumerate().map(|(at, detail)| span(turn, detail, at)).collect();
    json!({"resource": {"attributes": attributes(resource)}, "scopeSpans": [{"scope": {"name": SCOPE}, "spans": spans}]})
}
