//! The HTTP routes. Handlers are thin: they read a request, call `live` or `agent`, and write the answer.
//!
//! Invariant: every request passes [`access::guard`], which refuses whatever it does not know to be allowed.

mod access;
mod body;
mod error;
mod events;
mod export;
mod import;
mod ingest;
mod pages;
mod runs;
mod snapshot;
mod turns;

use std::sync::Arc;

pub use access::Access;
use axum::{
    Router,
    http::{StatusCode, header},
    middleware,
    routing::{delete, get, post, put},
};
use error::ApiError;
use tower_http::compression::{CompressionLayer, CompressionLevel};

use crate::{agent::Agents, live::Live};

#[derive(Clone)]
pub struct App {
    pub live: Arc<Live>,
    pub agents: Arc<Agents>,
    access: Arc<Access>,
    budget: body::Budget,
    imports: import::Progress,
}

impl App {
    pub fn new(live: Arc<Live>, agents: Arc<Agents>, access: Access) -> Self {
        Self {
            live,
            agents,
            access: access.into(),
            budget: body::Budget::default(),
            imports: import::Progress::default(),
        }
    }

    /// `openapi.json` describes these routes, and a test holds the two together.
    pub fn router(&self) -> Router {
        let openapi = ([(header::CONTENT_TYPE, "application/json")], include_str!("openapi.json"));
        Router::new()
            .route("/healthz", get(turns::health))
            .route("/metrics", get(turns::metrics))
            .route("/signin", post(access::sign_in))
            .route("/v1/traces", post(ingest::traces))
            .route("/v1/logs", post(ingest::logs))
            .route("/api/v1/openapi.json", get(async move || openapi))
            .route("/api/v1/spans", post(ingest::spans))
            .route("/api/v1/import", post(import::import).get(import::progress))
            .route("/api/v1/export", get(export::export))
            .route("/api/v1/events", get(events::events))
            .route("/api/v1/stats", get(turns::counts))
            .route("/api/v1/insights", get(turns::insights))
            .route("/api/v1/agents", get(runs::roster))
            .route("/api/v1/breakpoints/{tool}", put(runs::set_breakpoint).delete(runs::remove_breakpoint))
            .route("/api/v1/triggers", post(runs::fire))
            .route("/api/v1/conversations/{id}", delete(turns::delete_conversation))
            .route("/api/v1/conversations/{id}/stats", get(turns::conversation_stats))
            .route("/api/v1/conversations/{id}/messages", post(runs::send))
            .route("/api/v1/turns", get(turns::list))
            .route("/api/v1/turns/{id}", get(turns::turn))
            .route("/api/v1/turns/{id}/audit", get(turns::audit))
            .route("/api/v1/turns/{id}/compare/{other}", get(turns::compare))
            .route("/api/v1/turns/{id}/test", get(runs::test))
            .route("/api/v1/turns/{id}/cancel", post(runs::cancel))
            .route("/api/v1/turns/{id}/spans/{span}", get(turns::span))
            .route("/api/v1/turns/{id}/spans/{span}/images/{index}", get(turns::image))
            .route("/api/v1/turns/{id}/spans/{span}/decision", post(runs::decide).get(runs::await_decision))
            .route("/api/v1/turns/{id}/spans/{span}/fork", post(runs::fork))
            .route("/api/v1/turns/{id}/spans/{span}/replay", post(runs::replay))
            .merge(pages::routes())
            .fallback(async || {
                ApiError::new(StatusCode::NOT_FOUND, "there is no such route; /api/v1/openapi.json lists them")
            })
            .method_not_allowed_fallback(async || {
                ApiError::new(
                    StatusCode::METHOD_NOT_ALLOWED,
                    "this route takes another method; see /api/v1/openapi.json",
                )
            })
            .layer(middleware::from_fn_with_state(self.clone(), access::guard))
            .layer(middleware::from_fn_with_state(self.clone(), error::report))
            .layer(CompressionLayer::new().quality(CompressionLevel::Fastest))
            .with_state(self.clone())
    }
}
