//! The parts of OTLP's protobuf messages that are read. Strings are taken as bytes and each span is decoded by
//! itself, so that invalid UTF-8 or deep nesting in one cannot spoil the request.

use base64::{Engine, prelude::BASE64_STANDARD};
use prost::{Message, Oneof, bytes::Bytes};
use serde_json::Value;

use super::{Collector, Raw, Signal, says_parent_is_remote};
use crate::sources::{Reading, SourceError};

/// Traces and logs nest alike, with the same field numbers.
#[derive(Message)]
struct Request {
    #[prost(message, repeated, tag = "1")]
    resources: Vec<ResourceItems>,
}

#[derive(Message)]
struct ResourceItems {
    #[prost(message, optional, tag = "1")]
    resource: Option<KeyValues>,
    #[prost(message, repeated, tag = "2")]
    scopes: Vec<ScopeItems>,
}

#[derive(Message)]
struct ScopeItems {
    #[prost(message, optional, tag = "1")]
    scope: Option<Scope>,
    #[prost(bytes = "bytes", repeated, tag = "2")]
    items: Vec<Bytes>,
}

#[derive(Message)]
struct Scope {
    #[prost(bytes = "bytes", tag = "1")]
    name: Bytes,
}

#[derive(Message)]
struct Span {
    #[prost(bytes = "bytes", tag = "1")]
    trace_id: Bytes,
    #[prost(bytes = "bytes", tag = "2")]
    span_id: Bytes,
    #[prost(bytes = "bytes", tag = "3")]
    trace_state: Bytes,
    #[prost(bytes = "bytes", tag = "4")]
    parent_span_id: Bytes,
    #[prost(bytes = "bytes", tag = "5")]
    name: Bytes,
    #[prost(uint32, tag = "6")]
    kind: u32,
    #[prost(fixed64, tag = "7")]
    start_ns: u64,
    #[prost(fixed64, tag = "8")]
    end_ns: u64,
    #[prost(message, repeated, tag = "9")]
    attributes: Vec<KeyValue>,
    #[prost(uint32, tag = "10")]
    dropped_attributes: u32,
    #[prost(message, repeated, tag = "11")]
    events: Vec<Event>,
    #[prost(uint32, tag = "12")]
    dropped_events: u32,
    #[prost(message, repeated, tag = "13")]
    links: Vec<Link>,
    #[prost(message, optional, tag = "15")]
    status: Option<Status>,
    #[prost(fixed32, tag = "16")]
    flags: u32,
}

#[derive(Message)]
struct Link {
    #[prost(bytes = "bytes", tag = "1")]
    trace_id: Bytes,
    #[prost(bytes = "bytes", tag = "2")]
    span_id: Bytes,
    #[prost(bytes = "bytes", tag = "3")]
    trace_state: Bytes,
    #[prost(message, repeated, tag = "4")]
    attributes: Vec<KeyValue>,
}

#[derive(Message)]
struct Event {
    #[prost(fixed64, tag = "1")]
    time_ns: u64,
    #[prost(bytes = "bytes", tag = "2")]
    name: Bytes,
    #[prost(message, repeated, tag = "3")]
    attributes: Vec<KeyValue>,
}

/// A span's status, and `google.rpc.Status` too, whose message has the same number.
#[derive(Message)]
struct Status {
    #[prost(bytes = "bytes", tag = "2")]
    message: Bytes,
    #[prost(int32, tag = "3")]
    code: i32,
}

#[derive(Message)]
struct LogRecord {
    #[prost(fixed64, tag = "1")]
    time_ns: u64,
    #[prost(fixed64, tag = "11")]
    observed_ns: u64,
    #[prost(message, optional, tag = "5")]
    body: Option<AnyValue>,
    #[prost(message, repeated, tag = "6")]
    attributes: Vec<KeyValue>,
    #[prost(bytes = "bytes", tag = "9")]
    trace_id: Bytes,
    #[prost(bytes = "bytes", tag = "10")]
    span_id: Bytes,
    #[prost(bytes = "bytes", tag = "12")]
    event_name: Bytes,
}

#[derive(Clone, PartialEq, Message)]
struct KeyValue {
    #[prost(bytes = "bytes", tag = "1")]
    key: Bytes,
    #[prost(message, optional, tag = "2")]
    value: Option<AnyValue>,
}

#[derive(Clone, PartialEq, Message)]
struct KeyValues {
    #[prost(message, repeated, tag = "1")]
    values: Vec<KeyValue>,
}

#[derive(Clone, PartialEq, Message)]
struct Values {
    #[prost(message, repeated, tag = "1")]
    values: Vec<AnyValue>,
}

#[derive(Clone, PartialEq, Message)]
struct AnyValue {
    #[prost(oneof = "Any", tags = "1, 2, 3, 4, 5, 6, 7")]
    value: Option<Any>,
}

#[derive(Clone, PartialEq, Oneof)]
enum Any {
    #[prost(bytes = "bytes", tag = "1")]
    String(Bytes),
    #[prost(bool, tag = "2")]
    Bool(bool),
    #[prost(int64, tag = "3")]
    Int(i64),
    #[prost(double, tag = "4")]
    Double(f64),
    #[prost(message, tag = "5")]
    Array(Values),
    #[prost(message, tag = "6")]
    Object(KeyValues),
    #[prost(bytes = "bytes", tag = "7")]
    Bytes(Bytes),
}

#[derive(Message)]
struct Response {
    #[prost(message, optional, tag = "1")]
    partial_success: Option<PartialSuccess>,
}

#[derive(Message)]
struct PartialSuccess {
    #[prost(int64, tag = "1")]
    rejected: i64,
    #[prost(string, tag = "2")]
    error_message: String,
}

const STATUS_ERROR: i32 = 2;

