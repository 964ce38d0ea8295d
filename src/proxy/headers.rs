//! Which headers pass through the proxy, and what they say of a request.

use axum::http::{HeaderMap, HeaderName, HeaderValue, header};
use formats::traffic::Labels;

pub const KEY_HEADER: &str = "x-agent-steps-key";
/// Lists the proxies that a request has passed. It is added only on the way to another one.
pub const VIA_HEADER: &str = "x-agent-steps-via";
const OWN_PREFIX: &str = "x-agent-steps-";
const OWN_COOKIE: &str = "agent_steps_";
const HOP_BY_HOP: [&str; 10] = [
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
    "expect",
];
const CONVERSATION_HEADERS: [&str; 8] = [
    "x-agent-steps-conversation",
    "conversation_id",
    "session_id",
    "session-id",
    "x-session-id",
    "x-claude-code-session-id",
    "x-litellm-session-id",
    "helicone-session-id",
];

pub fn text(headers: &HeaderMap, name: &str) -> Option<String> {
    let value = formats::text::decode_lossy(headers.get(name)?.as_bytes());
    Some(value.trim().to_owned()).filter(|value| !value.is_empty())
}

pub fn end_to_end(headers: &HeaderMap) -> HeaderMap {
    let listed = text(headers, "connection").unwrap_or_default().to_lowercase();
    let stays = |name: &HeaderName| {
        !HOP_BY_HOP.contains(&name.as_str()) && listed.split(',').all(|listed| listed.trim() != name.as_str())
    };
    headers.iter().filter(|(name, _)| stays(name)).map(|(name, value)| (name.clone(), value.clone())).collect()
}

pub fn for_upstream(headers: &HeaderMap) -> HeaderMap {
    let passed = |(name, value): (&HeaderName, &HeaderValue)| match name {
        _ if name == header::HOST || name.as_str().starts_with(OWN_PREFIX) => None,
        _ if name == header::COOKIE => Some((name.clone(), without_own_cookie(value)?)),
        _ => Some((name.clone(), value.clone())),
    };
    end_to_end(headers).iter().filter_map(passed).collect()
}

/// A browser that is signed in to the dashboard sends its session along.
fn without_own_cookie(cookies: &HeaderValue) -> Option<HeaderValue> {
    let Some(text) = cookies.to_str().ok().filter(|text| text.contains(OWN_COOKIE)) else {
        return Some(cookies.clone());
    };
    let others: Vec<&str> = text.split(';').map(str::trim).filter(|cookie| !cookie.starts_with(OWN_COOKIE)).collect();
    others.join("; ").parse().ok().filter(|_| !others.is_empty())
}

/// For a body that is not the one that these headers came with.
pub fn forget_body(headers: &mut HeaderMap) {
    for name in ["content-length", "content-encoding", "content-md5", "content-digest", "etag"] {
        headers.remove(name);
    }
}

pub fn labels(headers: &HeaderMap) -> Labels {
    let is_trace_id =
        |id: &String| id.len() == 32 && id.bytes().all(|b| b.is_ascii_hexdigit()) && id.bytes().any(|b| b != b'0');
    let trace_id = text(headers, "traceparent").and_then(|context| context.split('-').nth(1).map(str::to_lowercase));
    Labels {
        project: text(headers, "x-agent-steps-project"),
        conversation: CONVERSATION_HEADERS.iter().find_map(|name| text(headers, name)),
        user: text(headers, "x-agent-steps-user"),
        trace_id: trace_id.filter(is_trace_id),
    }
}
