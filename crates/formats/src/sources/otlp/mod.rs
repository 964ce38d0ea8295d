//! OpenTelemetry traces and logs, as protobuf or JSON. A trace is a turn.

mod botpress_file;
mod collector;
mod console_file;
mod contents;
mod dialects;
mod documents;
mod evaluation;
mod export;
mod jaeger_file;
mod json_encoding;
mod logs;
mod losses;
mod messages;
mod outcome;
mod protobuf;
mod provider_ids;
mod refused_calls;
mod rereading;
#[cfg(test)]
mod tests;
mod usage;
mod wrappers;

pub(super) use botpress_file::{is_botpress_record, read_botpress_file};
use collector::Collector;
pub(super) use console_file::{is_console_record, read_console_file};
pub use export::resource_spans;
pub(super) use jaeger_file::{is_jaeger_record, read_jaeger_file};
pub(super) use json_encoding::{is_cut_request, is_request, read_json_file};
pub(super) use protobuf::read_protobuf_file;
pub use rereading::{READER_VERSION, reread_turn};
use serde_json::{Value, json};
use trace::Time;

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
    read_into(Reading::default(), bytes, encoding, signal)
}

pub fn read_into(reading: Reading, bytes: &[u8], encoding: Encoding, signal: Signal) -> Result<Reading, SourceError> {
    let mut collector = Collector { reading, ..Collector::default() };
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
    /// The parent is another process's, which may not send its spans here.
    has_remote_parent: bool,
    dropped_attributes: u64,
    dropped_events: u64,
    /// An object, gathered from the attributes before the dialects read them.
    metadata: Value,
}

impl Raw {
    fn get(&self, names: &[&str]) -> &Value {
        self.attributes.field(names)
    }

    fn has_prefix(&self, prefix: &str) -> bool {
        self.attributes.as_object().is_some_and(|attributes| attributes.keys().any(|key| key.starts_with(prefix)))
    }

    fn has_trace_id(&self) -> bool {
        is_id(&self.trace_id, 32)
    }

    fn has_valid_ids(&self) -> bool {
        self.has_trace_id() && is_id(&self.span_id, 16)
    }

    fn has_parent(&self) -> bool {
        self.parent_id.bytes().any(|digit| digit != b'0')
    }
}

fn is_id(id: &str, digits: usize) -> bool {
    id.len() == digits && id.bytes().all(|b| b.is_ascii_hexdigit()) && id.bytes().any(|b| b != b'0')
}

fn time(nanoseconds: u64) -> Time {
    Time::from_micros((nanoseconds / 1_000) as i64)
}

fn nanoseconds(time: Time) -> u64 {
    time.micros().unsigned_abs().saturating_mul(1_000)
}

fn says_parent_is_remote(flags: u64) -> bool {
    const KNOWN_AND_REMOTE: u64 = 0x300;
    flags & KNOWN_AND_REMOTE == KNOWN_AND_REMOTE
}
