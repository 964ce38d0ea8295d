//! Spans as the `ConsoleSpanExporter` of OpenTelemetry's Python SDK prints them.

use serde_json::Value;

use super::{Collector, Raw, SPAN_KINDS, nanoseconds};
use crate::{
    json::{self, Loose},
    sources::Reading,
};

pub fn is_console_record(record: &Value) -> bool {
    record["context"]["span_id"].is_string() && record.get("start_time").is_some()
}

fn id(id: &Value) -> String {
    id.as_str().unwrap_or_default().trim_start_matches("0x").to_ascii_lowercase()
}

/// A span, an event or a link.
fn raw(item: &Value) -> Raw {
    let time = |names: &[&str]| json::time(item.field(names)).map_or(0, nanoseconds);
    let kind = item["kind"].as_str().unwrap_or_default().trim_start_matches("SpanKind.").to_lowercase();
    Raw {
        trace_id: id(&item["context"]["trace_id"]),
        span_id: id(&item["context"]["span_id"]),
        parent_id: id(&item["parent_id"]),
        name: item["name"].text().unwrap_or_default(),
        start_ns: time(&["start_time", "timestamp"]),
        end_ns: time(&["end_time"]),
        failed: item["status"]["status_code"] == "ERROR",
        status_message: item["status"]["description"].text().unwrap_or_default(),
        attributes: item["attributes"].as_object().cloned().unwrap_or_default().into(),
        events: item["events"].items().iter().map(raw).collect(),
        links: item["links"].items().iter().map(raw).collect(),
        kind: SPAN_KINDS.iter().position(|name| *name == kind).unwrap_or(0),
        ..Raw::default()
    }
}

/// The program's own output may lie among them.
pub fn read_console_file(records: &[Value], reading: &mut Reading) {
    let mut collector = Collector { reading: std::mem::take(reading), ..Collector::default() };
    for record in records.iter().filter(|record| is_console_record(record)) {
        collector.resource = record["resource"].get("attributes").unwrap_or(&record["resource"]).clone();
        collector.span(raw(record));
    }
    *reading = Reading { format: "OpenTelemetry console output", ..collector.finish() };
}
