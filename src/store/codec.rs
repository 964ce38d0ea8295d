//! Turns' keys, and compression. The dictionary is part of the format: never edit it.

use std::{cell::RefCell, ops::Range};

use zstd::{
    bulk::{Compressor, Decompressor},
    zstd_safe::CParameter,
};

use super::{Result, StoreError, db::Arg};

/// The header holds entropy tables, which zstd's `ZDICT_finalizeDictionary` made from the records of the test
/// fixtures. Building tables for each small frame would take as long as all the rest of its compression. Frames that
/// were made with the text alone are read with it too.
const DICTIONARY: [&[u8]; 2] = [include_bytes!("dictionary_header.bin"), include_bytes!("dictionary.txt")];
const LEVEL: i32 = 1;
/// A frame that claims more has a damaged header.
const LARGEST_FRAME: u64 = 1 << 30;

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
                let dictionary = DICTIONARY.concat();
                let mut compressor = Compressor::with_dictionary(LEVEL, &dictionary)?;
                compressor.set_parameter(CParameter::ChecksumFlag(true))?;
                slot.insert((compressor, Decompressor::with_dictionary(&dictionary)?))
            }
        };
        Ok(work(compressor, decompressor)?)
    })
}

pub fn compress(bytes: &[u8]) -> Result<Vec<u8>> {
    let mut frame = with_zstd(|compressor, _| compressor.compress(bytes))?;
    // It has room for the worst case, and may wait in memory for its commit.
    frame.shrink_to_fit();
    Ok(frame)
}

/// The frame that the body starts with, and what follows it.
pub fn split_frame(body: &[u8]) -> Result<(&[u8], &[u8])> {
    let size = zstd::zstd_safe::find_frame_compressed_size(body).ok();
    size.and_then(|size| body.split_at_checked(size)).ok_or_else(not_a_frame)
}

fn not_a_frame() -> StoreError {
    StoreError::Damaged("a record is not a zstd frame".into())
}

pub fn decompress(body: &[u8]) -> Result<Vec<u8>> {
    let size = zstd::zstd_safe::get_frame_content_size(body).ok().flatten().filter(|&size| size <= LARGEST_FRAME);
    let size = size.ok_or_else(not_a_frame)?;
    with_zstd(|_, decompressor| decompressor.decompress(body, size as usize))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_that_was_made_with_the_text_alone_is_read() {
        let record =
            br#"{"input":{"messages":[{"role":"system","content":"You are a helpful assistant. Be brief."}]}}"#;
        let frame = Compressor::with_dictionary(3, DICTIONARY[1]).unwrap().compress(record).unwrap();
        assert!(frame.len() < record.len() / 2);
        assert_eq!(decompress(&frame).unwrap(), record);
    }
}
