//! The HTTP client of everything that calls out: models, tools, remote agents and the commands.

use std::{net::IpAddr, sync::OnceLock, time::Duration};

use formats::{text, wire::ServerError};
use http_body_util::BodyExt;
use reqwest::{Client, RequestBuilder, Response, Url, redirect};

use crate::config::Endpoint;

#[derive(Clone, Debug, thiserror::Error)]
#[error("No HTTP client could be made: {0}.")]
pub struct NoClient(String);

#[derive(Clone, Copy)]
enum Redirects {
    FollowSafeOnes,
    PassOn,
}

pub fn client_for(url: &str) -> Result<Client, NoClient> {
    shared_client(url, Redirects::FollowSafeOnes)
}

/// For requests that are someone else's, who must see each redirect.
pub fn relay_client_for(url: &str) -> Result<Client, NoClient> {
    shared_client(url, Redirects::PassOn)
}

/// Each is made on first use, since loading the system's certificates would slow every start.
fn shared_client(url: &str, redirects: Redirects) -> Result<Client, NoClient> {
    static CLIENTS: [[OnceLock<Result<Client, NoClient>>; 2]; 2] = [const { [const { OnceLock::new() }; 2] }; 2];
    let is_local = Url::parse(url).is_ok_and(|url| url.host_str().is_some_and(is_this_machine));
    let builder = || {
        let policy = match redirects {
            Redirects::FollowSafeOnes => redirect::Policy::custom(follow),
            Redirects::PassOn => redirect::Policy::none(),
        };
        let builder = Client::builder().connect_timeout(Duration::from_secs(10)).redirect(policy);
        // What is meant for this machine never goes to the proxy that `HTTP_PROXY` names.
        if is_local { builder.no_proxy() } else { builder }
    };
    CLIENTS[usize::from(is_local)][redirects as usize].get_or_init(|| build(builder)).clone()
}

fn is_this_machine(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>().map(|address| address.to_canonical());
    host == "localhost"
        || host.ends_with(".localhost")
        || address.is_ok_and(|it| it.is_loopback() || it.is_unspecified())
}

fn build(builder: impl Fn() -> reqwest::ClientBuilder) -> Result<Client, NoClient> {
    #[allow(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but builds in seconds with a C compiler alone"
    )]
    rustls::crypto::ring::default_provider().install_default().ok();
    // A machine with no certificates at all can still reach plain HTTP servers.
    builder().build().or_else(|_| builder().tls_certs_only([]).build()).map_err(|error| NoClient(root_cause(&error)))
}

/// Any other redirect would turn a POST into a GET, or take configured headers to another server.
fn follow(attempt: redirect::Attempt) -> redirect::Action {
    let is_same_server = attempt.previous().iter().all(|url| url.origin() == attempt.url().origin());
    let keeps_method = matches!(attempt.status().as_u16(), 307 | 308);
    if keeps_method && is_same_server && attempt.previous().len() < 5 { attempt.follow() } else { attempt.stop() }
}

/// A POST with the endpoint's headers.
pub fn post(endpoint: &Endpoint) -> Result<RequestBuilder, NoClient> {
    let mut request = client_for(&endpoint.url)?.post(&endpoint.url);
    for (name, value) in &endpoint.headers {
        request = request.header(name, value);
    }
    Ok(request)
}

/// Keeps `held` until the response's body has been sent.
pub fn holding(response: axum::response::Response, held: impl Send + 'static) -> axum::response::Response {
    // Unlike mapping its frames, this keeps the body's length known.
    let keep = move |error: axum::Error| {
        let _ = &held;
        error
    };
    response.map(|body| axum::body::Body::new(body.map_err(keep)))
}

/// HTTP clients wrap the one useful sentence in several general ones.
pub fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

/// A response that was no success.
#[derive(Clone, Debug)]
pub struct Failure {
    pub status: u16,
    pub said: ServerError,
}

impl Failure {
    pub async fn read(mut response: Response) -> Self {
        const ENOUGH: usize = 16_384;
        let mut body = Vec::new();
        while body.len() < ENOUGH
            && let Ok(Ok(Some(chunk))) = tokio::time::timeout(Duration::from_secs(5), response.chunk()).await
        {
            body.extend(chunk);
        }
        Self { status: response.status().as_u16(), said: ServerError::in_body(&text::decode_lossy(&body)) }
    }
}

/// As the end of a sentence.
impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.said.message.trim_end_matches('.') {
            "" => write!(f, "HTTP {}.", self.status),
            said => write!(f, "HTTP {}: {said}.", self.status),
        }
    }
}
