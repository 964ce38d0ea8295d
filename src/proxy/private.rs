//! A loopback port for one program, and the variables that send the program's model calls there.

use std::{collections::BTreeMap, io, sync::Arc};

use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, Path, Request},
    http::StatusCode,
    response::IntoResponse,
    routing::{any, post},
    serve::ListenerExt,
};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use super::{
    encoding::LARGEST_BODY,
    entry::{Refused, relay},
    state::Proxy,
    upstream::{Upstream, makers},
    wrapped,
};
use crate::http::relay_client_for;

const HTTP_PROXY_VARIABLES: [&str; 4] = ["http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"];

/// It closes when it is dropped.
pub struct PrivatePort {
    /// Has a random path, so that no other process or web page can use the port.
    url: String,
    _serving: AbortOnDropHandle<io::Result<()>>,
}

impl PrivatePort {
    pub async fn open(proxy: Arc<Proxy>, upstreams: Vec<Upstream>) -> io::Result<Self> {
        let listener = TcpListener::bind((std::net::Ipv4Addr::LOCALHOST, 0)).await?;
        let secret = uuid::Uuid::new_v4().simple().to_string();
        let url = format!("http://{}/{secret}", listener.local_addr()?);
        // Loading the certificates would otherwise delay the program's first call.
        let base_urls: Vec<String> = upstreams.iter().map(|upstream| upstream.base_url().into()).collect();
        tokio::task::spawn_blocking(move || base_urls.iter().for_each(|url| drop(relay_client_for(url))));

        let (starts, ends) = (proxy.clone(), proxy.clone());
        let upstreams = Arc::new(upstreams);
        let model_call = async move |Path((provider, _)): Path<(String, String)>, request: Request| {
            let Some(upstream) = upstreams.iter().find(|upstream| upstream.provider == provider) else {
                return Refused::new(StatusCode::NOT_FOUND, "There is no such provider.").into_response();
            };
            let uri = request.uri().to_string();
            let rest = uri.strip_prefix(&format!("/proxy/{provider}")).unwrap_or_default();
            relay(proxy.clone(), upstream.clone(), rest, request).await
        };
        let routes = Router::new()
            .route("/proxy/{provider}/{*path}", any(model_call))
            .route("/tools/start", post(async move |Json(start)| Json(wrapped::start(&starts, start))))
            .route("/tools/end", post(async move |Json(end)| (StatusCode::NO_CONTENT, wrapped::end(&ends, end))))
            .layer(DefaultBodyLimit::max(LARGEST_BODY));
        let listener = listener.tap_io(|connection| connection.set_nodelay(true).unwrap_or_default());
        let serving =
            tokio::spawn(axum::serve(listener, Router::new().nest(&format!("/{secret}"), routes)).into_future());
        Ok(Self { url, _serving: AbortOnDropHandle::new(serving) })
    }

    /// An SDK's error may quote the address that it called.
    pub fn without_secret(&self, text: &[u8]) -> Vec<u8> {
        let secret = self.url.rsplit('/').next().unwrap_or_default();
        formats::text::decode_lossy(text).replace(secret, trace::MASK).into()
    }

    /// `own` are the variables that the program has beyond this process's.
    pub fn variables(&self, own: &BTreeMap<String, String>) -> BTreeMap<String, String> {
        let mut variables = BTreeMap::from([("AGENT_STEPS_PROXY".to_owned(), self.url.clone())]);
        for maker in makers() {
            let url = format!("{}/proxy/{}", self.url, maker.name);
            variables.extend(maker.base_url_variables.iter().map(|&name| (name.to_owned(), url.clone())));
        }
        let read = |name: &str| own.get(name).cloned().or_else(|| std::env::var(name).ok()).filter(|it| !it.is_empty());
        if HTTP_PROXY_VARIABLES.into_iter().any(|name| read(name).is_some()) {
            let listed = read("no_proxy").or_else(|| read("NO_PROXY"));
            let hosts = match listed {
                Some(all) if all == "*" => all,
                Some(hosts) => format!("{hosts},127.0.0.1"),
                None => "127.0.0.1".into(),
            };
            variables.extend(["no_proxy", "NO_PROXY"].map(|name| (name.to_owned(), hosts.clone())));
        }
        variables
    }
}
