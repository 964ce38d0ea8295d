//! Who may do what. A web page can reach localhost and tools run commands, so Host and Origin are checked even
//! when there is no token.

use std::net::IpAddr;

use axum::http::{HeaderMap, StatusCode, header, uri::Authority};
use base64::{Engine, prelude::BASE64_STANDARD};
use trace::shorten;

use super::error::ApiError;

const COOKIE: &str = "agent_steps_session";
const FORWARDING_HEADERS: [&str; 3] = ["x-forwarded-for", "forwarded", "x-real-ip"];

#[derive(Default)]
pub struct Access {
    pub token: Option<String>,
    pub ingest_token: Option<String>,
    /// Names that the server is reached by, besides loopback's.
    pub hosts: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Grant {
    Everything,
    Ingest,
}

pub fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or("?"))
}

/// Hashes compare in constant time.
pub fn same(given: &str, expected: &str) -> bool {
    blake3::hash(given.as_bytes()) == blake3::hash(expected.as_bytes())
}

/// Every replica derives the same value, and changing the token signs everyone out.
pub fn session(token: &str) -> String {
    blake3::Hash::from(blake3::derive_key("agent-steps browser session", token.as_bytes())).to_hex().to_string()
}

/// Browsers share a cookie between all ports of a host, so each port has one of its own name.
pub fn cookie_name(headers: &HeaderMap) -> String {
    let port = text(headers, "host").and_then(|host| host.parse::<Authority>().ok()?.port_u16());
    port.map_or(COOKIE.into(), |port| format!("{COOKIE}_{port}"))
}

/// Langfuse's SDKs send their secret key so.
fn basic_password((scheme, encoded): (&str, &str)) -> Option<String> {
    let decoded = BASE64_STANDARD.decode(encoded.trim()).ok().filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
    Some(String::from_utf8(decoded).ok()?.split_once(':')?.1.into())
}

impl Access {
    fn is_listed(&self, authority: &str) -> bool {
        let name = authority.parse::<Authority>().ok();
        self.hosts.iter().any(|host| {
            host.eq_ignore_ascii_case(authority) || name.as_ref().is_some_and(|it| host.eq_ignore_ascii_case(it.host()))
        })
    }

    pub fn has_listed_origin(&self, headers: &HeaderMap) -> bool {
        let authority =
            text(headers, "origin").and_then(|origin| origin.split_once("://")).map(|(_, authority)| authority);
        authority.is_some_and(|authority| self.hosts.iter().any(|host| host.eq_ignore_ascii_case(authority)))
    }

    pub fn check_site(&self, headers: &HeaderMap) -> Result<(), ApiError> {
        let is_forwarded = FORWARDING_HEADERS.iter().any(|name| headers.contains_key(*name));
        if is_forwarded && self.token.is_none() && self.hosts.is_empty() {
            let cause = "this request came through a proxy, and the server has no token; set AGENT_STEPS_TOKEN, or start with --allow-host if the proxy checks who may pass";
            return Err(ApiError::new(StatusCode::FORBIDDEN, cause));
        }
        let host = text(headers, "host").unwrap_or("localhost");
        let name = host.parse::<Authority>().map(|authority| authority.host().to_lowercase()).unwrap_or_default();
        let is_loopback =
            name == "localhost" || name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback());
        // With a token, a page that points its own name at this server has nothing to sign in with.
        if !is_loopback && !self.is_listed(host) && self.token.is_none() {
            let advice = "if that is this server's name, start it with --allow-host";
            return Err(ApiError::new(
                StatusCode::FORBIDDEN,
                format!("the Host {} is not allowed; {advice}", shorten(host, 100)),
            ));
        }
        let Some(origin) = text(headers, "origin") else { return Ok(()) };
        let authority = origin.split_once("://").map_or("?", |(_, authority)| authority);
        let is_own = [Some(host), text(headers, "x-forwarded-host")]
            .into_iter()
            .flatten()
            .any(|own| own.eq_ignore_ascii_case(authority));
        if is_own || self.has_listed_origin(headers) || text(headers, "sec-fetch-site") == Some("same-origin") {
            return Ok(());
        }
        let advice = "behind a proxy, pass the Host header on with its port, or start with --allow-host";
        Err(ApiError::new(
            StatusCode::FORBIDDEN,
            format!("requests from the Origin {} are not allowed; {advice}", shorten(origin, 100)),
        ))
    }

    /// Whether a sender that gives this key may send traces.
    pub fn takes_key(&self, key: &str) -> bool {
        self.token.is_none() || [&self.token, &self.ingest_token].into_iter().flatten().any(|token| same(key, token))
    }

    pub fn grant(&self, headers: &HeaderMap) -> Option<Grant> {
        let Some(token) = &self.token else { return Some(Grant::Everything) };
        let credentials = text(headers, "authorization").and_then(|value| value.split_once(' '));
        let bearer = credentials
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .map_or("", |(_, token)| token.trim());
        let cookies =
            headers.get_all(header::COOKIE).iter().flat_map(|value| value.to_str().unwrap_or_default().split(';'));
        let name = cookie_name(headers);
        let mut sessions = cookies.filter_map(|cookie| cookie.trim().strip_prefix(&name)?.strip_prefix('='));
        if same(bearer, token) || sessions.any(|given| same(given, &session(token))) {
            return Some(Grant::Everything);
        }
        let is_senders = self.ingest_token.as_ref().is_some_and(|token| same(bearer, token));
        let is_secret_key = credentials.and_then(basic_password).is_some_and(|password| self.takes_key(&password));
        (is_senders || is_secret_key).then_some(Grant::Ingest)
    }
}
