//! Where a reply comes from: the upstream, or this process.

use axum::{
    Json,
    body::{Body, Bytes},
    http::{HeaderMap, HeaderValue, Method, StatusCode, header},
    response::{IntoResponse, Response},
};
use formats::wire::{Codec, Framing, Reply};
use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use serde_json::json;

use super::{headers, upstream::Upstream};
use crate::http::{relay_client_for, root_cause};

/// Why the proxy itself answers a request.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Refused {
    pub status: StatusCode,
    pub message: String,
}

impl Refused {
    pub fn new(status: StatusCode, message: impl ToString) -> Self {
        Self { status, message: message.to_string() }
    }
}

/// In the shape that every provider's SDK reads.
impl IntoResponse for Refused {
    fn into_response(self) -> Response {
        let message = format!("agent-steps: {}", self.message);
        let error = json!({"message": message, "type": "agent_steps_error", "code": self.status.as_u16()});
        (self.status, Json(json!({"error": error, "type": "error"}))).into_response()
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Broken(pub String);

pub type Chunks = BoxStream<'static, Result<Bytes, Broken>>;

pub struct Source {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub chunks: Chunks,
}

/// A request as it goes upstream, less its body.
#[derive(Clone)]
pub struct Target {
    pub upstream: Upstream,
    pub method: Method,
    pub path_and_query: String,
    pub headers: HeaderMap,
}

impl Target {
    pub fn url(&self) -> String {
        self.upstream.url(&self.path_and_query)
    }

    pub async fn send(&self, body: Option<reqwest::Body>) -> Result<Source, Refused> {
        let url = self.url();
        let unreachable = |cause: String| {
            let address = self.upstream.address();
            Refused::new(StatusCode::BAD_GATEWAY, format!("Cannot reach the model server at {address}: {cause}."))
        };
        let client = relay_client_for(&url).map_err(|error| unreachable(error.to_string()))?;
        let mut request = client.request(self.method.clone(), url).headers(self.headers.clone());
        if let Some(body) = body {
            request = request.body(body);
        }
        let response = request.send().await.map_err(|error| unreachable(root_cause(&error.without_url())))?;
        Ok(Source {
            status: response.status(),
            headers: headers::end_to_end(response.headers()),
            chunks: response.bytes_stream().map_err(|error| Broken(root_cause(&error))).boxed(),
        })
    }
}

/// What a client lacks of a reply, in the form that it asked for.
pub fn written(codec: &dyn Codec, framing: Framing, reply: &Reply, sent: &Reply) -> Bytes {
    match framing {
        Framing::Whole => codec.write_whole(reply).to_string().into(),
        Framing::List => json!([codec.write_whole(reply)]).to_string().into(),
        Framing::Events => {
            codec.write_events(reply, sent).iter().map(|event| event.to_text()).collect::<String>().into()
        }
    }
}

impl Source {
    pub fn of_reply(codec: &dyn Codec, framing: Framing, reply: &Reply) -> Self {
        let kind = if framing == Framing::Events { "text/event-stream" } else { "application/json" };
        let body = written(codec, framing, reply, &Reply::default());
        Self {
            status: StatusCode::OK,
            headers: HeaderMap::from_iter([(header::CONTENT_TYPE, HeaderValue::from_static(kind))]),
            chunks: futures::stream::iter([Ok(body)]).boxed(),
        }
    }
}

impl IntoResponse for Source {
    fn into_response(self) -> Response {
        let mut response = Response::new(Body::from_stream(self.chunks));
        *response.status_mut() = self.status;
        *response.headers_mut() = self.headers;
        response
    }
}
