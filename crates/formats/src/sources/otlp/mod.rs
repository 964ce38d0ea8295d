//! OpenTelemetry traces and logs, as protobuf or JSON. A trace is a turn.

mod botpress_file;
mod dialects;
mod export;
mod json_encoding;
mod logs;
mod messages;
mod protobuf;
mod provider_ids;

pub(super) use botpress_file::{is_botpress_record, read_botpress_file};
pub use export::resource_spans;
pub(super) use json_encoding::{is_cut_request, is_request, read_json_file};
pub(super) use protobuf::read_protobuf_file;
use serde_json::{Value, json};
use trace::{Object, SpanUpdate, Status, Time};

use super::{Reading, SourceError};
use crate::json::Loose;

/// In the order of their numbers.
const SPAN_KINDS: [&str; 6] = ["unspecified", "internal", "server", "client", "producer", "consumer"];
const INTERNAL: usize = 1;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Encoding {
    Protobuf,
    Json,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Signal {
    Traces,
    Logs,
}

pub fn read(bytes: &[u8], encoding: Encoding, signal: Signal) -> Result<Reading, SourceError> {
    let mut collector = Collector::default();
    match encoding {
        Encoding::Protobuf => protobuf::read(bytes, signal, &mut collector),
        Encoding::Json => json_encoding::read(&crate::text::decode_lossy(bytes), &mut collector),
    }?;
    Ok(collector.finish())
}

/// An `Export…ServiceResponse`, with a partial success if there is a problem.
pub fn response(encoding: Encoding, signal: Signal, rejected: usize, problem: Option<String>) -> Vec<u8> {
    let count = if signal == Signal::Traces { "rejectedSpans" } else { "rejectedLogRecords" };
    match (encoding, problem) {
        (Encoding::Protobuf, problem) => protobuf::response(rejected, problem),
        (Encoding::Json, None) => "{}".into(),
        (Encoding::Json, Some(problem)) => {
            json!({"partialSuccess": {count: rejected.to_string(), "errorMessage": problem}}).to_string().into()
        }
    }
}

/// A `google.rpc.Status`.
pub fn failure(encoding: Encoding, message: String) -> Vec<u8> {
    match encoding {
        Encoding::Protobuf => protobuf::failure(message),
        Encoding::Json => json!({"message": message}).to_string().into(),
    }
}

/// A span or a log record, out of either encoding. Ids are lower-case hex.
#[derive(Default)]
struct Raw {
    trace_id: String,
    span_id: String,
    parent_id: String,
    name: String,
    start_ns: u64,
    end_ns: u64,
    failed: bool,
    status_message: String,
    /// An object. A log record's body is under `body`.
    attributes: Value,
    events: Vec<Raw>,
    scope: String,
    /// A position in [`SPAN_KINDS`].
    kind: usize,
    trace_state: String,
    links: Vec<Raw>,
}

impl Raw {
    fn get(&self, names: &[&str]) -> &Value {
        self.attributes.field(names)
    }

    fn has_valid_ids(&self) -> bool {
        let is_id = |id: &str, digits| {
            id.len() == digits && id.bytes().all(|b| b.is_ascii_hexdigit()) && id.bytes().any(|b| b != b'0')
        };
        is_id(&self.trace_id, 32) && is_id(&self.span_id, 16)
    }

    fn has_parent(&self) -> bool {
        self.parent_id.bytes().any(|digit| digit != b'0')
    }
}

fn time(nanoseconds: u64) -> Time {
    Time::from_micros((nanoseconds / 1_000) as i64)
}

#[derive(Default)]
struct Collector {
    reading: Reading,
    logs: logs::Logs,
    resource: Value,
}

impl Collector {
    fn finish(mut self) -> Reading {
        self.reading.updates.extend(self.logs.into_updates());
        Reading { format: "OTLP", ..self.reading }
    }

    fn span(&mut self, raw: Raw) {
        if !raw.has_valid_ids() {
            return self
                .reading
                .skip("a span needs a trace id of 16 bytes and a span id of 8, in hex if sent as JSON".into());
        }
        let mut update = SpanUpdate::new(&raw.trace_id, &raw.span_id);
        dialects::interpret(&raw, &mut update);
        update.parent_id = Some(raw.parent_id.clone()).filter(|_| raw.has_parent());
        update.name.get_or_insert(raw.name.clone());
        update.started_at = Some(time(raw.start_ns));
        // The live span processor sends a running span with no end.
        if raw.end_ns == 0 {
            update.status = Some(Status::Running);
        } else {
            update.ended_at = Some(time(raw.end_ns));
            update.status = if raw.failed { Some(Status::Error) } else { update.status.or(Some(Status::Ok)) };
        }
        if update.status == Some(Status::Error) && update.error.is_none() {
            let exception = raw.events.iter().rfind(|event| event.name == "exception").and_then(|event| {
                let parts = ["exception.type", "exception.message"].iter().filter_map(|name| event.get(&[name]).text());
                parts.reduce(|kind, message| format!("{kind}: {message}"))
            });
            update.error = Some(raw.status_message.clone()).filter(|message| !message.is_empty()).or(exception);
        }
        update.project = self.resource["service.name"].text();
        update.environment = self.resource.field(&["deployment.environment.name", "deployment.environment"]).text();

        update.provider_ids = provider_ids::of(&raw, &update);
        update.attributes = Some(self.attributes(raw, &update));
        self.reading.updates.push(update);
    }

    /// The span's own attributes, and under `otel.` all else that OTLP said of it.
    fn attributes(&self, raw: Raw, update: &SpanUpdate) -> Object {
        let mut attributes = if let Value::Object(attributes) = raw.attributes { attributes } else { Object::new() };
        attributes.retain(|key, _| !key.starts_with(export::PREFIX));
        let mut add = |key: &str, value: Value| {
            if value != "" && value != json!([]) {
                attributes.insert(key.into(), value);
            }
        };
        if update.name.as_ref() != Some(&raw.name) {
            add("otel.name", raw.name.into());
        }
        if let Some(&kind) = SPAN_KINDS.get(raw.kind).filter(|_| raw.kind > INTERNAL) {
            add("otel.kind", kind.into());
        }
        let event =
            |event: Raw| json!({"name": event.name, "time": time(event.start_ns), "attributes": event.attributes});
        let link = |link: Raw| {
            json!({
                "trace_id": link.trace_id, "span_id": link.span_id, "trace_state": link.trace_state,
                "attributes": link.attributes,
            })
        };
        add("otel.scope", raw.scope.into());
        add("otel.trace_state", raw.trace_state.into());
        add("otel.events", raw.events.into_iter().map(event).collect());
        add("otel.links", raw.links.into_iter().map(link).collect());
        if update.parent_id.is_none() {
            add("otel.resource", self.resource.clone());
        }
        attributes
    }
}
