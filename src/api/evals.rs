//! Scores, tests in bulk, and test runs.

use std::io::{Cursor, Write};

use axum::{
    Json, Router,
    extract::{Path, Query, RawQuery},
    http::{StatusCode, header},
    response::IntoResponse,
    routing::{get, post},
};
use serde::Deserialize;
use trace::{
    NewScore, Score, TurnFilter,
    commands::{Deleted, TryPrompt},
    evals::{Attempt, Run, RunList, RunRecord},
};
use zip::{CompressionMethod, ZipWriter, result::ZipResult, write::SimpleFileOptions};

use super::{
    app::App,
    body::JsonBody,
    error::{ApiError, Result},
    finding::RepeatableFilters,
    turns::filter,
};
use crate::{
    evals::{self, TestFile},
    live::now,
    refusal::Refusal,
};

/// Score a turn or a step
///
/// The turn need not have arrived. A score waits 7 days for it.
#[utoipa::path(
    post,
    path = "/api/v1/turns/{id}/scores",
    operation_id = "addScore",
    params(("id" = String, Path)),
    request_body = NewScore,
    responses((status = 200, description = "Stored", body = Score)),
    security(("token" = []), ("ingestToken" = []), ())
)]
pub async fn add_score(app: App, Path(id): Path<String>, JsonBody(score): JsonBody<NewScore>) -> Result<Json<Score>> {
    Ok(Json(app.live.score(&id, score.given_at(now())).await.map_err(Refusal::from)?))
}

/// Remove a score
#[utoipa::path(
    delete,
    path = "/api/v1/turns/{id}/scores/{score}",
    operation_id = "removeScore",
    params(("id" = String, Path), ("score" = String, Path, description = "The score's id.")),
    responses((status = 204, description = "Removed"))
)]
pub async fn remove_score(app: App, Path((id, score)): Path<(String, String)>) -> Result<StatusCode> {
    if app.live.unscore(&id, &score).await? {
        Ok(StatusCode::NO_CONTENT)
    } else {
        Err(Refusal::not_found("the turn has no such score").into())
    }
}

fn zipped(files: &[TestFile]) -> ZipResult<Vec<u8>> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for file in files {
        archive.start_file(
            &file.name,
            SimpleFileOptions::default().compression_method(CompressionMethod::Stored).unix_permissions(0o600),
        )?;
        archive.write_all(file.text.as_bytes())?;
    }
    Ok(archive.finish()?.into_inner())
}

/// Save turns as a folder of tests
///
/// At most 1,000. The file `left-out.txt` names each turn that cannot be a test, and why.
#[utoipa::path(
    get,
    path = "/api/v1/tests",
    operation_id = "saveTests",
    params(TurnFilter, RepeatableFilters),
    responses((status = 200, description = "The files", content_type = "application/zip"))
)]
pub async fn save_tests(app: App, RawQuery(query): RawQuery) -> Result<impl IntoResponse> {
    let (mut files, left_out) =
        evals::save_all(&app.agents.host, &filter(query)?.strict().map_err(ApiError::invalid)?).await?;
    if !left_out.is_empty() {
        files.push(TestFile { name: "left-out.txt".into(), text: left_out.join("\n") + "\n" });
    }
    let bytes = zipped(&files).map_err(|error| ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, error))?;
    Ok((
        [
            (header::CONTENT_TYPE, "application/zip"),
            (header::CONTENT_DISPOSITION, "attachment; filename=\"tests.zip\""),
        ],
        bytes,
    ))
}

/// List the stored test runs
#[utoipa::path(get, path = "/api/v1/evals", operation_id = "listRuns", responses((status = 200, description = "The newest 200", body = RunList)))]
pub async fn list_runs(app: App) -> Result<Json<RunList>> {
    Ok(Json(RunList { runs: app.live.runs().await? }))
}

/// Run one prompt over many turns
///
/// It goes on in the background. Deleting the run stops it.
#[utoipa::path(
    post,
    path = "/api/v1/evals",
    operation_id = "tryPrompt",
    request_body = TryPrompt,
    responses((status = 200, description = "The run as it begins", body = Run))
)]
pub async fn try_prompt(app: App, JsonBody(asked): JsonBody<TryPrompt>) -> Result<Json<Run>> {
    Ok(Json(evals::try_prompt(&app.agents, asked).await?))
}

#[derive(Deserialize, utoipa::IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Against {
    /// The label or id of the run to compare with, in place of its own baseline.
    baseline: Option<String>,
}

fn no_such_run() -> Refusal {
    Refusal::not_found("there is no run with that label or id; /api/v1/evals lists them")
}

/// Read a test run
#[utoipa::path(
    get,
    path = "/api/v1/evals/{label}",
    operation_id = "readRun",
    params(("label" = String, Path, description = "A run's id, or the label of which it is the newest."), Against),
    responses((status = 200, description = "Case by case", body = Run))
)]
pub async fn read_run(app: App, Path(label): Path<String>, Query(against): Query<Against>) -> Result<Json<Run>> {
    let baseline = match against.baseline.filter(|name| !name.is_empty()) {
        Some(name) => Some(app.live.finished_run(&name).await?.ok_or_else(|| Refusal::no_run(&name))?),
        None => None,
    };
    Ok(Json(app.live.run(&label, baseline.as_ref()).await?.ok_or_else(no_such_run)?))
}

/// Delete test runs and their turns
#[utoipa::path(
    delete,
    path = "/api/v1/evals/{label}",
    operation_id = "deleteRun",
    params(("label" = String, Path, description = "A run's id, or a label for all that have it.")),
    responses((status = 200, description = "Deleted", body = Deleted))
)]
pub async fn delete_run(app: App, Path(label): Path<String>) -> Result<Json<Deleted>> {
    Ok(Json(Deleted { deleted_turns: app.live.delete_runs(&label).await?.ok_or_else(no_such_run)? }))
}

/// How `agent-steps test` finds its baseline and stores its run. These are no public interface.
pub fn storing_routes() -> Router {
    let begin = async |app: App, JsonBody(record): JsonBody<RunRecord>| -> Result<()> {
        evals::check_label(record.label.as_deref().unwrap_or_default())?;
        Ok(app.live.put_run(record).await?)
    };
    let add = async |app: App, Path(id): Path<String>, JsonBody(attempt): JsonBody<Attempt>| -> Result<()> {
        if app.live.put_attempt(&id, attempt).await? {
            Ok(())
        } else {
            Err(Refusal::not_found("the run was deleted while it ran").into())
        }
    };
    let finished = async |app: App, Path(label): Path<String>| -> Result<Json<Run>> {
        Ok(Json(app.live.finished_run(&label).await?.ok_or_else(|| Refusal::no_run(&label))?))
    };
    Router::new()
        .route("/cli/runs", post(begin))
        .route("/cli/runs/{id}/attempts", post(add))
        .route("/cli/baselines/{label}", get(finished))
}
