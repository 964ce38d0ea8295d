//! The API's paths for turns and spans, whose ids may hold any character.

pub fn encode(text: &str) -> String {
    serde_urlencoded::to_string([("", text)]).unwrap_or_default().trim_start_matches('=').replace('+', "%20")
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
