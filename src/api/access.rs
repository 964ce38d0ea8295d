//! Who may do what. A web page can reach localhost and tools run commands, so Host and Origin are checked even
//! when there is no token.

use std::net::IpAddr;

use axum::{
    Form,
    extract::{Request, State},
    http::{HeaderMap, HeaderValue, Method, StatusCode, header, uri::Authority},
    middleware::Next,
    response::{Html, IntoResponse, Redirect, Response},
};
use serde::Deserialize;
use trace::shorten;

use super::{ApiError, App, ingest::takes_traces, pages::PAGES};

const COOKIE: &str = "agent_steps_session";
const COOKIE_SECONDS: u32 = 30 * 24 * 3600;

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

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or("?"))
}

/// Hashes compare in constant time.
fn same(given: &str, expected: &str) -> bool {
    blake3::hash(given.as_bytes()) == blake3::hash(expected.as_bytes())
}

/// Every replica derives the same value, and changing the token signs everyone out.
fn session(token: &str) -> String {
    blake3::Hash::from(blake3::derive_key("agent-steps browser session", token.as_bytes())).to_hex().to_string()
}

impl Access {
    fn is_listed(&self, authority: &str) -> bool {
        let name = authority.parse::<Authority>().ok();
        self.hosts.iter().any(|host| {
            host.eq_ignore_ascii_case(authority) || name.as_ref().is_some_and(|it| host.eq_ignore_ascii_case(it.host()))
        })
    }

    fn check_site(&self, headers: &HeaderMap) -> Result<(), ApiError> {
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
        if is_own
            || self.hosts.iter().any(|host| host.eq_ignore_ascii_case(authority))
            || text(headers, "sec-fetch-site") == Some("same-origin")
        {
            return Ok(());
        }
        let advice = "behind a proxy, pass the Host header on with its port, or start with --allow-host";
        Err(ApiError::new(
            StatusCode::FORBIDDEN,
            format!("requests from the Origin {} are not allowed; {advice}", shorten(origin, 100)),
        ))
    }

    fn grant(&self, headers: &HeaderMap) -> Option<Grant> {
        let Some(token) = &self.token else { return Some(Grant::Everything) };
        let credentials = text(headers, "authorization").and_then(|value| value.split_once(' '));
        let bearer = credentials
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .map_or("", |(_, token)| token.trim());
        let cookies =
            headers.get_all(header::COOKIE).iter().flat_map(|value| value.to_str().unwrap_or_default().split(';'));
        let mut sessions = cookies.filter_map(|cookie| cookie.trim().strip_prefix(COOKIE)?.strip_prefix('='));
        if same(bearer, token) || sessions.any(|given| same(given, &session(token))) {
            return Some(Grant::Everything);
        }
        self.ingest_token.as_ref().filter(|token| same(bearer, token)).map(|_| Grant::Ingest)
    }
}

pub async fn guard(State(app): State<App>, mut request: Request, next: Next) -> Result<Response, ApiError> {
    let (method, path) = (request.method(), request.uri().path());
    // A load balancer asks by address, and learns nothing from the answer.
    if path != "/healthz" {
        app.access.check_site(request.headers())?;
    }
    match app.access.grant(request.headers()) {
        _ if path == "/healthz" || path == "/signin" => {}
        Some(Grant::Ingest) if !takes_traces(method, path) => {
            return Err(ApiError::new(
                StatusCode::FORBIDDEN,
                "the ingest token can only send traces; use AGENT_STEPS_TOKEN for this",
            ));
        }
        Some(grant) => drop(request.extensions_mut().insert(grant)),
        None if method == Method::GET && PAGES.contains(&path) => {
            return Ok(sign_in_page(&request.uri().to_string(), ""));
        }
        None => {
            return Err(ApiError::new(
                StatusCode::UNAUTHORIZED,
                "the token is missing or wrong; send it as `Authorization: Bearer TOKEN`",
            ));
        }
    }
    let mut response = next.run(request).await;
    let headers = response.headers_mut();
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.insert(header::REFERRER_POLICY, HeaderValue::from_static("same-origin"));
    headers.entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    headers
        .entry(header::CONTENT_SECURITY_POLICY)
        .or_insert(HeaderValue::from_static("default-src 'none'; style-src 'unsafe-inline'; sandbox"));
    Ok(response)
}

fn sign_in_page(next: &str, problem: &str) -> Response {
    let next: String = next
        .chars()
        .map(|c| if c.is_ascii_alphanumeric() { c.into() } else { format!("&#{};", u32::from(c)) })
        .collect();
    let page = include_str!("sign_in.html").replace("{problem}", problem).replace("{next}", &next);
    let policy =
        "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'self'; frame-ancestors 'none'";
    (
        StatusCode::UNAUTHORIZED,
        [(header::CONTENT_SECURITY_POLICY, policy), (header::WWW_AUTHENTICATE, "Bearer")],
        Html(page),
    )
        .into_response()
}

#[derive(Deserialize)]
pub struct SignIn {
    token: String,
    #[serde(default)]
    next: String,
}

pub async fn sign_in(State(app): State<App>, headers: HeaderMap, Form(form): Form<SignIn>) -> Response {
    let is_own_page = PAGES.contains(&form.next.split('?').next().unwrap_or_default())
        && form.next.bytes().all(|byte| byte.is_ascii_graphic());
    let next = if is_own_page { &form.next } else { "/" };
    let Some(token) = app.access.token.as_ref().filter(|token| same(form.token.trim(), token)) else {
        return sign_in_page(next, "That is not this server's token.");
    };
    let is_https = text(&headers, "x-forwarded-proto") == Some("https")
        || text(&headers, "origin").is_some_and(|it| it.starts_with("https:"));
    let secure = if is_https { "; Secure" } else { "" };
    let cookie =
        format!("{COOKIE}={}; Path=/; Max-Age={COOKIE_SECONDS}; HttpOnly; SameSite=Lax{secure}", session(token));
    ([(header::SET_COOKIE, cookie)], Redirect::to(next)).into_response()
}
