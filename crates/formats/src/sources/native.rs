//! The body of `POST /api/v1/spans`.

use serde::Deserialize;
use serde_json::{Value, value::RawValue};
use trace::{Delta, Pause, SpanUpdate, Status};

use super::{Reading, SourceError};
use crate::{
    json::{self, Loose},
    weight::weight_of,
};

pub(super) const FORMAT: &str = "native spans";

#[derive(Deserialize)]
struct Body<'a> {
    #[serde(borrow)]
    spans: Vec<&'a RawValue>,
    #[serde(default)]
    heartbeats: Vec<String>,
    #[serde(default)]
    drafts: Vec<Delta>,
}

/// What a body says of running turns, beyond its spans.
pub struct Signs {
    /// The ids of the turns that are only said to be alive.
    pub heartbeats: Vec<String>,
    /// The whole text so far of running spans.
    pub drafts: Vec<Delta>,
}

/// One bad span does not spoil the others.
pub fn read(bytes: &[u8]) -> Result<(Reading, Signs), SourceError> {
    read_into(Reading::default(), bytes)
}

pub fn read_into(mut reading: Reading, bytes: &[u8]) -> Result<(Reading, Signs), SourceError> {
    reading.format = FORMAT;
    let text = crate::text::decode_lossy(bytes);
    let signs = read_body(&text, &mut reading)?;
    Ok((reading, signs))
}

pub(super) fn is_span(record: &Value) -> bool {
    record["turn_id"].is_string() && record["id"].is_string()
}

pub(super) fn is_body(record: &Value) -> bool {
    record["spans"][0].get("turn_id").is_some()
}

/// Each record of a file is a body or a lone span.
pub(super) fn read_records(records: Vec<&str>, reading: &mut Reading) {
    for (index, record) in records.into_iter().enumerate() {
        if read_body(record, reading).is_err() {
            read_span(record, &format!("record {}", index + 1), reading);
        }
    }
}

fn read_body(text: &str, reading: &mut Reading) -> Result<Signs, SourceError> {
    let body: Body = serde_json::from_str(text).map_err(SourceError::NativeBody)?;
    for (index, span) in body.spans.into_iter().enumerate() {
        read_span(span.get(), &format!("spans[{index}]"), reading);
    }
    Ok(Signs { heartbeats: body.heartbeats, drafts: body.drafts })
}

fn read_span(text: &str, place: &str, reading: &mut Reading) {
    // However little it says, an update has a place for each field.
    if !reading.has_room(2 * size_of::<SpanUpdate>() + weight_of(text.as_bytes())) {
        return;
    }
    let update =
        json::parse::<SpanUpdate>(text).or_else(|_| serde_json::from_str(&tidied(json::parse(text)?).to_string()));
    match update {
        Ok(update) => reading.updates.push(from_outside(update)),
        Err(error) => reading.skip(format!("{place}: {error}")),
    }
}

/// Takes names in any letter case, numbers written as text, and counts written as decimals.
fn tidied(mut span: Value) -> Value {
    for key in ["status", "kind"] {
        if let Some(Value::String(name)) = span.get_mut(key) {
            *name = name.trim().to_lowercase();
        }
    }
    for key in ["cost_usd", "input_cost_usd", "output_cost_usd", "credits", "ttft_ms"] {
        if let Some(amount) = span.get_mut(key)
            && let Some(number) = amount.number()
        {
            *amount = number.into();
        }
    }
    for count in span.get_mut("usage").and_then(Value::as_object_mut).into_iter().flat_map(|usage| usage.values_mut()) {
        if let Some(whole) = count.count().filter(|&whole| count.number() == Some(whole as f64)) {
            *count = whole.into();
        }
    }
    span
}

fn from_outside(mut update: SpanUpdate) -> SpanUpdate {
    if update.status == Some(Status::Paused) && update.pause.is_none() {
        // The Python package describes a function's parameters there.
        let schema = update.attributes.as_ref().and_then(|attributes| attributes.get("parameters")).cloned();
        update.pause = Some(Box::new(Pause { schema, ..Pause::default() }));
    }
    // Only a person decides, and only the server forks.
    SpanUpdate { decision: None, forked_from: None, test_run: None, ..update }
}
