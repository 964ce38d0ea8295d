//! Cuts one of our own exports into parts that can be imported one after another. Both kinds have records on lines.

use std::time::Duration;

use formats::sources::archive::FOLLOWING_LINE;

use super::{
    body::{LARGEST_FILE, Paced, Received, too_large},
    error::Result,
};

const PART: usize = 8 << 20;
/// A refusal must not wait long for a body that may never be sent.
const WAIT_FOR_START: Duration = Duration::from_secs(2);
const JSONL_START: &[u8] = b"{\"agent_steps\"";
const OTLP_START: &[u8] = b"{\"resourceSpans\":[\n";
const OTLP_END: &[u8] = b"]}";

pub struct Parts {
    chunks: Paced,
    pending: Received,
    is_otlp: bool,
}

fn joined(pieces: &[&[u8]]) -> Result<Received> {
    let mut whole = Received::default();
    pieces.iter().try_for_each(|piece| whole.extend(piece, LARGEST_FILE))?;
    Ok(whole)
}

impl Parts {
    /// Refuses any other file, which could only be read whole.
    pub async fn open(chunks: Paced) -> Result<Self> {
        let mut parts = Self { chunks, pending: Received::default(), is_otlp: false };
        let read_start = async {
            while parts.pending.bytes().len() < OTLP_START.len() && parts.read_more().await.unwrap_or(false) {}
        };
        tokio::time::timeout(WAIT_FOR_START, read_start).await.ok();
        if let Some(turns) = parts.pending.bytes().strip_prefix(OTLP_START) {
            parts.pending = joined(&[turns])?;
            parts.is_otlp = true;
        } else if !parts.pending.bytes().starts_with(JSONL_START) {
            return Err(too_large(LARGEST_FILE));
        }
        Ok(parts)
    }

    /// Returns false at the end.
    async fn read_more(&mut self) -> Result<bool> {
        let Some(chunk) = self.chunks.next().await? else { return Ok(false) };
        self.pending.extend(&chunk, LARGEST_FILE).map(|()| true)
    }

    /// Reads up to a line that stands on its own, or to the end. Returns where that is.
    async fn next_cut(&mut self) -> Result<usize> {
        let mut searched = PART;
        while self.read_more().await? {
            let bytes = self.pending.bytes();
            let end = bytes.len().saturating_sub(FOLLOWING_LINE.len());
            let is_cut =
                |&at: &usize| bytes[at - 1] == b'\n' && bytes[at] == b'{' && !bytes[at..].starts_with(FOLLOWING_LINE);
            if let Some(cut) = (searched..end).find(is_cut) {
                return Ok(cut);
            }
            searched = searched.max(end);
        }
        Ok(self.pending.bytes().len())
    }

    /// Each part is a file of its own.
    pub async fn next(&mut self) -> Result<Option<Received>> {
        loop {
            let cut = self.next_cut().await?;
            let pending = std::mem::take(&mut self.pending);
            let (part, rest) = pending.bytes().split_at(cut);
            self.pending = joined(&[rest])?;
            let mut lines = part.trim_ascii();
            if self.is_otlp {
                let is_closed = lines == OTLP_END || lines.ends_with(b"\n]}");
                lines = if is_closed {
                    &lines[..lines.len() - OTLP_END.len()]
                } else {
                    lines.strip_suffix(b",").unwrap_or(lines)
                };
            }
            match lines {
                [] if rest.is_empty() => return Ok(None),
                [] => {}
                _ if self.is_otlp => return joined(&[OTLP_START, lines, OTLP_END]).map(Some),
                _ => return joined(&[lines]).map(Some),
            }
        }
    }
}
