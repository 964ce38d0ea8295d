//! The `.ndjson` files in which the Botpress runtime writes a record as each span starts, and another as it ends.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::{Collector, Raw};
use crate::{json::Loose, sources::Reading};

pub fn is_botpress_record(record: &Value) -> bool {
    (record["t"] == "start" || record["t"] == "end") && record["traceId"].is_string()
}

pub fn read_botpress_file(records: Vec<Value>, reading: &mut Reading) {
    // An end does not repeat all that its start said.
    let mut spans: Vec<Value> = Vec::new();
    let mut positions = HashMap::new();
    for record in records.into_iter().filter(is_botpress_record) {
        let at = *positions.entry((record["traceId"].text(), record["spanId"].text())).or_insert(spans.len());
        match spans.get_mut(at) {
            Some(span) => json_patch::merge(span, &record),
            None => spans.push(record),
        }
    }
    let mut collector = Collector { reading: std::mem::take(reading), ..Collector::default() };
    for span in spans {
        collector.resource = span["resource"].clone();
        collector.span(raw(&span));
    }
    *reading = Reading { format: "Botpress", ..collector.finish() };
}

fn raw(record: &Value) -> Raw {
    let text = |key: &str| record[key].text().unwrap_or_default();
    let attributes = record.field(&["attrs", "attributes"]);
    Raw {
        trace_id: text("traceId"),
        span_id: text("spanId"),
        parent_id: text("parentSpanId"),
        name: text("name"),
        start_ns: record.field(&["startNs", "timeNs"]).count().unwrap_or(0),
        end_ns: record["endNs"].count().unwrap_or(0),
        failed: record["status"]["code"] == 2,
        status_message: record["status"]["msg"].text().unwrap_or_default(),
        attributes: if attributes.is_object() { attributes.clone() } else { json!({}) },
        events: record["events"].items().iter().map(raw).collect(),
        scope: "adk".into(),
        ..Raw::default()
    }
}
