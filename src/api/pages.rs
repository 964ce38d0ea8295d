//! The web pages, their server functions, and the assets compiled into the binary.

use std::io::Read;

use axum::{
    Router,
    body::Body,
    extract::{Path, Request},
    http::{HeaderMap, StatusCode, Uri, header},
    response::{Html, IntoResponse, Response},
    routing::{get, post},
};
use leptos::prelude::provide_context;
use trace::{Snapshot, TurnFilter};

use super::{
    app::App,
    body::Received,
    error::{ApiError, Result},
    snapshot::snapshot,
    watch::{RELOAD_SCRIPT, WATCH},
};

pub const PAGES: [&str; 6] = ["/", "/traces", "/insights", "/evals", "/connect", "/keys"];
/// Holds a hash of all the assets, so an upgrade never meets a cached bundle.
const ASSET_ROOT: &str = env!("ASSET_ROOT");
const POLICY: &str = "default-src 'self'; script-src 'self' 'wasm-unsafe-eval'; style-src-attr 'unsafe-inline'; \
    img-src 'self' data:; object-src 'none'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'";

struct Asset {
    path: &'static str,
    gzip: &'static [u8],
    /// Empty in a development build.
    brotli: &'static [u8],
}

static ASSETS: &[Asset] = include!(concat!(env!("OUT_DIR"), "/assets.rs"));

pub fn routes() -> Router {
    any_spawner::Executor::init_tokio().ok();
    let pages = PAGES.into_iter().fold(Router::new(), |router, path| router.route(path, get(page)));
    pages
        .route("/assets/{version}/{*path}", get(asset))
        .route("/ui/snapshot", get(snapshot))
        .route("/ui/{name}", post(server_function))
}

/// Every page is this frame, which the browser bundle fills.
async fn page(uri: Uri) -> Response {
    // A linked turn is read while the bundle starts. The link is percent-encoded, so it cannot leave its quotes.
    let filter = TurnFilter::parse(uri.query().unwrap_or_default()).ok().filter(|_| uri.path() == "/traces");
    let link = filter.and_then(|filter| filter.turn).map(|id| Snapshot::link(&TurnFilter::of_turn(&id), ""));
    let preload = link.map(|link| format!(r#"<link rel="preload" href="{link}" as="fetch" crossorigin>"#));
    let mut extra_head = preload.unwrap_or_default();
    let mut policy = POLICY.to_owned();
    if let Some(watch) = &*WATCH {
        extra_head += &format!(r#"<script src="{ASSET_ROOT}/{RELOAD_SCRIPT}"></script>"#);
        policy += &format!("; connect-src 'self' {}", watch.reload_address());
    }
    let html = include_str!("page.html").replace("ASSET_ROOT", ASSET_ROOT).replace("<!-- EXTRA -->", &extra_head);
    ([(header::CONTENT_SECURITY_POLICY, policy)], Html(html)).into_response()
}

async fn server_function(app: App, request: Request) -> Result<Response> {
    let (parts, body) = request.into_parts();
    let bytes = Received::read_json(&parts.headers, body).await?;
    let provide = move || provide_context(app.agents.clone());
    let request = Request::from_parts(parts, Body::from(bytes));
    Ok(leptos_axum::handle_server_fns_with_context(provide, request).await.into_response())
}

fn content_type(path: &str) -> &'static str {
    match path.rsplit('.').next() {
        Some("css") => "text/css; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        Some("wasm") => "application/wasm",
        Some("svg") => "image/svg+xml",
        _ => "application/octet-stream",
    }
}

async fn asset(Path((version, path)): Path<(String, String)>, headers: HeaderMap) -> Result<Response> {
    let content_type = content_type(&path);
    if let Some(bytes) = WATCH.as_ref().and_then(|watch| watch.asset(&path)) {
        return Ok(([(header::CONTENT_TYPE, content_type)], bytes).into_response());
    }
    let asset = ASSETS.iter().find(|asset| asset.path == path && ASSET_ROOT.ends_with(&version));
    let asset = asset.ok_or_else(|| ApiError::new(StatusCode::NOT_FOUND, "there is no such asset; reload the page"))?;
    let accepted = headers.get(header::ACCEPT_ENCODING).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let (encoding, body) = if accepted.contains("br") && !asset.brotli.is_empty() {
        ("br", Body::from(asset.brotli))
    } else if accepted.contains("gzip") {
        ("gzip", Body::from(asset.gzip))
    } else {
        let mut plain = Vec::new();
        flate2::read::GzDecoder::new(asset.gzip).read_to_end(&mut plain).ok();
        ("identity", Body::from(plain))
    };
    let caching = [(header::CACHE_CONTROL, "max-age=31536000, immutable"), (header::VARY, "accept-encoding")];
    Ok(([(header::CONTENT_TYPE, content_type), (header::CONTENT_ENCODING, encoding)], caching, body).into_response())
}
