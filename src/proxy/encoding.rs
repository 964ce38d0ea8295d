//! Unpacks a compressed body as it arrives.

use std::io::{self, Write};

use axum::http::HeaderMap;
use flate2::write::{MultiGzDecoder, ZlibDecoder};

use super::headers;

/// Of a request or a reply, once unpacked. A larger one is passed on unread.
pub const LARGEST_BODY: usize = 64 << 20;

#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("its Content-Encoding, {0}, is not one that agent-steps knows")]
    Encoding(String),
    #[error("it cannot be unpacked: {0}")]
    Packing(#[from] io::Error),
    #[error("it is larger than {} MiB", LARGEST_BODY >> 20)]
    TooLarge,
    #[error("it is not the JSON that its API has: {0}")]
    Content(String),
}

/// Refuses to grow without end, as a few compressed bytes could make it.
#[derive(Default)]
pub struct Sink(Vec<u8>);

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() > LARGEST_BODY {
            return Err(io::Error::other(Unreadable::TooLarge));
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub enum Decoder {
    Identity,
    Gzip(Box<MultiGzDecoder<Sink>>),
    Deflate(Box<ZlibDecoder<Sink>>),
    Brotli(Box<brotli_decompressor::DecompressorWriter<Sink>>),
    Zstd(Box<zstd::stream::write::Decoder<'static, Sink>>),
}

impl Decoder {
    pub fn of(headers: &HeaderMap) -> Result<Self, Unreadable> {
        const BUFFER: usize = 4_096;
        let sink = Sink::default();
        Ok(match headers::text(headers, "content-encoding").unwrap_or_default().to_lowercase().as_str() {
            "" | "identity" => Self::Identity,
            "gzip" | "x-gzip" => Self::Gzip(MultiGzDecoder::new(sink).into()),
            "deflate" => Self::Deflate(ZlibDecoder::new(sink).into()),
            "br" => Self::Brotli(brotli_decompressor::DecompressorWriter::new(sink, BUFFER).into()),
            "zstd" => Self::Zstd(zstd::stream::write::Decoder::new(sink)?.into()),
            other => return Err(Unreadable::Encoding(trace::shorten(other, 40))),
        })
    }

    pub fn push(&mut self, chunk: &[u8]) -> Result<Vec<u8>, Unreadable> {
        fn feed<W: Write>(decoder: &mut W, chunk: &[u8], sink: fn(&mut W) -> &mut Sink) -> Result<Vec<u8>, Unreadable> {
            decoder.write_all(chunk)?;
            decoder.flush()?;
            Ok(std::mem::take(&mut sink(decoder).0))
        }
        match self {
            Self::Identity => Ok(chunk.into()),
            Self::Gzip(decoder) => feed(&mut **decoder, chunk, MultiGzDecoder::get_mut),
            Self::Deflate(decoder) => feed(&mut **decoder, chunk, ZlibDecoder::get_mut),
            Self::Brotli(decoder) => feed(&mut **decoder, chunk, brotli_decompressor::DecompressorWriter::get_mut),
            Self::Zstd(decoder) => feed(&mut **decoder, chunk, zstd::stream::write::Decoder::get_mut),
        }
    }
}
