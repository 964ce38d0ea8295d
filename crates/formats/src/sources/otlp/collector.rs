//! Turns the spans and log records of one request, out of any encoding, into updates.

use serde_json::{Value, json};
use trace::{Kind, Object, SpanUpdate};

use super::{INTERNAL, READER_VERSION, Raw, SPAN_KINDS, Signal, dialects, export, logs::Logs, rereading, time};
use crate::{json::Loose, sources::Reading};

#[derive(Default)]
pub(super) struct Collector {
    pub reading: Reading,
    pub logs: Logs,
    pub resource: Value,
}

impl Collector {
    pub fn finish(mut self) -> Reading {
        self.reading.updates.extend(self.logs.into_updates());
        Reading { format: "OTLP", ..self.reading }
    }

    /// Log records are put together only at the end.
    pub fn has_room_for(&mut self, item: &[u8], signal: Signal) -> bool {
        match signal {
            Signal::Traces => self.reading.has_room_for(item),
            Signal::Logs => self.reading.has_room_to_keep(item),
        }
    }

    pub fn log(&mut self, log: Raw) {
        self.logs.add(log, &mut self.reading);
    }

    pub fn span(&mut self, mut raw: Raw) {
        if !raw.has_valid_ids() {
            let problem = "a span needs a trace id of 16 bytes and a span id of 8, in hex if sent as JSON";
            return self.reading.skip(problem.into());
        }
        let exported = exported(&raw);
        let is_read_by_older = exported.is_some() && raw.get(&[export::READER]).count() < Some(READER_VERSION.into());
        let (mut update, mut derived) = exported.map_or_else(|| dialects::interpret(&mut raw), |it| (it, Vec::new()));
        update.project = self.resource["service.name"].as_str().and_then(project);
        let environment = self.resource.field(&["deployment.environment.name", "deployment.environment"]).text();
        update.environment = environment.or(update.environment);
        update.release = self.resource["service.version"].text().or(update.release);
        update.attributes = Some(self.attributes(raw, &update));
        if is_read_by_older && rereading::has_otlp_attributes(&update) {
            derived = reread_export(&update);
        }
        self.reading.push_finished(update);
        self.reading.derived += derived.len();
        self.reading.updates.extend(derived);
    }

    /// The span's own attributes, and under `otel.` all else that OTLP said of it.
    fn attributes(&self, raw: Raw, update: &SpanUpdate) -> Object {
        let mut attributes = if let Value::Object(attributes) = raw.attributes { attributes } else { Object::new() };
        attributes.retain(|key, _| !key.starts_with(export::PREFIX));
        let mut add = |key: &str, value: Value| {
            if value != "" && value != json!([]) && !attributes.contains_key(key) {
                attributes.insert(key.into(), value);
            }
        };
        if update.name.as_ref() != Some(&raw.name) {
            add("otel.name", raw.name.into());
        }
        if let Some(&kind) = SPAN_KINDS.get(raw.kind).filter(|_| raw.kind > INTERNAL) {
            add("otel.kind", kind.into());
        }
        if raw.dropped_attributes > 0 {
            add("otel.dropped_attributes", raw.dropped_attributes.into());
        }
        let event =
            |event: Raw| json!({"name": event.name, "time": time(event.start_ns), "attributes": event.attributes});
        let link = |link: Raw| {
            json!({
                "trace_id": link.trace_id, "span_id": link.span_id, "trace_state": link.trace_state,
                "attributes": link.attributes,
            })
        };
        if raw.scope != export::SCOPE {
            add("otel.scope", raw.scope.into());
        }
        add("otel.trace_state", raw.trace_state.into());
        add("otel.events", raw.events.into_iter().map(event).collect());
        add("otel.links", raw.links.into_iter().map(link).collect());
        if update.parent_id.is_none() || raw.has_remote_parent {
            add("otel.resource", self.resource.clone());
        }
        attributes
    }
}

/// With no name given, SDKs send `unknown_service:` and the path of the program that runs them.
fn project(service: &str) -> Option<String> {
    let program = service.strip_prefix("unknown_service:").and_then(|path| path.rsplit(['/', '\\']).next());
    Some(program.unwrap_or(service).to_owned()).filter(|name| !name.is_empty())
}

/// A span that agent-steps exported says all there is to say, so no dialect adds to it.
fn exported(raw: &Raw) -> Option<SpanUpdate> {
    let native: SpanUpdate = serde_json::from_str(raw.get(&[export::NATIVE]).as_str()?).ok()?;
    Some(SpanUpdate {
        turn_id: raw.trace_id.clone(),
        id: raw.span_id.clone(),
        parent_id: Some(raw.parent_id.clone()).filter(|_| raw.has_parent()),
        started_at: Some(time(raw.start_ns)),
        ended_at: (raw.end_ns != 0).then(|| time(raw.end_ns)),
        decision: None,
        forked_from: None,
        test_run: None,
        ..native
    })
}

fn reread_export(exported: &SpanUpdate) -> Vec<SpanUpdate> {
    let mut exported = exported.clone();
    // The export calls every handler an agent, which its sender did not.
    if let (Some(Kind::Handler | Kind::Trigger), Some(attributes)) = (exported.kind, &mut exported.attributes) {
        attributes.shift_remove("gen_ai.operation.name");
    }
    rereading::reread(&exported)
}
