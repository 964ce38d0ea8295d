//! The stored form of a record: `zstd(light JSON, newline, heavy part)`.
//!
//! The heavy part is JSON when small, and compressed together with the light part, so previews cost almost
//! nothing. When large it is `#` and the hashes of content-defined chunks, so a history that every model call
//! repeats is stored about once. The dictionary is part of the format: never edit it.

use std::{cell::RefCell, collections::HashMap, ops::Range};

use serde::{Serialize, de::DeserializeOwned};
use zstd::bulk::{Compressor, Decompressor};

use super::{
    Result, StoreError,
    db::{Arg, Connection, sql},
};

const DICTIONARY: &[u8] = include_bytes!("dictionary.txt");
const LARGEST_INLINE: usize = 8 * 1024;
const CHUNKED: u8 = b'#';
const HASH_BYTES: usize = 16;

/// A turn's number in the store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(pub(super) i64);

impl Key {
    const BITS: u32 = 24;

    /// The key of one of the turn's rows in `spans` or `search`.
    pub(super) fn row(self, number: usize) -> i64 {
        self.0 << Self::BITS | (number as i64 & ((1 << Self::BITS) - 1))
    }

    pub(super) fn rows(self) -> Range<i64> {
        self.row(0)..Key(self.0 + 1).row(0)
    }
}

impl From<Key> for Arg {
    fn from(key: Key) -> Self {
        key.0.into()
    }
}

thread_local! {
    static ZSTD: RefCell<Option<(Compressor<'static>, Decompressor<'static>)>> = const { RefCell::new(None) };
}

fn with_zstd<T>(work: impl FnOnce(&mut Compressor, &mut Decompressor) -> std::io::Result<T>) -> Result<T> {
    ZSTD.with_borrow_mut(|slot| {
        let (compressor, decompressor) = match slot {
            Some(pair) => pair,
            None => {
                slot.insert((Compressor::with_dictionary(3, DICTIONARY)?, Decompressor::with_dictionary(DICTIONARY)?))
            }
        };
        Ok(work(compressor, decompressor)?)
    })
}

pub fn compress(bytes: &[u8]) -> Result<Vec<u8>> {
    with_zstd(|compressor, _| compressor.compress(bytes))
}

pub fn decompress(body: &[u8]) -> Result<Vec<u8>> {
    let size = zstd::zstd_safe::get_frame_content_size(body).ok().flatten();
    let size = size.ok_or_else(|| StoreError::Damaged("a record is not a zstd frame".into()))?;
    with_zstd(|_, decompressor| decompressor.decompress(body, size as usize))
}

/// Chunks that packing produced, to be stored in the same transaction as the records that use them.
#[derive(Default)]
pub struct Chunks {
    pieces: HashMap<Vec<u8>, Vec<u8>>,
    uses: Vec<Vec<Arg>>,
}

impl Chunks {
    pub fn pack(&mut self, turn: Key, light: &impl Serialize, heavy: &impl Serialize) -> Result<Vec<u8>> {
        let mut record = Vec::with_capacity(LARGEST_INLINE);
        serde_json::to_writer(&mut record, light)?;
        record.push(b'\n');
        let start = record.len();
        serde_json::to_writer(&mut record, heavy)?;
        if record.len() - start > LARGEST_INLINE {
            let heavy = record.split_off(start);
            record.push(CHUNKED);
            for chunk in fastcdc::v2020::FastCDC::new(&heavy, 512, 2048, 16_384) {
                let piece = &heavy[chunk.offset..][..chunk.length];
                let hash = blake3::hash(piece).as_bytes()[..HASH_BYTES].to_vec();
                record.extend(&hash);
                self.uses.push(vec![turn.into(), hash.clone().into()]);
                self.pieces.entry(hash).or_insert_with(|| piece.to_vec());
            }
        }
        compress(&record)
    }

    pub async fn save(mut self, db: &mut Connection) -> Result<()> {
        let hashes = self.pieces.keys().map(|hash| hash.clone().into()).collect();
        for row in db.rows_in("SELECT hash FROM chunks WHERE hash IN", hashes, "").await? {
            self.pieces.remove(row.get::<&[u8]>(0)?);
        }
        let rows = self.pieces.into_iter().map(|(hash, piece)| Ok(vec![hash.into(), compress(&piece)?.into()]));
        db.insert(sql!("INSERT INTO chunks (hash, body) VALUES"), rows.collect::<Result<_>>()?, sql!("")).await?;
        db.insert(sql!("INSERT INTO chunk_uses (turn_key, hash) VALUES"), self.uses, sql!("ON CONFLICT DO NOTHING"))
            .await
    }
}

pub struct Record {
    bytes: Vec<u8>,
    light_len: usize,
}

impl Record {
    pub fn open(body: &[u8]) -> Result<Self> {
        let bytes = decompress(body)?;
        let light_len = bytes.iter().position(|&byte| byte == b'\n');
        Ok(Self { light_len: light_len.ok_or_else(|| StoreError::Damaged("a record has one part".into()))?, bytes })
    }

    pub fn light<T: DeserializeOwned>(&self) -> Result<T> {
        Ok(serde_json::from_slice(&self.bytes[..self.light_len])?)
    }

    pub async fn heavy<T: DeserializeOwned>(&self, db: &mut Connection) -> Result<T> {
        let heavy = &self.bytes[self.light_len + 1..];
        let Some(hashes) = heavy.strip_prefix(&[CHUNKED]) else { return Ok(serde_json::from_slice(heavy)?) };
        let wanted = hashes.chunks(HASH_BYTES).map(|hash| hash.to_vec().into()).collect();
        let rows = db.rows_in("SELECT hash, body FROM chunks WHERE hash IN", wanted, "").await?;
        let bodies =
            rows.iter().map(|row| Ok((row.get(0)?, row.get(1)?))).collect::<Result<HashMap<&[u8], &[u8]>>>()?;
        let mut whole = Vec::new();
        for hash in hashes.chunks(HASH_BYTES) {
            whole
                .extend(decompress(bodies.get(hash).ok_or_else(|| StoreError::Damaged("a chunk is missing".into()))?)?);
        }
        Ok(serde_json::from_slice(&whole)?)
    }
}
