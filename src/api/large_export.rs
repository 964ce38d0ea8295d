//! Cuts one of our own exports into parts that can be imported one after another. Both kinds have a turn on each line.

use std::time::Duration;

use axum::{body::BodyDataStream, http::StatusCode};
use futures::StreamExt;

use super::{
    body::{LARGEST_FILE, LONGEST_PAUSE, too_large},
    error::{ApiError, Result},
};

const PART: usize = 8 << 20;
/// A refusal must not wait long for a body that may never be sent.
const WAIT_FOR_START: Duration = Duration::from_secs(2);
const JSONL_START: &[u8] = b"{\"agent_steps\"";
const OTLP_START: &[u8] = b"{\"resourceSpans\":[\n";
const OTLP_END: &[u8] = b"]}";

pub struct Parts {
    chunks: BodyDataStream,
    pending: Vec<u8>,
    is_otlp: bool,
}

impl Parts {
    /// Refuses any other file, which could only be read whole.
    pub async fn open(chunks: BodyDataStream) -> Result<Self> {
        let mut parts = Self { chunks, pending: Vec::new(), is_otlp: false };
        let read_start = async {
            while parts.pending.len() < OTLP_START.len() && parts.read_more().await.is_ok_and(|more| more.is_some()) {}
        };
        tokio::time::timeout(WAIT_FOR_START, read_start).await.ok();
        parts.is_otlp = parts.pending.starts_with(OTLP_START);
        if parts.is_otlp {
            parts.pending.drain(..OTLP_START.len());
        } else if !parts.pending.starts_with(JSONL_START) {
            return Err(too_large(LARGEST_FILE));
        }
        Ok(parts)
    }

    /// Returns where the new bytes begin, or `None` at the end.
    async fn read_more(&mut self) -> Result<Option<usize>> {
        let stalled = |_| ApiError::new(StatusCode::REQUEST_TIMEOUT, "the body stopped arriving");
        let Some(chunk) = tokio::time::timeout(LONGEST_PAUSE, self.chunks.next()).await.map_err(stalled)? else {
            return Ok(None);
        };
        let start = self.pending.len();
        self.pending.extend(chunk.map_err(|error| ApiError::invalid(format!("the body was cut off: {error}")))?);
        if self.pending.len() > LARGEST_FILE { Err(too_large(LARGEST_FILE)) } else { Ok(Some(start)) }
    }

    /// Each part is a file of its own.
    pub async fn next(&mut self) -> Result<Option<Vec<u8>>> {
        let mut rest = Vec::new();
        while let Some(start) = self.read_more().await? {
            let line_end = self.pending[start..].iter().rposition(|&byte| byte == b'\n');
            if let Some(end) = line_end.filter(|_| self.pending.len() >= PART) {
                if self.pending[..start + end].trim_ascii().is_empty() {
                    self.pending.drain(..start + end);
                    continue;
                }
                rest = self.pending.split_off(start + end + 1);
                break;
            }
        }
        let part = std::mem::replace(&mut self.pending, rest);
        let lines = part.trim_ascii();
        if !self.is_otlp {
            return Ok((!lines.is_empty()).then_some(part));
        }
        let is_closed = lines == OTLP_END || lines.ends_with(b"\n]}");
        let turns =
            if is_closed { &lines[..lines.len() - OTLP_END.len()] } else { lines.strip_suffix(b",").unwrap_or(lines) };
        Ok((!turns.is_empty()).then(|| [OTLP_START, turns, OTLP_END].concat()))
    }
}
