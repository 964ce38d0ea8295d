//! Cuts a stream of server-sent events into its events, and keeps each one's bytes as they came.

use serde_json::json;

use super::ServerError;

#[derive(Default)]
pub struct EventSplitter {
    /// The bytes of an event that has not ended yet.
    partial: Vec<u8>,
    line_start: usize,
}

impl EventSplitter {
    /// The events that this chunk ends, each with the blank line after it.
    pub fn push(&mut self, chunk: &[u8]) -> Vec<Vec<u8>> {
        let mut events = Vec::new();
        for line in chunk.split_inclusive(|&byte| byte == b'\n' || byte == b'\r') {
            self.partial.extend(line);
            let is_blank = matches!(&self.partial[self.line_start..], b"\n" | b"\r\n");
            // Two carriage returns in a row can only be a line's end and a blank line.
            if is_blank || self.partial.ends_with(b"\r\r") {
                events.push(std::mem::take(&mut self.partial));
                self.line_start = 0;
            } else if line.ends_with(b"\n") {
                self.line_start = self.partial.len();
            }
        }
        events
    }

    pub fn partial(&self) -> &[u8] {
        &self.partial
    }

    /// Some servers leave out the last blank line.
    pub fn finish(&mut self) -> Vec<u8> {
        std::mem::take(self).partial
    }
}

fn field<'a>(event: &'a str, name: &str) -> Vec<&'a str> {
    let lines = event.trim_start_matches('\u{feff}').split(['\r', '\n']);
    lines.filter_map(|line| line.strip_prefix(name)).collect()
}

/// As it was sent, whatever the event's name.
pub fn plain_data(event: &[u8]) -> String {
    field(&crate::text::decode_lossy(event), "data:").join("\n")
}

/// Empty for a comment. An error that the stream marks in its own way is given as the APIs' JSON has it.
pub fn event_data(event: &[u8]) -> String {
    let text = crate::text::decode_lossy(event);
    let field = |name: &str| field(&text, name);
    let (data, error) = (field("data:").join("\n"), field("error:").join("\n"));
    if !error.trim().is_empty() {
        as_error(&error)
    } else if field("event:").iter().any(|name| name.trim() == "error") {
        as_error(&data)
    } else {
        data
    }
}

fn as_error(said: &str) -> String {
    let error = serde_json::from_str(said).unwrap_or_else(|_| json!({"message": said.trim()}));
    if ServerError::within(&error).is_some() { said.into() } else { json!({"error": error}).to_string() }
}
