//! OTLP/JSON. Each span is parsed by itself, so that one cannot spoil the request.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::{Collector, Raw, SPAN_KINDS, Signal, says_parent_is_remote};
use crate::{
    json::{self, Loose},
    sources::{Reading, SourceError},
};

const VALUE_KINDS: [&str; 7] = ["string", "bool", "int", "double", "array", "kvlist", "bytes"];

#[derive(Deserialize)]
struct Request<'a> {
    #[serde(borrow, rename = "resourceSpans", alias = "resource_spans", alias = "resourceLogs", alias = "batches")]
    resources: Option<Vec<ResourceItems<'a>>>,
}

#[derive(Deserialize)]
struct ResourceItems<'a> {
    #[serde(borrow)]
    resource: Option<&'a RawValue>,
    #[serde(borrow, rename = "scopeSpans", alias = "scope_spans", alias = "scopeLogs")]
    #[serde(alias = "instrumentationLibrarySpans", alias = "instrumentation_library_spans")]
    scopes: Option<Vec<ScopeItems<'a>>>,
}

#[derive(Deserialize)]
struct ScopeItems<'a> {
    #[serde(borrow, alias = "instrumentationLibrary", alias = "instrumentation_library")]
    scope: Option<&'a RawValue>,
    #[serde(borrow)]
    spans: Option<Vec<&'a RawValue>>,
    #[serde(borrow, rename = "logRecords")]
    logs: Option<Vec<&'a RawValue>>,
}

fn value(any: &Value) -> Value {
    // OTLP asks a reader to ignore the fields that it does not know.
    let is_known = |(kind, inner): &(&String, &Value)| {
        let kind = kind.strip_suffix("Value").or(kind.strip_suffix("_value"));
        kind.is_some_and(|kind| VALUE_KINDS.contains(&kind)) && !inner.is_null()
    };
    let Some((kind, inner)) = any.as_object().and_then(|fields| fields.iter().find(is_known)) else {
        return Value::Null;
    };
    match kind.as_str() {
        "intValue" | "doubleValue" | "int_value" | "double_value" => {
            inner.as_str().and_then(|digits| digits.parse().ok()).map_or_else(|| inner.clone(), Value::Number)
        }
        "arrayValue" | "array_value" => inner["values"].items().iter().map(value).collect(),
        "kvlistValue" | "kvlist_value" => object(&inner["values"]),
        _ => inner.clone(),
    }
}

fn object(pairs: &Value) -> Value {
    pairs.items().iter().filter_map(|pair| Some((pair["key"].as_str()?, value(&pair["value"])))).collect()
}

fn span_kind(kind: &Value) -> usize {
    let named = || SPAN_KINDS.iter().position(|name| *kind == format!("SPAN_KIND_{}", name.to_uppercase()));
    kind.count().map(|number| number as usize).or_else(named).unwrap_or(0)
}

/// OTLP asks for hex, but protobuf's own JSON printers write base64.
fn hex_id(id: &str) -> String {
    let bytes = id.ends_with('=').then(|| BASE64_STANDARD.decode(id).ok()).flatten();
    bytes.map_or_else(|| id.to_ascii_lowercase(), hex::encode)
}

fn raw(item: &Value) -> Raw {
    let id = |names: &[&str]| hex_id(item.field(names).as_str().unwrap_or_default());
    let code = &item["status"]["code"];
    let mut attributes = object(&item["attributes"]);
    if let Some(body) = item.get("body") {
        attributes["body"] = value(body);
    }
    Raw {
        trace_id: id(&["traceId", "trace_id"]),
        span_id: id(&["spanId", "span_id"]),
        parent_id: id(&["parentSpanId", "parent_span_id"]),
        name: item.field(&["name", "eventName"]).text().unwrap_or_default(),
        start_ns: item
            .field(&["startTimeUnixNano", "timeUnixNano", "observedTimeUnixNano", "start_time_unix_nano"])
            .count()
            .unwrap_or(0),
        // An end that cannot be read is still an end.
        end_ns: item
            .field(&["endTimeUnixNano", "end_time_unix_nano"])
            .present()
            .map_or(0, |end| end.count().unwrap_or(1)),
        failed: code.count() == Some(2) || *code == "STATUS_CODE_ERROR",
        status_message: item["status"]["message"].text().unwrap_or_default(),
        attributes,
        events: item["events"].items().iter().map(raw).collect(),
        kind: span_kind(&item["kind"]),
        trace_state: item.field(&["traceState", "trace_state"]).text().unwrap_or_default(),
        links: item["links"].items().iter().map(raw).collect(),
        has_remote_parent: says_parent_is_remote(item["flags"].count().unwrap_or(0)),
        dropped_attributes: item.field(&["droppedAttributesCount", "dropped_attributes_count"]).count().unwrap_or(0),
        dropped_events: item.field(&["droppedEventsCount", "dropped_events_count"]).count().unwrap_or(0),
        ..Raw::default()
    }
}

fn parsed(json: Option<&RawValue>, collector: &mut Collector) -> Value {
    let text = json.map(RawValue::get).filter(|text| collector.reading.has_room_for(text.as_bytes()));
    text.and_then(|text| json::parse(text).ok()).unwrap_or_default()
}

pub(super) fn read(text: &str, collector: &mut Collector) -> Result<(), SourceError> {
    let request: Request = serde_json::from_str(text).map_err(SourceError::OtlpJson)?;
    for ResourceItems { resource, scopes } in request.resources.into_iter().flatten() {
        collector.resource = object(&parsed(resource, collector)["attributes"]);
        for ScopeItems { scope, spans, logs } in scopes.into_iter().flatten() {
            let scope = parsed(scope, collector)["name"].text().unwrap_or_default();
            let spans = spans.into_iter().flatten().map(|span| (span, Signal::Traces));
            for (item, signal) in spans.chain(logs.into_iter().flatten().map(|log| (log, Signal::Logs))) {
                if !collector.has_room_for(item.get().as_bytes(), signal) {
                    continue;
                }
                match json::parse::<Value>(item.get()) {
                    Ok(span) if signal == Signal::Traces => collector.span(Raw { scope: scope.clone(), ..raw(&span) }),
                    Ok(log) => collector.log(raw(&log)),
                    Err(error) => collector.reading.skip(format!("a record could not be parsed: {error}")),
                }
            }
        }
    }
    Ok(())
}

pub fn is_request(record: &Value) -> bool {
    ["resourceSpans", "resource_spans", "resourceLogs"].iter().any(|key| record.get(key).is_some())
        || record["batches"][0].field(&["scopeSpans", "instrumentationLibrarySpans"]).is_array()
}

pub fn is_cut_request(text: &str) -> bool {
    text.trim_start().strip_prefix('{').is_some_and(|rest| rest.trim_start().starts_with("\"resourceSpans\""))
}

/// `requests` are the whole ones in `text`. With none, the text is one request that is cut off.
pub fn read_json_file(requests: &[&str], text: &str, reading: &mut Reading) {
    let mut collector = Collector { reading: std::mem::take(reading), ..Collector::default() };
    /// Spans lie in the request, a list, a resource, a list, a scope and a list.
    const SPAN_DEPTH: usize = 6;
    let mended = requests.is_empty().then(|| json::closed_after_last_whole(text, SPAN_DEPTH)).flatten();
    for request in requests.iter().copied().chain(mended.as_deref()) {
        if let Err(problem) = read(request, &mut collector) {
            collector.reading.skip(problem.to_string());
        }
    }
    *reading = collector.finish();
}
