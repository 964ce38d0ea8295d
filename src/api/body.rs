//! Reading request bodies within limits of size, time and total memory.

use std::{
    io::Read,
    time::{Duration, Instant},
};

use axum::{
    body::{Body, BodyDataStream, Bytes},
    extract::{FromRequest, Request},
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Response},
};
use flate2::read::{MultiGzDecoder, ZlibDecoder};
use formats::{
    sources::TOO_HEAVY,
    weight::{HEAVIEST, weight_of},
};
use futures::StreamExt;
use serde::de::DeserializeOwned;

use super::error::{ApiError, Result};
use crate::memory::Share;

pub const LARGEST_BODY: usize = 64 << 20;
pub const LARGEST_FILE: usize = 256 << 20;
/// A body must bring this many bytes, or end, within each such wait.
pub const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const LEAST_BYTES: usize = 64 << 10;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// A body's chunks, as long as they come at the least rate.
pub struct Paced {
    chunks: BodyDataStream,
    waited: Duration,
    bytes: usize,
}

impl Paced {
    pub fn new(body: Body) -> Self {
        Self { chunks: body.into_data_stream(), waited: Duration::ZERO, bytes: 0 }
    }

    pub async fn next(&mut self) -> Result<Option<Bytes>> {
        let stalled = |_| {
            ApiError::new(StatusCode::REQUEST_TIMEOUT, "the body stopped arriving, or came at less than 64 KiB in 30 s")
        };
        let started = Instant::now();
        let chunk = tokio::time::timeout(LONGEST_PAUSE.saturating_sub(self.waited), self.chunks.next())
            .await
            .map_err(stalled)?;
        let chunk = chunk.transpose().map_err(|error| ApiError::invalid(format!("the body was cut off: {error}")))?;
        self.waited += started.elapsed();
        self.bytes += chunk.as_ref().map_or(0, Bytes::len);
        if self.bytes >= LEAST_BYTES {
            (self.waited, self.bytes) = (Duration::ZERO, 0);
        }
        Ok(chunk)
    }
}

/// Bytes that count against the memory of all requests for as long as they are held.
#[derive(Default)]
pub struct Received {
    bytes: Vec<u8>,
    memory: Share,
}

pub fn too_large(limit: usize) -> ApiError {
    ApiError::new(
        StatusCode::PAYLOAD_TOO_LARGE,
        format!(
            "the body is larger than {} MiB (once unpacked, if it is compressed); send it in smaller parts",
            limit >> 20
        ),
    )
}

impl Received {
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn extend(&mut self, bytes: &[u8], limit: usize) -> Result<()> {
        if self.bytes.len() + bytes.len() > limit {
            return Err(too_large(limit));
        }
        self.memory.add(bytes.len())?;
        self.bytes.extend(bytes);
        Ok(())
    }

    /// Unpacks what is compressed, whether a header says so or it is a `.gz` file.
    pub async fn read(headers: &HeaderMap, body: Body, limit: usize) -> Result<Self> {
        let header = |name| headers.get(name).and_then(|value| value.to_str().ok());
        let encoding = header(header::CONTENT_ENCODING).unwrap_or("identity").to_lowercase();
        if !["gzip", "deflate", "identity"].contains(&encoding.as_str()) {
            return Err(ApiError::new(
                StatusCode::UNSUPPORTED_MEDIA_TYPE,
                format!("the Content-Encoding {encoding} is not supported; use gzip, deflate or none"),
            ));
        }
        if header(header::CONTENT_LENGTH)
            .and_then(|length| length.parse::<usize>().ok())
            .is_some_and(|length| length > limit)
        {
            return Err(too_large(limit));
        }
        let mut received = Self::default();
        let mut chunks = Paced::new(body);
        while let Some(chunk) = chunks.next().await? {
            received.extend(&chunk, limit)?;
        }
        if encoding == "identity" && !received.bytes.starts_with(&GZIP_MAGIC) {
            return Ok(received);
        }
        let unpack = move || match encoding.as_str() {
            "deflate" => Self::unpack(ZlibDecoder::new(received.bytes()), "deflate", limit),
            _ => Self::unpack(MultiGzDecoder::new(received.bytes()), "gzip", limit),
        };
        blocking(unpack).await?
    }

    fn unpack(mut decoder: impl Read, encoding: &str, limit: usize) -> Result<Self> {
        let mut buffer = vec![0; 1 << 16];
        let mut received = Self::default();
        loop {
            match decoder
                .read(&mut buffer)
                .map_err(|error| ApiError::invalid(format!("the body is not valid {encoding}: {error}")))?
            {
                0 => return Ok(received),
                count => received.extend(&buffer[..count], limit)?,
            }
        }
    }

    /// For a body that is parsed whole. The room for that is held until the request ends.
    pub async fn read_json(headers: &HeaderMap, body: Body) -> Result<Vec<u8>> {
        let received = Self::read(headers, body, LARGEST_BODY).await?;
        let weight = weight_of(&received.bytes);
        if weight > HEAVIEST {
            return Err(ApiError::unreadable(TOO_HEAVY));
        }
        Share::current().add(weight)?;
        Ok(received.bytes)
    }
}

/// Keeps long parsing off the threads that serve live readers.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    let failed =
        |_| ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, "reading this hit a bug in agent-steps; see its log");
    tokio::task::spawn_blocking(work).await.map_err(failed)
}

/// JSON whatever the Content-Type, since the Origin check and not that header keeps other sites out.
pub struct JsonBody<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequest<S> for JsonBody<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, _: &S) -> Result<Self> {
        let (parts, body) = request.into_parts();
        let bytes = Received::read_json(&parts.headers, body).await?;
        let json = formats::text::decode(&bytes)
            .map_err(|error| ApiError::invalid(format!("the body cannot be read: {error}")))?;
        let parsed = serde_json::from_str(if json.is_empty() { "{}" } else { &json });
        parsed
            .map(Self)
            .map_err(|error| ApiError::invalid(format!("the body is not the JSON that this route takes: {error}")))
    }
}

pub fn json_bytes(bytes: Vec<u8>) -> Response {
    ([(header::CONTENT_TYPE, "application/json")], bytes).into_response()
}