fn text(bytes: &[u8]) -> String {
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes).into_owned(), Into::into)
}

fn value(any: Option<AnyValue>) -> Value {
    match any.and_then(|any| any.value) {
        None => Value::Null,
        Some(Any::String(bytes)) => text(&bytes).into(),
        Some(Any::Bool(flag)) => flag.into(),
        Some(Any::Int(number)) => number.into(),
        Some(Any::Double(number)) => number.into(),
        Some(Any::Array(array)) => array.values.into_iter().map(|item| value(Some(item))).collect(),
        Some(Any::Object(fields)) => object(fields.values),
        Some(Any::Bytes(bytes)) => BASE64_STANDARD.encode(bytes).into(),
    }
}

fn object(pairs: Vec<KeyValue>) -> Value {
    pairs.into_iter().map(|pair| (text(&pair.key), value(pair.value))).collect()
}

impl From<Span> for Raw {
    fn from(span: Span) -> Self {
        let event = |e: Event| Self {
            name: text(&e.name),
            start_ns: e.time_ns,
            attributes: object(e.attributes),
            ..Self::default()
        };
        let link = |link: Link| Self {
            trace_id: hex::encode(&link.trace_id),
            span_id: hex::encode(&link.span_id),
            trace_state: text(&link.trace_state),
            attributes: object(link.attributes),
            ..Self::default()
        };
        let status = span.status.unwrap_or_default();
        Self {
            trace_id: hex::encode(&span.trace_id),
            span_id: hex::encode(&span.span_id),
            parent_id: hex::encode(&span.parent_span_id),
            name: text(&span.name),
            start_ns: span.start_ns,
            end_ns: span.end_ns,
            failed: status.code == STATUS_ERROR,
            status_message: text(&status.message),
            attributes: object(span.attributes),
            events: span.events.into_iter().map(event).collect(),
            kind: span.kind as usize,
            trace_state: text(&span.trace_state),
            links: span.links.into_iter().map(link).collect(),
            has_remote_parent: says_parent_is_remote(span.flags.into()),
            dropped_attributes: span.dropped_attributes.into(),
            dropped_events: span.dropped_events.into(),
            ..Self::default()
        }
    }
}

impl From<LogRecord> for Raw {
    fn from(log: LogRecord) -> Self {
        let mut attributes = object(log.attributes);
        attributes["body"] = value(log.body);
        Self {
            trace_id: hex::encode(&log.trace_id),
            span_id: hex::encode(&log.span_id),
            name: text(&log.event_name),
            start_ns: if log.time_ns > 0 { log.time_ns } else { log.observed_ns },
            attributes,
            ..Self::default()
        }
    }
}

pub(super) fn read(bytes: &[u8], signal: Signal, collector: &mut Collector) -> Result<(), SourceError> {
    let request = Request::decode(bytes)?;
    for ResourceItems { resource, scopes } in request.resources {
        collector.resource = object(resource.unwrap_or_default().values);
        for ScopeItems { scope, items } in scopes {
            let scope = text(&scope.unwrap_or_default().name);
            for item in items {
                if !collector.has_room_for(&item, signal) {
                    continue;
                }
                let outcome = match signal {
                    Signal::Traces => {
                        Span::decode(item).map(|span| collector.span(Raw { scope: scope.clone(), ..span.into() }))
                    }
                    Signal::Logs => LogRecord::decode(item).map(|log| collector.log(log.into())),
                };
                if let Err(error) = outcome {
                    collector
                        .reading
                        .skip(format!("a record could not be decoded: {}", trace::shorten(&error.to_string(), 200)));
                }
            }
        }
    }
    Ok(())
}

/// Returns false, and leaves `reading` as it was, unless the bytes hold at least one whole span.
pub fn read_protobuf_file(bytes: &[u8], reading: &mut Reading) -> bool {
    const FIRST_FIELD: u8 = 0x0a;
    if bytes.first() != Some(&FIRST_FIELD) {
        return false;
    }
    let mut collector = Collector { reading: std::mem::take(reading), ..Collector::default() };
    if read(bytes, Signal::Traces, &mut collector).is_err()
        && read(&whole_fields(bytes, 2), Signal::Traces, &mut collector).is_ok()
    {
        collector.reading.skip("the file is cut off; the spans before the cut were read".into());
    }
    *reading = collector.finish();
    let has_spans = !reading.has_read_nothing();
    if !has_spans {
        *reading = Reading { outlet: reading.outlet.take(), ..Reading::default() };
    }
    has_spans
}

/// A cut-off message with its last field dropped, or mended in the same way down to `depth`.
fn whole_fields(message: &[u8], depth: usize) -> Vec<u8> {
    let mut rest = message;
    while let Some((&tag, mut body)) = rest.split_first().filter(|(tag, _)| *tag & 0x87 == 2)
        && let Ok(length) = prost::decode_length_delimiter(&mut body)
    {
        let Some(after) = body.get(length..) else {
            let mut mended = message[..message.len() - rest.len()].to_vec();
            if let Some(inner) = depth.checked_sub(1).map(|depth| whole_fields(body, depth)) {
                mended.push(tag);
                prost::encode_length_delimiter(inner.len(), &mut mended).ok();
                mended.extend(inner);
            }
            return mended;
        };
        rest = after;
    }
    message[..message.len() - rest.len()].to_vec()
}

pub(super) fn response(rejected: usize, problem: Option<String>) -> Vec<u8> {
    Response {
        partial_success: problem.map(|error_message| PartialSuccess { rejected: rejected as i64, error_message }),
    }
    .encode_to_vec()
}

pub(super) fn failure(message: String) -> Vec<u8> {
    Status { message: message.into(), code: 0 }.encode_to_vec()
}
