//! OTLP over gRPC. Each call is handed to the HTTP route for the same signal, so that the same tokens, limits and
//! durability apply. OTLP's calls are all unary, which leaves only a five-byte frame and a status to translate.

use axum::{
    Router,
    body::{Body, Bytes},
    extract::Request,
    http::{HeaderMap, HeaderValue, Method, StatusCode, Uri, header},
    response::{IntoResponse, Response},
    routing::post,
};
use futures::{StreamExt, stream};
use http_body_util::{BodyExt, Full};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use tower::ServiceExt;

use super::{body::LONGEST_PAUSE, error::ApiError};

const METHODS: [(&str, &str); 3] = [
    ("/opentelemetry.proto.collector.trace.v1.TraceService/Export", "/v1/traces"),
    ("/opentelemetry.proto.collector.logs.v1.LogsService/Export", "/v1/logs"),
    ("/opentelemetry.proto.collector.metrics.v1.MetricsService/Export", "/v1/metrics"),
];
/// A byte that says whether the message is compressed, and four of its length.
const FRAME_HEAD: usize = 5;
const CONTENT_TYPE: HeaderValue = HeaderValue::from_static("application/grpc");
const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');

/// `http` must hold the OTLP routes behind their guard.
pub fn routes(http: &Router) -> Router {
    METHODS.into_iter().fold(Router::new(), |router, (method, route)| {
        let http = http.clone();
        router.route(method, post(async move |call: Request| export(http, route, call).await.unwrap_or_else(failure)))
    })
}

async fn export(http: Router, route: &'static str, call: Request) -> Result<Response, ApiError> {
    let Ok(mut response) = http.oneshot(as_http(route, call).await?).await;
    if !response.status().is_success() {
        let unexplained = ApiError::new(response.status(), response.status());
        return Err(response.extensions_mut().remove().unwrap_or(unexplained));
    }
    let message = response.into_body().collect().await.map_err(ApiError::invalid)?.to_bytes();
    let frame = [&[0][..], &(message.len() as u32).to_be_bytes(), &message].concat();
    let mut trailers = HeaderMap::new();
    trailers.insert("grpc-status", 0.into());
    let body = Full::new(Bytes::from(frame)).with_trailers(async { Some(Ok(trailers)) });
    Ok(([(header::CONTENT_TYPE, CONTENT_TYPE)], Body::new(body)).into_response())
}

async fn as_http(route: &'static str, call: Request) -> Result<Request, ApiError> {
    let (mut parts, body) = call.into_parts();
    let mut chunks = body.into_data_stream();
    let mut start = Vec::new();
    while start.len() < FRAME_HEAD {
        let chunk = tokio::time::timeout(LONGEST_PAUSE, chunks.next()).await.ok().flatten().and_then(Result::ok);
        start.extend(chunk.ok_or_else(|| ApiError::invalid("the call holds no message"))?);
    }
    let message = stream::iter([Ok(Bytes::from(start.split_off(FRAME_HEAD)))]).chain(chunks);

    let headers = &mut parts.headers;
    headers.remove(header::ACCEPT_ENCODING);
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/x-protobuf"));
    headers.insert(header::CONTENT_LENGTH, u32::from_be_bytes([start[1], start[2], start[3], start[4]]).into());
    if let Some(encoding) = headers.remove("grpc-encoding").filter(|_| start[0] == 1) {
        headers.insert(header::CONTENT_ENCODING, encoding);
    }
    // HTTP/2 has the host in the address.
    if let Some(host) = parts.uri.authority().and_then(|host| HeaderValue::from_str(host.as_str()).ok()) {
        headers.insert(header::HOST, host);
    }
    parts.method = Method::POST;
    parts.uri = Uri::from_static(route);
    parts.extensions.clear();
    Ok(Request::from_parts(parts, Body::from_stream(message)))
}

/// Exporters try again after `UNAVAILABLE`.
fn failure(error: ApiError) -> Response {
    const INVALID_ARGUMENT: u16 = 3;
    const PERMISSION_DENIED: u16 = 7;
    const RESOURCE_EXHAUSTED: u16 = 8;
    const UNIMPLEMENTED: u16 = 12;
    const INTERNAL: u16 = 13;
    const UNAVAILABLE: u16 = 14;
    const UNAUTHENTICATED: u16 = 16;
    let code = match error.status {
        StatusCode::BAD_REQUEST => INVALID_ARGUMENT,
        StatusCode::UNAUTHORIZED => UNAUTHENTICATED,
        StatusCode::FORBIDDEN => PERMISSION_DENIED,
        StatusCode::PAYLOAD_TOO_LARGE => RESOURCE_EXHAUSTED,
        StatusCode::UNSUPPORTED_MEDIA_TYPE => UNIMPLEMENTED,
        StatusCode::SERVICE_UNAVAILABLE | StatusCode::REQUEST_TIMEOUT => UNAVAILABLE,
        _ => INTERNAL,
    };
    let message = utf8_percent_encode(&error.message, ESCAPED).to_string();
    let status = [("grpc-status", code.to_string()), ("grpc-message", message)];
    ([(header::CONTENT_TYPE, CONTENT_TYPE)], status, ()).into_response()
}
