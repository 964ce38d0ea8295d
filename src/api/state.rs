//! The state of a conversation, its user and its agent.

use axum::{
    Json,
    extract::{Path, Query},
};
use serde::Deserialize;
use trace::commands::{ConversationState, EditState};

use super::{app::App, body::JsonBody, error::Result};

#[derive(Deserialize, utoipa::IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Whose {
    /// By default the conversation's, as for `user_id`.
    agent: Option<String>,
    user_id: Option<String>,
}

/// Read the state that the next turn would begin with
#[utoipa::path(
    get,
    path = "/api/v1/conversations/{id}/state",
    operation_id = "readState",
    params(("id" = String, Path), Whose),
    responses((status = 200, description = "Each scope", body = ConversationState))
)]
pub async fn read(app: App, Path(id): Path<String>, Query(whose): Query<Whose>) -> Result<Json<ConversationState>> {
    Ok(Json(app.agents.state(&id, whose.agent.as_deref(), whose.user_id.as_deref()).await?))
}

/// Edit or reset one scope
///
/// The edit is recorded as a turn of the conversation. One that is busy answers 409.
#[utoipa::path(
    post,
    path = "/api/v1/conversations/{id}/state",
    operation_id = "editState",
    params(("id" = String, Path)),
    request_body = EditState,
    responses((status = 200, description = "Each scope, as it now stands", body = ConversationState))
)]
pub async fn edit(
    app: App,
    Path(id): Path<String>,
    JsonBody(edit): JsonBody<EditState>,
) -> Result<Json<ConversationState>> {
    Ok(Json(app.agents.edit_state(&id, edit).await?))
}
