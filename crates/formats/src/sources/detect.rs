//! Recognises a file by its content, and hands its records to the reader of that format.

use std::borrow::Cow;

use serde_json::Value;
use trace::Time;

use super::{Reading, SourceError, ag_ui, agno, aixplain, archive, native, otlp, records};
use crate::{json, python_literal, text};

/// Records looked at to tell the format.
const RECORDS_PROBED: usize = 20;
const BYTES_PROBED: usize = 64 << 10;
const DEPTH_PROBED: usize = 16;

/// `now` dates what carries no time of its own.
pub fn read_file(bytes: &[u8], now: Time) -> Result<Reading, SourceError> {
    read_file_into(Reading::default(), bytes, now)
}

pub fn read_file_into(mut reading: Reading, bytes: &[u8], now: Time) -> Result<Reading, SourceError> {
    reading.expect_file(bytes);
    if otlp::read_protobuf_file(bytes, &mut reading) {
        return Ok(reading);
    }
    let text = text::decode(without_cut_character(bytes))?;
    // A stream that was captured from a terminal may carry its colours.
    let text = if text.contains('\u{1b}') { Cow::from(anstream::adapter::strip_str(&text).to_string()) } else { text };
    if text.trim().is_empty() {
        return Err(SourceError::Empty);
    }
    let reading = read_text(reading, &text, now)?;
    if reading.has_read_nothing() {
        let cause = reading.problems.first().map_or("it holds no spans", String::as_str);
        return Err(SourceError::NoSpans { format: reading.format, cause: cause.into() });
    }
    Ok(reading)
}

/// A log that is still being written may end within a character.
fn without_cut_character(bytes: &[u8]) -> &[u8] {
    match str::from_utf8(bytes) {
        Err(error) if error.error_len().is_none() => &bytes[..error.valid_up_to()],
        _ => bytes,
    }
}

/// Parsed whole, a large record could fill memory before its format is known.
fn parse_start(record: &str) -> Option<Value> {
    if record.len() <= BYTES_PROBED {
        return json::parse(record).ok();
    }
    json::parse(&json::closed_after_last_whole(&record[..record.floor_char_boundary(BYTES_PROBED)], DEPTH_PROBED)?).ok()
}

fn is_native(record: &Value) -> bool {
    native::is_body(record) || native::is_span(record)
}

fn read_text(mut reading: Reading, text: &str, now: Time) -> Result<Reading, SourceError> {
    let events = records::with_whole_events(text);
    let json = json::without_nan(&events);
    let records = records::records(&json, &mut reading);
    let first_records = || records.iter().copied().take(RECORDS_PROBED);
    let mut probed: Vec<Value> = first_records().filter_map(parse_start).collect();
    let is_read_in_parts = |record: &Value| archive::is_record(record) || otlp::is_request(record) || is_native(record);
    if !probed.iter().any(is_read_in_parts) && !otlp::is_cut_request(text) {
        if !reading.has_room_for(text.as_bytes()) {
            return Ok(Reading { format: "large", ..reading });
        }
        probed = first_records().filter_map(|record| json::parse(record).ok()).collect();
    }
    let any = |is: fn(&Value) -> bool| probed.iter().any(is);

    if any(archive::is_record) {
        reading.format = "agent-steps export";
        archive::read(records, &mut reading);
    } else if any(otlp::is_request) || records.is_empty() && otlp::is_cut_request(text) {
        reading.format = "OTLP";
        otlp::read_json_file(&records, text, &mut reading);
    } else if any(is_summary) {
        return Err(SourceError::Summary);
    } else if any(is_native) {
        reading.format = native::FORMAT;
        native::read_records(records, &mut reading);
    } else if any(otlp::is_jaeger_record) {
        otlp::read_jaeger_file(&values(records, &mut reading), &mut reading);
    } else if any(otlp::is_console_record) {
        otlp::read_console_file(&values(records, &mut reading), &mut reading);
    } else if any(otlp::is_botpress_record) {
        otlp::read_botpress_file(values(records, &mut reading), &mut reading);
    } else if any(ag_ui::is_event) {
        reading.format = "AG-UI";
        reading.updates = ag_ui::read(&values(records, &mut reading));
    } else if any(agno::is_event) {
        reading.format = "Agno";
        reading.updates = agno::read(&values(records, &mut reading));
    } else if any(aixplain::is_response) && (is_json(text) || !text.contains("Response(")) {
        reading.format = "aiXplain";
        reading.records = aixplain::read(values(records, &mut reading), now);
    } else if let Some(printed) = aixplain::parse_printed(text) {
        reading = Reading { format: "aiXplain", records: aixplain::read(printed?, now), ..Reading::default() };
    } else if let Some(events) = printed_events(text) {
        reading = Reading { format: "Agno", updates: agno::read(&events), ..Reading::default() };
    } else {
        let cause = reading.problems.into_iter().next().filter(|_| is_json(text));
        return Err(cause.map_or(SourceError::UnknownFormat, SourceError::BrokenJson));
    }
    Ok(reading)
}

fn is_json(text: &str) -> bool {
    text.trim_start().starts_with(['{', '['])
}

/// A turn or a list of turns as the API serves them, with previews in place of payloads.
fn is_summary(record: &Value) -> bool {
    let turn = record["turns"].get(0).unwrap_or(record);
    turn.get("span_count").is_some() && turn.get("revision").is_some()
}

fn values(records: Vec<&str>, reading: &mut Reading) -> Vec<Value> {
    let parse = |(index, record)| {
        json::parse(record).map_err(|error| reading.skip(format!("record {}: {error}", index + 1))).ok()
    };
    records.into_iter().enumerate().filter_map(parse).collect()
}

/// Agno events that were printed as Python dicts, one after another.
fn printed_events(text: &str) -> Option<Vec<Value>> {
    let mut events = Vec::new();
    let mut rest = &text[text.find(['{', '['])?..];
    while let Ok((value, after)) = python_literal::parse_start(rest) {
        match value {
            Value::Array(listed) => events.extend(listed),
            one => events.push(one),
        }
        rest = after;
    }
    Some(events).filter(|events| events.iter().any(agno::is_event))
}
