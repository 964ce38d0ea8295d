//! The HTTP routes. Handlers are thin: they read a request, call the module that does the work, and write the answer.
//!
//! Invariant: every request passes [`guard::guard`], which refuses whatever it does not know to be allowed.

mod access;
mod app;
mod body;
mod connections;
mod deletion;
mod description;
mod error;
mod evals;
mod events;
mod files;
mod finding;
mod grpc;
mod guard;
mod in_parts;
mod ingest;
mod keys;
mod large_export;
mod pages;
mod proxy;
mod report;
mod rights;
mod runs;
mod snapshot;
mod state;
mod turns;
mod watch;

pub use access::Access;
pub use app::App;
use axum::{Router, http::StatusCode, middleware, routing::post};
pub use connections::serve;
use error::ApiError;
use tower_http::compression::{CompressionLayer, CompressionLevel};
use utoipa_axum::{router::OpenApiRouter, routes};

/// The routes of the public API. Its description is made from them.
fn described_routes() -> OpenApiRouter {
    OpenApiRouter::new()
        .routes(routes!(turns::health))
        .routes(routes!(turns::metrics))
        .routes(routes!(guard::sign_in, guard::sign_in_form))
        .routes(routes!(guard::sign_out))
        .routes(routes!(ingest::traces))
        .routes(routes!(ingest::logs))
        .routes(routes!(ingest::metrics))
        .routes(routes!(description::describe))
        .routes(routes!(ingest::spans))
        .routes(routes!(files::import, files::progress))
        .routes(routes!(files::export))
        .routes(routes!(events::events))
        .routes(routes!(turns::counts))
        .routes(routes!(finding::insights))
        .routes(routes!(runs::roster))
        .routes(routes!(runs::list_breakpoints))
        .routes(routes!(runs::set_breakpoint, runs::remove_breakpoint))
        .routes(routes!(runs::fire))
        .routes(routes!(deletion::delete_user))
        .routes(routes!(deletion::delete_conversation))
        .routes(routes!(turns::conversation_stats))
        .routes(routes!(runs::send))
        .routes(routes!(finding::list))
        .routes(routes!(finding::prompt))
        .routes(routes!(state::read, state::edit))
        .routes(routes!(evals::add_score))
        .routes(routes!(evals::remove_score))
        .routes(routes!(evals::save_tests))
        .routes(routes!(evals::list_runs, evals::try_prompt))
        .routes(routes!(evals::read_run, evals::delete_run))
        .routes(routes!(turns::turn, deletion::delete_turn))
        .routes(routes!(turns::audit))
        .routes(routes!(turns::compare))
        .routes(routes!(runs::save_test))
        .routes(routes!(runs::cancel))
        .routes(routes!(turns::span))
        .routes(routes!(turns::image))
        .routes(routes!(runs::decide, runs::await_decision))
        .routes(routes!(runs::fork))
        .routes(routes!(runs::replay))
        .routes(routes!(keys::list, keys::create))
        .routes(routes!(keys::revoke))
}

pub fn router(app: &App) -> Router {
    let (api, paths) = described_routes().split_for_parts();
    let no_route =
        async || ApiError::new(StatusCode::NOT_FOUND, "there is no such route; /api/v1/openapi.json lists them");
    let no_method = async || {
        ApiError::new(StatusCode::METHOD_NOT_ALLOWED, "this route takes another method; see /api/v1/openapi.json")
    };
    let http = api
        .route(ingest::LANGFUSE_ROUTE, post(ingest::traces))
        .merge(evals::storing_routes())
        .layer(axum::Extension(description::Description::of(paths)))
        .merge(pages::routes())
        .fallback(no_route)
        .method_not_allowed_fallback(no_method)
        .layer(middleware::from_fn_with_state(app.clone(), guard::guard))
        .layer(middleware::from_fn_with_state(app.clone(), report::report))
        .layer(middleware::from_fn_with_state(app.clone(), guard::allow_listed_senders))
        .layer(CompressionLayer::new().quality(CompressionLevel::Fastest))
        .merge(proxy::routes().with_state(app.clone()));
    grpc::routes(&http).merge(http)
}
