//! Deleting what is stored.

use axum::{
    Json,
    extract::{Path, Query},
};
use trace::commands::Deleted;

use super::{app::App, error::Result};
use crate::{
    live::{Doomed, Reach},
    refusal::Refusal,
};

async fn delete(app: &App, doomed: Doomed<'_>, reach: Reach) -> Result<Json<Deleted>> {
    let deleted_turns = app.live.delete(doomed, reach).await.map_err(Refusal::from)?;
    Ok(Json(Deleted { deleted_turns }))
}

/// Delete a conversation
#[utoipa::path(
    delete,
    path = "/api/v1/conversations/{id}",
    operation_id = "deleteConversation",
    params(("id" = String, Path), Reach),
    responses((status = 200, description = "Deleted", body = Deleted))
)]
pub async fn delete_conversation(
    app: App,
    Path(id): Path<String>,
    Query(reach): Query<Reach>,
) -> Result<Json<Deleted>> {
    delete(&app, Doomed::Conversation(&id), reach).await
}

/// Delete a turn
#[utoipa::path(
    delete,
    path = "/api/v1/turns/{id}",
    operation_id = "deleteTurn",
    params(("id" = String, Path), Reach),
    responses((status = 200, description = "Deleted", body = Deleted))
)]
pub async fn delete_turn(app: App, Path(id): Path<String>, Query(reach): Query<Reach>) -> Result<Json<Deleted>> {
    delete(&app, Doomed::Turn(&id), reach).await
}

/// Delete a user's turns and state
#[utoipa::path(
    delete,
    path = "/api/v1/users/{id}",
    operation_id = "deleteUser",
    params(("id" = String, Path), Reach),
    responses((status = 200, description = "Deleted", body = Deleted))
)]
pub async fn delete_user(app: App, Path(id): Path<String>, Query(reach): Query<Reach>) -> Result<Json<Deleted>> {
    delete(&app, Doomed::User(&id), reach).await
}
