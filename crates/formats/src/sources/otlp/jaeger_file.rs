//! The JSON that Jaeger's page and API give.

use serde_json::Value;

use super::{Collector, Raw, SPAN_KINDS};
use crate::{json::Loose, sources::Reading};

fn traces(record: &Value) -> &[Value] {
    record["data"].as_array().map_or(std::slice::from_ref(record), Vec::as_slice)
}

pub fn is_jaeger_record(record: &Value) -> bool {
    traces(record).first().is_some_and(|trace| trace["spans"][0]["operationName"].is_string())
}

fn tags(tags: &Value) -> Value {
    tags.items().iter().filter_map(|tag| Some((tag["key"].as_str()?, tag["value"].clone()))).collect()
}

/// Jaeger leaves out leading zeros.
fn id(id: &Value, digits: usize) -> String {
    format!("{:0>digits$}", id.as_str().unwrap_or_default().to_ascii_lowercase())
}

fn nanoseconds(microseconds: &Value) -> u64 {
    microseconds.count().unwrap_or(0).saturating_mul(1_000)
}

fn event(log: &Value) -> Raw {
    let attributes = tags(&log["fields"]);
    let name = attributes["event"].text().unwrap_or_default();
    Raw { name, start_ns: nanoseconds(&log["timestamp"]), attributes, ..Raw::default() }
}

fn span(span: &Value) -> Raw {
    let attributes = tags(&span["tags"]);
    let references = span["references"].items();
    let parent = references.iter().find(|reference| reference["refType"] == "CHILD_OF");
    let start_ns = nanoseconds(&span["startTime"]);
    Raw {
        trace_id: id(&span["traceID"], 32),
        span_id: id(&span["spanID"], 16),
        parent_id: id(parent.map_or(&span["parentSpanID"], |parent| &parent["spanID"]), 16),
        name: span["operationName"].text().unwrap_or_default(),
        start_ns,
        end_ns: start_ns.saturating_add(nanoseconds(&span["duration"])),
        failed: attributes["error"] == true || attributes["otel.status_code"] == "ERROR",
        status_message: attributes["otel.status_description"].text().unwrap_or_default(),
        scope: attributes.field(&["otel.scope.name", "otel.library.name"]).text().unwrap_or_default(),
        kind: SPAN_KINDS.iter().position(|kind| attributes["span.kind"] == *kind).unwrap_or(0),
        events: span["logs"].items().iter().map(event).collect(),
        attributes,
        ..Raw::default()
    }
}

pub fn read_jaeger_file(records: &[Value], reading: &mut Reading) {
    let mut collector = Collector { reading: std::mem::take(reading), ..Collector::default() };
    for trace in records.iter().flat_map(traces) {
        for item in trace["spans"].items() {
            if item["startTime"].count().zip(item["duration"].count()).is_none() {
                collector.reading.skip("a span's `startTime` and `duration` must be numbers of microseconds".into());
                continue;
            }
            let listed = &trace["processes"][item["processID"].as_str().unwrap_or_default()];
            let process = item["process"].present().unwrap_or(listed);
            collector.resource = tags(&process["tags"]);
            collector.resource["service.name"] = process["serviceName"].clone();
            collector.span(span(item));
        }
    }
    *reading = Reading { format: "Jaeger", ..collector.finish() };
}
