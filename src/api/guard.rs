//! Holds every request to the access rules, and signs browsers in.

use std::time::{Duration, Instant};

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
use trace::keys::Role;

use super::{
    access::{cookie_name, session, text},
    app::App,
    error::ApiError,
    ingest::{takes_scores, takes_traces},
    pages::PAGES,
    rights::{Act, objection},
};
use crate::memory::metered;

/// After a longer wait, the key is checked again before the answer is given.
const RECHECK_AFTER: Duration = Duration::from_millis(250);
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

fn unknown_caller() -> ApiError {
    ApiError::new(
        StatusCode::UNAUTHORIZED,
        "the token is missing or wrong; send it in the Authorization header, after the word `Bearer`",
    )
}

/// Runs the request as its caller, if that may make it.
async fn run_as_caller(server: &App, mut request: Request, next: Next) -> Result<Response, ApiError> {
    let (method, path) = (request.method().clone(), request.uri().path().to_owned());
    let Some(identity) = server.access.identify(request.headers(), &server.live).await? else {
        let is_page = method == Method::GET && PAGES.contains(&path.as_str());
        return if is_page { Ok(sign_in_page(&request.uri().to_string(), "")) } else { Err(unknown_caller()) };
    };
    let act = Act::of(&method, &path);
    if let Some(cause) = objection(&identity.caller, act, &path) {
        return Err(ApiError::new(StatusCode::FORBIDDEN, cause));
    }
    let app = server.for_caller(identity);
    request.extensions_mut().insert(app.clone());
    let started = Instant::now();
    let mut response = metered(next.run(request)).await;
    if act == Act::Read && started.elapsed() > RECHECK_AFTER && !app.is_still_allowed().await {
        return Err(unknown_caller());
    }
    if let Some(key) = &app.live.caller.key_name
        && act == Act::Change
        && response.status().is_success()
    {
        let path = trace::shorten(&app.live.rules().redactor.text(&path), 300);
        tracing::info!(key, %method, path, "changed by a key");
    }
    // A refusal is noted as this caller's.
    response.extensions_mut().insert(app.live);
    Ok(response)
}

pub async fn guard(State(server): State<App>, mut request: Request, next: Next) -> Result<Response, ApiError> {
    let path = request.uri().path();
    // A load balancer asks by address, and learns nothing from the answer.
    if path != "/healthz" {
        server.access.check_site(request.headers())?;
    }
    let mut response = if ["/healthz", "/signin", "/signout"].contains(&path) {
        request.extensions_mut().insert(server);
        next.run(request).await
    } else {
        run_as_caller(&server, request, next).await?
    };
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
pub async fn sign_in(app: App, headers: HeaderMap, Form(form): Form<SignIn>) -> Response {
    let is_own_page = PAGES.contains(&form.next.split('?').next().unwrap_or_default())
        && form.next.bytes().all(|byte| byte.is_ascii_graphic());
    let next = if is_own_page { &form.next } else { "/" };
    let token = form.token.trim();
    let holder = match app.access.holder_of(token, &app.live).await {
        Ok(Some(holder)) if holder.caller.role != Role::Send => holder,
        Ok(Some(holder)) if holder.credential.is_some() => return sign_in_page(next, "That key can only send traces."),
        Ok(_) => return sign_in_page(next, "That is not this server's token."),
        Err(error) => return ApiError::from(error).into_response(),
    };
    // A key with nobody to chat with would land on an empty page.
    let next = if next == "/" && !holder.caller.reaches_agents() { "/traces" } else { next };
    let session = holder.credential.map_or_else(|| session(token), |it| it.session().into());
    let is_https = text(&headers, "x-forwarded-proto") == Some("https")
        || text(&headers, "origin").is_some_and(|it| it.starts_with("https:"));
    let secure = if is_https { "; Secure" } else { "" };
    let cookie = format!(
        "{}={}; Path=/; Max-Age={COOKIE_SECONDS}; HttpOnly; SameSite=Lax{secure}",
        cookie_name(&headers),
        session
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
pub async fn sign_in_form(app: App, headers: HeaderMap) -> Response {
    if matches!(app.access.identify(&headers, &app.live).await, Ok(Some(known)) if known.caller.role != Role::Send) {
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
