//! Takes a program's request, and decides whether it is refused, only passed on, or followed.

use std::sync::{Arc, atomic::Ordering};

use axum::{
    body::{Bytes, HttpBody},
    extract::Request,
    http::{HeaderMap, Method, StatusCode, header},
    response::{IntoResponse, Response},
};
use formats::weight::{HEAVIEST, weight_of};
use futures::StreamExt;

pub use super::source::Refused;
use super::{
    encoding::LARGEST_BODY,
    exchange::{Exchange, Received},
    headers::{self, VIA_HEADER},
    relay::respond,
    source::Target,
    state::Proxy,
    upstream::Upstream,
};
use crate::memory::Share;

/// `path_and_query` is what follows the provider's name.
pub async fn relay(proxy: Arc<Proxy>, upstream: Upstream, path_and_query: &str, request: Request) -> Response {
    try_relay(proxy, upstream, path_and_query, request).await.unwrap_or_else(IntoResponse::into_response)
}

async fn try_relay(
    proxy: Arc<Proxy>,
    upstream: Upstream,
    path_and_query: &str,
    request: Request,
) -> Result<Response, Refused> {
    let (parts, body) = request.into_parts();
    let path_and_query = format!("/{}", path_and_query.strip_prefix('/').unwrap_or(path_and_query));
    let path = path_and_query.split('?').next().unwrap_or_default();
    let via = headers::text(&parts.headers, VIA_HEADER).unwrap_or_default();
    check(&proxy, path, &via, &parts.headers)?;
    // The first proxy of a chain is the one that records.
    let codec = formats::wire::codec_serving(path).filter(|_| parts.method == Method::POST && via.is_empty());

    let mut target =
        Target { upstream, method: parts.method, path_and_query, headers: headers::for_upstream(&parts.headers) };
    if target.upstream.base_url().contains("/proxy/")
        && let Ok(via) = format!("{via} {}", proxy.id).trim().parse()
    {
        target.headers.insert(VIA_HEADER, via);
    }
    let Some(codec) = codec else {
        if let Some(playback) = proxy.settings.playback.as_ref().filter(|playback| playback.is_offline()) {
            let path = target.path_and_query.split('?').next().unwrap_or_default();
            let cause =
                format!("The program asked for {path}, which is not recorded, so an offline test cannot answer it.");
            playback.note(cause.clone());
            return Err(Refused::new(StatusCode::BAD_REQUEST, cause));
        }
        let body = if body.is_end_stream() { None } else { Some(reqwest::Body::wrap_stream(body.into_data_stream())) };
        return Ok(target.send(body).await?.into_response());
    };
    proxy.requests_seen.fetch_add(1, Ordering::Relaxed);
    let memory = Share::default();
    let received = receive(body, &memory).await?;
    let response = respond(Exchange::begin(proxy, codec, target, headers::labels(&parts.headers), received)).await?;
    Ok(crate::http::holding(response, memory))
}

fn check(proxy: &Proxy, path: &str, via: &str, headers: &HeaderMap) -> Result<(), Refused> {
    if headers.get(header::UPGRADE).is_some_and(|protocol| protocol.as_bytes().eq_ignore_ascii_case(b"websocket")) {
        return Err(Refused::new(StatusCode::UPGRADE_REQUIRED, "WebSockets do not pass through this proxy. Use HTTP."));
    }
    if via.contains(&proxy.id) {
        let cause = "This proxy would call itself. The provider's base URL, in the server's own environment or configuration, must be that of the model server.";
        return Err(Refused::new(StatusCode::LOOP_DETECTED, cause));
    }
    let plain = path.to_lowercase().replace("%2e", ".").replace("%2f", "/").replace("%5c", "/");
    if plain.split(['/', '\\']).any(|segment| segment == "..") {
        return Err(Refused::new(StatusCode::BAD_REQUEST, "A path with `..` would leave the provider's base URL."));
    }
    Ok(())
}

async fn receive(body: axum::body::Body, memory: &Share) -> Result<Received, Refused> {
    let mut chunks = body.into_data_stream();
    let mut bytes = Vec::new();
    let mut weight = 0;
    while let Some(chunk) = chunks.next().await {
        let cut_off = |error| Refused::new(StatusCode::BAD_REQUEST, format!("The request was cut off: {error}."));
        let chunk = chunk.map_err(cut_off)?;
        let more = weight_of(&chunk);
        weight += more;
        bytes.extend_from_slice(&chunk);
        if bytes.len() > LARGEST_BODY || weight > HEAVIEST {
            let whole = futures::stream::iter([Ok(Bytes::from(bytes))]).chain(chunks);
            return Ok(Received::TooLarge(reqwest::Body::wrap_stream(whole)));
        }
        memory.add(more).map_err(|no_room| Refused::new(StatusCode::SERVICE_UNAVAILABLE, no_room))?;
    }
    Ok(Received::Whole(bytes.into()))
}
