//! Recognises a file by its content, and cuts it into the records that its reader takes.

use serde_json::{Value, value::RawValue};
use trace::Time;

use super::{Reading, ag_ui, agno, aixplain, archive, json, native, otlp, python_literal};

const FORMATS: &str = "OTLP (protobuf or JSON), Agno event logs, audit logs and SSE dumps, AG-UI streams, aiXplain \
    responses (JSON or printed by Python), native spans, and agent-steps JSONL exports";
/// Records looked at to tell the format.
const RECORDS_PROBED: usize = 20;

/// `now` dates what carries no time of its own.
pub fn read_file(bytes: &[u8], now: Time) -> Result<Reading, String> {
    if let Some(reading) = otlp::read_protobuf_file(bytes) {
        return Ok(reading);
    }
    let text = String::from_utf8_lossy(bytes);
    // A stream that was captured from a terminal may carry its colours.
    let text = if text.contains('\u{1b}') { anstream::adapter::strip_str(&text).to_string().into() } else { text };
    let text = text.trim_start_matches('\u{feff}');
    if text.trim().is_empty() {
        return Err(format!("the file is empty. The formats are: {FORMATS}"));
    }
    let mut reading = Reading::default();
    let json = json::without_nan(text);
    let records = records(&json, &mut reading);
    let probed: Vec<Value> =
        records.iter().take(RECORDS_PROBED).filter_map(|record| json::parse(record).ok()).collect();
    let any = |is: &dyn Fn(&Value) -> bool| probed.iter().any(is);

    if any(&|record| record.get(archive::MARKER).is_some()) {
        reading.format = "agent-steps export";
        archive::read(records, &mut reading);
    } else if any(&otlp::is_request) || records.is_empty() && otlp::is_cut_request(text) {
        reading.format = "OTLP";
        otlp::read_json_file(&records, text, &mut reading);
    } else if any(&ag_ui::is_event) {
        reading.format = "AG-UI";
        reading.updates = ag_ui::read(&values(records, &mut reading));
    } else if any(&agno::is_event) {
        reading.format = "Agno";
        reading.updates = agno::read(&values(records, &mut reading));
    } else if any(&aixplain::is_response) {
        reading.format = "aiXplain";
        reading.records = aixplain::read(values(records, &mut reading), now);
    } else if any(&|record| record["spans"][0].get("turn_id").is_some()) {
        reading.format = native::FORMAT;
        for record in records {
            if let Err(problem) = native::read_body(record, &mut reading) {
                reading.skip(problem);
            }
        }
    } else if let Some(printed) = aixplain::parse_printed(text) {
        let printed = printed.map_err(|cause| format!("this looks like an aiXplain response, but {cause}"))?;
        reading = Reading { format: "aiXplain", records: aixplain::read(printed, now), ..Reading::default() };
    } else if let Some(events) = printed_events(text) {
        reading = Reading { format: "Agno", updates: agno::read(&events), ..Reading::default() };
    } else if bytes.starts_with(b"\xff\xfe") || bytes.starts_with(b"\xfe\xff") {
        return Err("the file is UTF-16; save it as UTF-8".into());
    } else {
        let cause =
            reading.problems.first().filter(|_| text.trim_start().starts_with(['{', '['])).map(|p| format!(" ({p})"));
        return Err(format!(
            "the file is in no format that can be imported{}. The formats are: {FORMATS}",
            cause.unwrap_or_default()
        ));
    }
    if reading.updates.is_empty() && reading.records.is_empty() {
        let cause = reading.problems.first().map_or("it holds no spans", String::as_str);
        return Err(format!("nothing could be read from this {} file: {cause}", reading.format));
    }
    Ok(reading)
}

fn values(records: Vec<&str>, reading: &mut Reading) -> Vec<Value> {
    let parse = |(index, record)| {
        json::parse(record).map_err(|error| reading.skip(format!("record {}: {error}", index + 1))).ok()
    };
    records.into_iter().enumerate().filter_map(parse).collect()
}

/// The JSON objects in a document, a list, JSON lines or an SSE dump. What is whole is kept, whatever follows.
pub(super) fn records<'a>(text: &'a str, reading: &mut Reading) -> Vec<&'a str> {
    let (mut records, mut rest) = (Vec::new(), text);
    let mut lines = (1, 0);
    loop {
        rest = rest.trim_start_matches(|c: char| c.is_whitespace() || "[],\u{feff}".contains(c));
        if let Some(data) = rest.strip_prefix("data:") {
            rest = data;
            continue;
        }
        if rest.is_empty() {
            return records;
        }
        let mut stream = serde_json::Deserializer::from_str(rest).into_iter::<&RawValue>();
        match rest.starts_with('{').then(|| stream.next()).flatten() {
            Some(Ok(record)) => {
                records.push(record.get());
                rest = &rest[stream.byte_offset()..];
                continue;
            }
            Some(Err(error)) => {
                let offset = text.len() - rest.len();
                lines = (lines.0 + text[lines.1..offset].matches('\n').count(), offset);
                if error.is_eof() {
                    reading.skip(format!("the file is cut off in the record that starts on line {}", lines.0));
                    return records;
                }
                reading.skip(format!("line {} is not valid JSON", lines.0 + error.line().saturating_sub(1)));
                // Go on from where it went wrong, so that no text is scanned twice.
                let wrong_line =
                    rest.match_indices('\n').nth(error.line().saturating_sub(2)).filter(|_| error.line() > 1);
                if let Some((newline, _)) = wrong_line {
                    rest = &rest[newline..];
                    continue;
                }
            }
            // A title, a comment, or an SSE field other than data.
            None => {}
        }
        rest = rest.split_once(['\n', '\r']).map_or("", |(_, next)| next);
    }
}

/// Agno events that were printed as Python dicts, one after another.
fn printed_events(text: &str) -> Option<Vec<Value>> {
    let (mut events, mut rest) = (Vec::new(), &text[text.find(['{', '['])?..]);
    while let Ok((value, after)) = python_literal::parse_start(rest) {
        events.extend(if let Value::Array(listed) = value { listed } else { vec![value] });
        rest = after;
    }
    events.iter().any(agno::is_event).then_some(events)
}
