//! The body of `POST /api/v1/spans`.

use serde::Deserialize;
use serde_json::value::RawValue;
use trace::SpanUpdate;

use super::{Reading, json};

pub(super) const FORMAT: &str = "native spans";

#[derive(Deserialize)]
struct Body<'a> {
    #[serde(borrow)]
    spans: Vec<&'a RawValue>,
    #[serde(default)]
    heartbeats: Vec<String>,
}

/// The spans, and the ids of the turns that are only said to be alive. One bad span does not spoil the others.
pub fn read(bytes: &[u8]) -> Result<(Reading, Vec<String>), String> {
    let mut reading = Reading { format: FORMAT, ..Reading::default() };
    let heartbeats = read_body(String::from_utf8_lossy(bytes).trim_start_matches('\u{feff}'), &mut reading)?;
    Ok((reading, heartbeats))
}

pub(super) fn read_body(text: &str, reading: &mut Reading) -> Result<Vec<String>, String> {
    let body: Body = serde_json::from_str(text)
        .map_err(|error| format!("the body is not JSON of the form {{\"spans\": […]}}: {error}"))?;
    for (index, span) in body.spans.into_iter().enumerate() {
        match json::parse::<SpanUpdate>(span.get()) {
            // Only a person decides, and only the server forks.
            Ok(update) => reading.updates.push(SpanUpdate { decision: None, forked_from: None, ..update }),
            Err(error) => reading.skip(format!("spans[{index}]: {error}")),
        }
    }
    Ok(body.heartbeats)
}
