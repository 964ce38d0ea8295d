//! Cuts a stream of server-sent events into its events, and keeps each one's bytes as they came.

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
        for piece in chunk.split_inclusive(|&byte| byte == b'\n') {
            self.partial.extend(piece);
            if matches!(&self.partial[self.line_start..], b"\n" | b"\r\n") {
                events.push(std::mem::take(&mut self.partial));
                self.line_start = 0;
            } else if piece.ends_with(b"\n") {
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

/// Empty for a comment.
pub fn event_data(event: &[u8]) -> String {
    let text = crate::text::decode_lossy(event);
    let lines: Vec<&str> = text.lines().filter_map(|line| line.strip_prefix("data:")).collect();
    lines.join("\n")
}
