//! The body of `POST /api/v1/spans`.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Reading, json};
use crate::trace::SpanUpdate;

#[derive(Deserialize)]
struct Body<'a> {
    #[serde(borrow)]
    spans: Vec<&'a RawValue>,
    #[serde(default)]
    heartbeats: Vec<String>,
}

/// The spans, and the ids of the turns that are only said to be alive. One bad span does not spoil the others.
pub fn read(bytes: &[u8]) -> Result<(Reading, Vec<String>), String> {
    let text = String::from_utf8_lossy(bytes);
    let body: Body = serde_json::from_str(text.trim_start_matches('\u{feff}'))
        .map_err(|error| format!("the body is not JSON of the form {{\"spans\": […]}}: {error}"))?;
    let mut reading = Reading { format: "native spans", ..Reading::default() };
    for (index, span) in body.spans.into_iter().enumerate() {
        match json::parse::<SpanUpdate>(span.get()) {
            // Only a person decides, and only the server forks.
            Ok(update) => reading.updates.push(SpanUpdate { decision: None, forked_from: None, ..update }),
            Err(error) => reading.skip(format!("spans[{index}]: {error}")),
        }
    }
    Ok((reading, body.heartbeats))
}
