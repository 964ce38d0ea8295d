//! The stored form of a record: `zstd(light JSON, newline, heavy part)`.
//!
//! The heavy part is JSON when small, and compressed together with the light part, so previews cost almost nothing.
//! When large it is a reference to chunks.
//!
//! A span that was compressed ahead of its commit has its revision after the frame, as four little-endian bytes.

use std::borrow::Cow;

use formats::weight::weight_of;
use serde::{Serialize, de::DeserializeOwned};
use trace::{Marks, PackedBytes, Payload, Span};

use super::{
    Result, StoreError,
    chunks::{self, Chunks},
    codec::{Key, compress, decompress, split_frame},
    db::Connection,
};
use crate::memory::wait_for_room;

const LARGEST_INLINE: usize = 8 * 1024;

fn start_with(light: &impl Serialize) -> Result<Vec<u8>> {
    let mut record = Vec::with_capacity(LARGEST_INLINE);
    serde_json::to_writer(&mut record, light)?;
    record.push(b'\n');
    Ok(record)
}

pub fn pack(chunks: &mut Chunks, turn: Key, light: &impl Serialize, heavy_json: &[u8]) -> Result<Vec<u8>> {
    let mut record = start_with(light)?;
    if heavy_json.len() > LARGEST_INLINE {
        record.extend(chunks.add(turn, heavy_json));
    } else {
        record.extend(heavy_json);
    }
    compress(&record)
}

pub(super) fn pack_ahead(span: &Span, marks: Marks, payload: &Payload) -> PackedBytes {
    let mut record = start_with(&(marks, span)).expect("a span's keys are all strings");
    let heavy_start = record.len();
    serde_json::to_writer(&mut record, payload).expect("a payload's keys are all strings");
    if record.len() - heavy_start <= LARGEST_INLINE
        && let Ok(frame) = compress(&record)
    {
        return PackedBytes::Record(frame);
    }
    record.drain(..heavy_start);
    record.shrink_to_fit();
    PackedBytes::Json(record)
}

/// For a span that was packed ahead, and turns out to need its payload's values.
pub fn unpacked_payload(packed: &PackedBytes) -> Result<Payload> {
    Ok(match packed {
        PackedBytes::Record(body) => serde_json::from_slice(Record::open(body)?.stored_heavy())?,
        PackedBytes::Json(json) => serde_json::from_slice(json)?,
    })
}

/// Completes a record that was [packed ahead](pack_ahead).
pub(super) fn with_revision(record: &[u8], revision: u32) -> Vec<u8> {
    [record, &revision.to_le_bytes()].concat()
}

pub struct Record {
    bytes: Vec<u8>,
    light_len: usize,
    revision: Option<u32>,
}

impl Record {
    pub(super) fn open(body: &[u8]) -> Result<Self> {
        let (frame, rest) = split_frame(body)?;
        let revision = match *rest {
            [] => None,
            [a, b, c, d] => Some(u32::from_le_bytes([a, b, c, d])),
            _ => return Err(StoreError::Damaged("a record has bytes left over".into())),
        };
        let bytes = decompress(frame)?;
        let light_len = bytes.iter().position(|&byte| byte == b'\n');
        Ok(Self {
            light_len: light_len.ok_or_else(|| StoreError::Damaged("a record has one part".into()))?,
            bytes,
            revision,
        })
    }

    pub(super) fn span(&self) -> Result<(Marks, Span)> {
        let (marks, mut span): (Marks, Span) = serde_json::from_slice(&self.bytes[..self.light_len])?;
        span.revision = self.revision.unwrap_or(span.revision);
        Ok((marks, span))
    }

    fn stored_heavy(&self) -> &[u8] {
        &self.bytes[self.light_len + 1..]
    }

    /// Packed again, with the heavy part left as it is.
    pub(super) fn with_light(&self, light: &impl Serialize) -> Result<Vec<u8>> {
        compress(&[&start_with(light)?, self.stored_heavy()].concat())
    }

    pub(super) fn is_chunked(&self) -> bool {
        chunks::is_reference(self.stored_heavy())
    }

    pub(super) async fn heavy_json(&self, db: &mut Connection) -> Result<Cow<'_, [u8]>> {
        Ok(if self.is_chunked() {
            chunks::read(db, self.stored_heavy()).await?.into()
        } else {
            self.stored_heavy().into()
        })
    }

    pub(super) async fn heavy<T: DeserializeOwned>(&self, db: &mut Connection) -> Result<T> {
        parse(&self.heavy_json(db).await?).await
    }
}

/// Once there is room for it.
pub(super) async fn parse<T: DeserializeOwned>(json: &[u8]) -> Result<T> {
    wait_for_room(weight_of(json)).await?;
    Ok(serde_json::from_slice(json)?)
}
