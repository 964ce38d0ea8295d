//! The web pages, their server functions, and the assets compiled into the binary.

use std::{io::Read, sync::LazyLock};

use axum::{
    Router,
    body::Body,
    extract::{Path, Request, State},
    http::{HeaderMap, HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use leptos::{config::get_config_from_str, nonce::use_nonce, prelude::*};
use leptos_axum::ResponseOptions;

use super::{ApiError, App, error::Result};
use crate::ui;

pub const PAGES: [&str; 4] = ["/", "/traces", "/insights", "/connect"];
/// Holds a hash of all the assets, so an upgrade never meets a cached bundle.
const ASSET_ROOT: &str = env!("ASSET_ROOT");
const LARGEST_CALL: usize = 2 << 20;

struct Asset {
    path: &'static str,
    gzip: &'static [u8],
    /// Empty in a development build.
    brotli: &'static [u8],
}

static ASSETS: &[Asset] = include!(concat!(env!("OUT_DIR"), "/assets.rs"));

static OPTIONS: LazyLock<LeptosOptions> = LazyLock::new(|| {
    any_spawner::Executor::init_tokio().ok();
    get_config_from_str(include_str!("../../Leptos.toml")).expect("Leptos.toml is valid")
});

pub fn routes() -> Router<App> {
    let pages = PAGES.into_iter().fold(Router::new(), |router, path| router.route(path, get(page)));
    pages.route("/assets/{version}/{*path}", get(asset)).route("/ui/{name}", post(server_function))
}

fn shell() -> impl IntoView {
    let nonce = use_nonce().map(|nonce| nonce.to_string()).unwrap_or_default();
    let policy = format!(
        "default-src 'self'; script-src 'self' 'wasm-unsafe-eval' 'nonce-{nonce}'; style-src-attr 'unsafe-inline'; \
         img-src 'self' data:; object-src 'none'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    );
    if let Some((response, policy)) = use_context::<ResponseOptions>().zip(HeaderValue::try_from(policy).ok()) {
        response.insert_header(header::CONTENT_SECURITY_POLICY, policy);
    }
    view! {
        <!DOCTYPE html>
        <html lang="en">
            <head>
                <meta charset="utf-8" />
                <meta name="viewport" content="width=device-width, initial-scale=1" />
                <title>"agent-steps"</title>
                <link rel="icon" href=format!("{ASSET_ROOT}/favicon.svg") />
                <link rel="stylesheet" href=format!("{ASSET_ROOT}/app.css") />
                <HydrationScripts options=OPTIONS.clone() root=ASSET_ROOT />
            </head>
            <body>
                <ui::App />
            </body>
        </html>
    }
}

async fn page(request: Request) -> Response {
    LazyLock::force(&OPTIONS);
    leptos_axum::render_app_to_stream(shell)(request).await
}

async fn server_function(State(app): State<App>, request: Request) -> Result<Response> {
    LazyLock::force(&OPTIONS);
    let (parts, body) = request.into_parts();
    let received = app.budget.read(&parts.headers, body, LARGEST_CALL).await?;
    let provide = move || {
        provide_context(app.live.clone());
        provide_context(app.agents.clone());
    };
    let request = Request::from_parts(parts, Body::from(received.bytes));
    Ok(leptos_axum::handle_server_fns_with_context(provide, request).await.into_response())
}

async fn asset(Path((version, path)): Path<(String, String)>, headers: HeaderMap) -> Result<Response> {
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
    let content_type = match path.rsplit('.').next() {
        Some("css") => "text/css; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        Some("wasm") => "application/wasm",
        Some("svg") => "image/svg+xml",
        _ => "application/octet-stream",
    };
    let caching = [(header::CACHE_CONTROL, "max-age=31536000, immutable"), (header::VARY, "accept-encoding")];
    Ok(([(header::CONTENT_TYPE, content_type), (header::CONTENT_ENCODING, encoding)], caching, body).into_response())
}
