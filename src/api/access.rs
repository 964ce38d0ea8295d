//! Who may do what. A web page can reach localhost and tools run commands, so Host and Origin are checked even
//! when there is no token.

use std::net::IpAddr;

use axum::http::{HeaderMap, StatusCode, header, uri::Authority};
use base64::{Engine, prelude::BASE64_STANDARD};
use trace::{
    keys::{Caller, Role},
    shorten,
};

use super::error::ApiError;
use crate::{
    live::{Credential, Live},
    store::StoreError,
};

const COOKIE: &str = "agent_steps_session";
const FORWARDING_HEADERS: [&str; 3] = ["x-forwarded-for", "forwarded", "x-real-ip"];

#[derive(Default)]
pub struct Access {
    pub token: Option<String>,
    pub ingest_token: Option<String>,
    /// Names that the server is reached by, besides loopback's.
    pub hosts: Vec<String>,
    /// For a command that has opened the store by itself, and so needs no key.
    pub local_role: Option<Role>,
}

pub struct Identity {
    pub caller: Caller,
    /// Of a named key.
    pub credential: Option<Credential>,
    /// It showed nothing, which will do only until the server has a key.
    pub is_anonymous: bool,
}

impl Identity {
    fn unnamed(role: Role) -> Self {
        Self { caller: Caller { role, ..Caller::OWNER }, credential: None, is_anonymous: false }
    }

    async fn of(credential: Option<Credential>, live: &Live) -> Result<Option<Self>, StoreError> {
        let Some(credential) = credential else { return Ok(None) };
        Ok(live.caller_with(&credential).await?.map(|caller| Self {
            caller,
            credential: Some(credential),
            is_anonymous: false,
        }))
    }
}

pub fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or("?"))
}

/// Hashes compare in constant time.
fn same(given: &str, expected: &str) -> bool {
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

    /// Whose token or key this is.
    pub async fn holder_of(&self, secret: &str, live: &Live) -> Result<Option<Identity>, StoreError> {
        for (token, role) in [(&self.token, Role::Full), (&self.ingest_token, Role::Send)] {
            if token.as_ref().is_some_and(|token| same(secret, token)) {
                return Ok(Some(Identity::unnamed(role)));
            }
        }
        Identity::of(Credential::of_key(secret), live).await
    }

    /// A server that has no token and has never had a key takes anyone.
    pub async fn anyone(&self, live: &Live) -> Option<Identity> {
        (self.token.is_none() && !live.look_for_keys().await)
            .then(|| Identity { is_anonymous: true, ..Identity::unnamed(Role::Full) })
    }

    async fn signed_in(&self, headers: &HeaderMap, live: &Live) -> Result<Option<Identity>, StoreError> {
        let cookies =
            headers.get_all(header::COOKIE).iter().flat_map(|value| value.to_str().unwrap_or_default().split(';'));
        let name = cookie_name(headers);
        let sessions: Vec<&str> =
            cookies.filter_map(|cookie| cookie.trim().strip_prefix(&name)?.strip_prefix('=')).collect();
        if self.token.as_ref().is_some_and(|token| sessions.iter().any(|given| same(given, &session(token)))) {
            return Ok(Some(Identity::unnamed(Role::Full)));
        }
        Identity::of(sessions.into_iter().find_map(Credential::of_session), live).await
    }

    pub async fn identify(&self, headers: &HeaderMap, live: &Live) -> Result<Option<Identity>, StoreError> {
        if let Some(role) = self.local_role {
            return Ok(Some(Identity::unnamed(role)));
        }
        let credentials = text(headers, "authorization").and_then(|value| value.split_once(' '));
        let bearer = credentials
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .map_or("", |(_, token)| token.trim());
        if let Some(identity) = self.holder_of(bearer, live).await? {
            return Ok(Some(identity));
        }
        if let Some(identity) = self.signed_in(headers, live).await? {
            return Ok(Some(identity));
        }
        let password = credentials.and_then(basic_password).unwrap_or_default();
        if let Some(mut identity) = self.holder_of(&password, live).await? {
            // Only senders use it, and a browser would add it to another site's requests.
            if identity.caller.role == Role::Full {
                identity.caller.role = Role::Send;
            }
            return Ok(Some(identity));
        }
        Ok(self.anyone(live).await)
    }
}
