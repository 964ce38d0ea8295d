//! Holds every request to the access rules, and signs browsers in.

use axum::{
    Form,
    extract::{Request, State},
    http::{HeaderMap, HeaderValue, Method, StatusCode, header},
    middleware::Next,
    response::{Html, IntoResponse, Redirect, Response},
};
use serde::Deserialize;
use tower::{Layer, ServiceExt};
use tower_http::cors::{AllowHeaders, CorsLayer};

use super::{
    access::{Grant, cookie_name, same, session, text},
    app::App,
    error::ApiError,
    ingest::{takes_scores, takes_traces},
    pages::PAGES,
};

const COOKIE_SECONDS: u32 = 30 * 24 * 3600;

/// A page on a host that `--allow-host` lists may send traces and scores. It can read none.
pub async fn allow_listed_senders(State(app): State<App>, request: Request, next: Next) -> Response {
    let method = if request.method() == Method::OPTIONS { &Method::POST } else { request.method() };
    let is_sending = takes_traces(method, request.uri().path()) || takes_scores(method, request.uri().path());
    let origin =
        request.headers().get(header::ORIGIN).filter(|_| is_sending && app.access.has_listed_origin(request.headers()));
    let Some(origin) = origin else { return next.run(request).await };
    let cors = CorsLayer::new()
        .allow_origin(origin.clone())
        .allow_methods(Method::POST)
        .allow_headers(AllowHeaders::mirror_request());
    let Ok(response) = cors.layer(next).oneshot(request).await;
    response
}

pub async fn guard(State(app): State<App>, mut request: Request, next: Next) -> Result<Response, ApiError> {
    let (method, path) = (request.method(), request.uri().path());
    // A load balancer asks by address, and learns nothing from the answer.
    if path != "/healthz" {
        app.access.check_site(request.headers())?;
    }
    match app.access.grant(request.headers()) {
        _ if ["/healthz", "/signin", "/signout"].contains(&path) => {}
        Some(Grant::Ingest) if !takes_traces(method, path) && !takes_scores(method, path) => {
            return Err(ApiError::new(
                StatusCode::FORBIDDEN,
                "the ingest token can only send traces and scores; use AGENT_STEPS_TOKEN for this, as a Bearer token",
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
    let next = html_escape::encode_quoted_attribute(next);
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

#[derive(Deserialize, utoipa::ToSchema)]
pub struct SignIn {
    token: String,
    #[serde(default)]
    next: String,
}

/// Sign a browser in
#[utoipa::path(
    post,
    path = "/signin",
    operation_id = "signIn",
    request_body(content = SignIn, content_type = "application/x-www-form-urlencoded"),
    responses((status = 303, description = "Signed in"), (status = 401, description = "The form again", content_type = "text/html")),
    security(())
)]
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
    let cookie = format!(
        "{}={}; Path=/; Max-Age={COOKIE_SECONDS}; HttpOnly; SameSite=Lax{secure}",
        cookie_name(&headers),
        session(token)
    );
    ([(header::SET_COOKIE, cookie)], Redirect::to(next)).into_response()
}

/// Show the sign-in form
#[utoipa::path(
    get,
    path = "/signin",
    operation_id = "signInForm",
    responses((status = 200, description = "The form", content_type = "text/html"), (status = 303, description = "There is no need")),
    security(())
)]
pub async fn sign_in_form(State(app): State<App>, headers: HeaderMap) -> Response {
    if app.access.grant(&headers) == Some(Grant::Everything) {
        return Redirect::to("/").into_response();
    }
    (StatusCode::OK, sign_in_page("/", "")).into_response()
}

/// Sign a browser out
#[utoipa::path(post, path = "/signout", operation_id = "signOut", responses((status = 303, description = "Signed out")), security(()))]
pub async fn sign_out(headers: HeaderMap) -> Response {
    let cookie = format!("{}=; Path=/; Max-Age=0; HttpOnly; SameSite=Lax", cookie_name(&headers));
    ([(header::SET_COOKIE, cookie)], Redirect::to("/signin")).into_response()
}
