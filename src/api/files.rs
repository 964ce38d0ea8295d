//! Importing and exporting files.

use axum::{
    Extension, Json,
    body::Body,
    extract::{Query, RawQuery, State},
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Response},
};
use formats::sources::{self, archive::Record};
use serde::Deserialize;
use trace::{
    Origin, TurnFilter,
    commands::{ImportProgress, Imported},
};
use utoipa::IntoParams;

use super::{
    access::{Grant, text},
    app::App,
    body::{LARGEST_FILE, Received, blocking},
    error::{ApiError, Result},
    finding::RepeatableFilters,
    large_export::Parts,
    turns::filter,
};
use crate::{
    archive::{self, Format, Import},
    live::now,
};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ImportOptions {
    /// The file is the log so far of a run whose sender beats.
    #[serde(default)]
    live: bool,
    /// File the turns under this project.
    project: Option<String>,
    /// A name to follow the import by.
    job: Option<String>,
}

/// Forgets an import's progress when it ends, however it does.
struct Job<'a> {
    app: &'a App,
    name: Option<String>,
}

impl Job<'_> {
    fn report(&self, progress: ImportProgress) {
        if let Some(name) = &self.name {
            self.app.imports.lock().insert(name.clone(), progress);
        }
    }
}

impl Drop for Job<'_> {
    fn drop(&mut self) {
        if let Some(name) = &self.name {
            self.app.imports.lock().remove(name);
        }
    }
}

/// Follow an import
#[utoipa::path(
    get,
    path = "/api/v1/import",
    operation_id = "importProgress",
    params(("job" = Option<String>, Query, description = "The name that the import was given.")),
    responses((status = 200, description = "Zeros if there is no such import", body = ImportProgress))
)]
pub async fn progress(State(app): State<App>, Query(options): Query<ImportOptions>) -> Json<ImportProgress> {
    Json(options.job.and_then(|name| app.imports.lock().get(&name).copied()).unwrap_or_default())
}

/// Import a file
///
/// The format is recognised by content. At most 256 MiB, except for an export of agent-steps, which may have any size.
#[utoipa::path(
    post,
    path = "/api/v1/import",
    params(ImportOptions),
    request_body(content(("application/octet-stream"))),
    responses((status = 200, description = "Stored", body = Imported)),
    security(("token" = []), ("ingestToken" = []), ())
)]
pub async fn import(
    State(app): State<App>,
    Extension(grant): Extension<Grant>,
    Query(options): Query<ImportOptions>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Imported>> {
    let job = Job { app: &app, name: options.job.clone() };
    let length = text(&headers, "content-length").and_then(|length| length.parse::<usize>().ok());
    let Some(length) = length.filter(|&length| length > LARGEST_FILE) else {
        let received = app.budget.read(&headers, body, LARGEST_FILE).await?;
        return Ok(Json(import_file(&app, grant, &options, received, |progress| job.report(progress)).await?));
    };
    let mut parts = Parts::open(body.into_data_stream()).await?;
    let mut summary = Imported::default();
    let mut progress = ImportProgress { done: 0, total: length };
    while let Some(part) = parts.next().await? {
        progress.done += part.len();
        let received = app.budget.read(&HeaderMap::new(), part.into(), LARGEST_FILE).await?;
        let imported = import_file(&app, grant, &options, received, drop).await?;
        summary.add(&imported);
        summary.format = imported.format;
        if summary.turn_ids.is_empty() {
            summary.turn_ids = imported.turn_ids;
        }
        job.report(progress);
    }
    Ok(Json(summary))
}

async fn import_file(
    app: &App,
    grant: Grant,
    options: &ImportOptions,
    received: Received,
    report: impl Fn(ImportProgress),
) -> Result<Imported> {
    let (reading, _received) = blocking(move || (sources::read_file(&received.bytes, now()), received)).await?;
    let reading = reading.map_err(ApiError::invalid)?;
    if grant != Grant::Everything && !reading.records.iter().all(Record::is_plain_trace) {
        return Err(ApiError::new(
            StatusCode::FORBIDDEN,
            "an agent-steps export holds state and history; import it with AGENT_STEPS_TOKEN",
        ));
    }
    let origin = if options.live { Origin::Live } else { Origin::File };
    let how = Import { route: "/api/v1/import", origin, project: options.project.clone() };
    Ok(archive::import(&app.live, reading, how, report).await?)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ExportOptions {
    #[serde(default)]
    format: Format,
}

/// Export turns
#[utoipa::path(
    get,
    path = "/api/v1/export",
    params(ExportOptions, TurnFilter, RepeatableFilters),
    responses((status = 200, description = "The file", content(("application/x-ndjson"), ("text/csv"), ("text/html"), ("text/markdown"), ("application/json"))))
)]
pub async fn export(
    State(app): State<App>,
    Query(ExportOptions { format }): Query<ExportOptions>,
    RawQuery(query): RawQuery,
) -> Result<Response> {
    let filter = filter(query)?.allowing(&["format"]).strict().map_err(ApiError::invalid)?;
    let pieces = archive::export(app.live, format, filter).await?;
    let headers = [
        (header::CONTENT_TYPE, format.content_type().into()),
        (header::CONTENT_DISPOSITION, format!("attachment; filename=\"{}\"", format.file_name())),
    ];
    Ok((headers, Body::from_stream(pieces)).into_response())
}
