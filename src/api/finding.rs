//! Finding turns, and adding them up.

use axum::{
    Json,
    extract::{Path, Query, RawQuery},
};
use serde::Deserialize;
use trace::{PromptVersion, TurnFilter, TurnPage, condition::is_label, insights::Insights, shorten};
use utoipa::IntoParams;

use super::{
    app::App,
    error::{ApiError, Result},
    turns::filter,
};
use crate::{live::Summing, refusal::Refusal};

/// Each may be given several times. There are also `meta.KEY`, `score.NAME`, `input.PATH` and `output.PATH`.
#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
#[expect(dead_code, reason = "it describes what `Condition::read` takes")]
pub struct RepeatableFilters {
    /// Any of these turns.
    id: Option<String>,
    release: Option<String>,
    tag: Option<String>,
    prompt: Option<String>,
    /// A flag's name, or `FLAG:TOOL`.
    flag: Option<String>,
    agent: Option<String>,
    model: Option<String>,
    /// The filters `input.PATH` and `output.PATH` then look at this tool's calls.
    tool: Option<String>,
    failed_agent: Option<String>,
    failed_model: Option<String>,
    failed_tool: Option<String>,
    /// An error cause, as Insights groups them.
    cause: Option<String>,
    /// A label's name, such as `flag` or `score.helpful`.
    has: Option<String>,
    lacks: Option<String>,
    /// Of the turn. Like `meta.KEY`, `score.NAME`, `input.PATH` and `output.PATH`, it may start with `<` or `>`.
    duration_ms: Option<String>,
    cost_usd: Option<String>,
    /// Words in this order.
    phrase: Option<String>,
    /// A word or a phrase that the turn lacks.
    without: Option<String>,
}

/// The pages name a search, to ask how far it has come.
#[derive(Deserialize)]
pub struct Job {
    job: Option<String>,
}

/// List and search turns
#[utoipa::path(
    get,
    path = "/api/v1/turns",
    operation_id = "listTurns",
    params(TurnFilter, RepeatableFilters),
    responses((status = 200, description = "One page", body = TurnPage))
)]
pub async fn list(app: App, Query(Job { job }): Query<Job>, RawQuery(query): RawQuery) -> Result<Json<TurnPage>> {
    Ok(Json(app.live.counted_turns(&filter(query)?.allowing(&["job"]), job.as_deref()).await?))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Grouping {
    /// Where days begin.
    #[serde(default)]
    utc_offset_minutes: i64,
    /// A label's name, such as `release`, `user`, `prompt` or `meta.KEY`.
    group_by: Option<String>,
}

/// Sum up many turns
///
/// `sort`, `limit` and `cursor` have no effect here.
#[utoipa::path(get, path = "/api/v1/insights", params(TurnFilter, RepeatableFilters, Grouping), responses((status = 200, description = "The sums", body = Insights)))]
pub async fn insights(
    app: App,
    Query(grouping): Query<Grouping>,
    Query(Job { job }): Query<Job>,
    RawQuery(query): RawQuery,
) -> Result<Json<Insights>> {
    let group_by = grouping.group_by.as_deref().filter(|key| !key.is_empty());
    if let Some(key) = group_by.filter(|key| !is_label(key)) {
        let labels =
            "release, prompt, user, tag, flag, project, environment, agent, model, tool, meta.KEY or score.NAME";
        return Err(ApiError::invalid(format!("`{}` is no label to group by; give {labels}", shorten(key, 80))));
    }
    let filter = filter(query)?.allowing(&["job", "utc_offset_minutes", "group_by"]);
    Ok(Json(
        app.live
            .insights(
                &filter,
                Summing { utc_offset_minutes: grouping.utc_offset_minutes, group_by, job: job.as_deref() },
            )
            .await?,
    ))
}

/// Read a version of a system prompt
#[utoipa::path(
    get,
    path = "/api/v1/prompts/{version}",
    operation_id = "readPrompt",
    params(("version" = String, Path)),
    responses((status = 200, description = "When it was first seen, and what changed", body = PromptVersion))
)]
pub async fn prompt(app: App, Path(version): Path<String>) -> Result<Json<PromptVersion>> {
    Ok(Json(
        app.live
            .prompt_version(&version)
            .await?
            .ok_or_else(|| Refusal::not_found("no stored turn has that version of a prompt"))?,
    ))
}
