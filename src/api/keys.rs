//! Managing named keys. The guard lets only a full key for all projects in.

use axum::{Json, extract::Path, http::StatusCode};
use trace::keys::{CreatedKey, KeyList, NewKey};

use super::{app::App, body::JsonBody, error::Result};
use crate::refusal::Refusal;

/// List the keys
#[utoipa::path(get, path = "/api/v1/keys", operation_id = "listKeys", responses((status = 200, description = "Oldest first, revoked ones too", body = KeyList)))]
pub async fn list(app: App) -> Result<Json<KeyList>> {
    Ok(Json(KeyList { keys: app.live.keys().await? }))
}

/// Create a key
///
/// From then on, a server with no token also asks every request for one.
#[utoipa::path(
    post,
    path = "/api/v1/keys",
    operation_id = "createKey",
    request_body = NewKey,
    responses((status = 200, description = "The key", body = CreatedKey))
)]
pub async fn create(app: App, JsonBody(asked): JsonBody<NewKey>) -> Result<Json<CreatedKey>> {
    Ok(Json(CreatedKey { key: app.live.create_key(asked).await.map_err(Refusal::from)? }))
}

/// Revoke a key
#[utoipa::path(
    delete,
    path = "/api/v1/keys/{name}",
    operation_id = "revokeKey",
    params(("name" = String, Path)),
    responses((status = 204, description = "Revoked"))
)]
pub async fn revoke(app: App, Path(name): Path<String>) -> Result<StatusCode> {
    app.live.revoke_key(&name).await.map_err(Refusal::from)?;
    Ok(StatusCode::NO_CONTENT)
}
