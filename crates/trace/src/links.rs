//! The API's paths for turns and spans, whose ids may hold any character.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

pub fn encode(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED).to_string()
}

pub fn turn(turn_id: &str) -> String {
    format!("/api/v1/turns/{}", encode(turn_id))
}

pub fn span(turn_id: &str, span_id: &str) -> String {
    format!("{}/spans/{}", turn(turn_id), encode(span_id))
}

pub fn conversation(id: &str) -> String {
    format!("/api/v1/conversations/{}", encode(id))
}
