//! Reading request bodies within limits of size, time and total memory.

use std::{io::Read, sync::Arc, time::Duration};

use axum::{
    body::Body,
    extract::{FromRef, FromRequest, Request},
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Response},
};
use flate2::read::{MultiGzDecoder, ZlibDecoder};
use futures::StreamExt;
use serde::de::DeserializeOwned;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::error::{ApiError, Result};
use crate::live::LiveError;

pub const LARGEST_BODY: usize = 64 << 20;
pub const LARGEST_FILE: usize = 256 << 20;
/// Bytes of all the bodies being handled at once.
const BUDGET: usize = 2 * LARGEST_FILE;
pub const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

#[derive(Clone)]
pub struct Budget(Arc<Semaphore>);

impl Default for Budget {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(BUDGET)))
    }
}

/// A body, which counts against the budget for as long as it is held.
#[derive(Default)]
pub struct Received {
    pub bytes: Vec<u8>,
    permits: Vec<OwnedSemaphorePermit>,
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

impl Budget {
    fn extend(&self, received: &mut Received, bytes: &[u8], limit: usize) -> Result<()> {
        if received.bytes.len() + bytes.len() > limit {
            return Err(too_large(limit));
        }
        received
            .permits
            .push(self.0.clone().try_acquire_many_owned(bytes.len() as u32).map_err(|_| LiveError::Overloaded)?);
        received.bytes.extend(bytes);
        Ok(())
    }

    /// Unpacks what is compressed, whether a header says so or it is a `.gz` file.
    pub async fn read(&self, headers: &HeaderMap, body: Body, limit: usize) -> Result<Received> {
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
        let mut received = Received::default();
        let mut chunks = body.into_data_stream();
        let stalled = |_| ApiError::new(StatusCode::REQUEST_TIMEOUT, "the body stopped arriving");
        while let Some(chunk) = tokio::time::timeout(LONGEST_PAUSE, chunks.next()).await.map_err(stalled)? {
            self.extend(
                &mut received,
                &chunk.map_err(|error| ApiError::invalid(format!("the body was cut off: {error}")))?,
                limit,
            )?;
        }
        if encoding == "identity" && !received.bytes.starts_with(&GZIP_MAGIC) {
            return Ok(received);
        }
        let budget = self.clone();
        let unpack = move || match encoding.as_str() {
            "deflate" => budget.unpack(ZlibDecoder::new(received.bytes.as_slice()), "deflate", limit),
            _ => budget.unpack(MultiGzDecoder::new(received.bytes.as_slice()), "gzip", limit),
        };
        blocking(unpack).await?
    }

    fn unpack(&self, mut decoder: impl Read, encoding: &str, limit: usize) -> Result<Received> {
        let mut buffer = vec![0; 1 << 16];
        let mut received = Received::default();
        loop {
            match decoder
                .read(&mut buffer)
                .map_err(|error| ApiError::invalid(format!("the body is not valid {encoding}: {error}")))?
            {
                0 => return Ok(received),
                count => self.extend(&mut received, &buffer[..count], limit)?,
            }
        }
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

impl<T: DeserializeOwned, S: Sync> FromRequest<S> for JsonBody<T>
where
    Budget: FromRef<S>,
{
    type Rejection = ApiError;

    async fn from_request(request: Request, state: &S) -> Result<Self> {
        let (parts, body) = request.into_parts();
        let received = Budget::from_ref(state).read(&parts.headers, body, LARGEST_BODY).await?;
        let json = formats::text::decode(&received.bytes)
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
