//! Turning a file's bytes into text.

use std::borrow::Cow;

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[error("it is neither UTF-8 nor UTF-16 with a byte-order mark; save it as UTF-8")]
pub struct UnknownEncoding;

/// Reads UTF-8, or UTF-16 where a byte-order mark says so. The mark is left out.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, UnknownEncoding> {
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(bytes);
    if is_damaged { Err(UnknownEncoding) } else { Ok(text) }
}
