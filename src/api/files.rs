//! Importing and exporting files.

use axum::{
    Json,
    body::Body,
    extract::{Query, RawQuery},
    http::{HeaderMap, header},
    response::{IntoResponse, Response},
};
use formats::sources;
use serde::Deserialize;
use trace::{
    Origin, TurnFilter,
    commands::{ImportProgress, Imported},
};
use utoipa::IntoParams;

use super::{
    access::text,
    app::App,
    body::{LARGEST_FILE, Paced, Received},
    error::{ApiError, Result},
    finding::RepeatableFilters,
    in_parts::{InParts, Step},
    large_export::Parts,
    turns::filter,
};
use crate::{
    archive::{self, Format, Import, OnDamage},
    live::{JobName, now},
    memory::metered,
    refusal::Refusal,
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
    name: Option<JobName>,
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
pub async fn progress(app: App, Query(options): Query<ImportOptions>) -> Json<ImportProgress> {
    Json(
        options
            .job
            .and_then(|name| app.imports.lock().get(&(app.live.caller.project.clone(), name)).copied())
            .unwrap_or_default(),
    )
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
    app: App,

    Query(options): Query<ImportOptions>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Imported>> {
    let job = Job { app: &app, name: options.job.map(|name| (app.live.caller.project.clone(), name)) };
    let origin = if options.live { Origin::Live } else { Origin::File };
    let mut import = Import::new(&app.live, "/api/v1/import", origin, options.project);
    let length = text(&headers, "content-length").and_then(|length| length.parse::<usize>().ok());
    if let Some(length) = length.filter(|&length| length > LARGEST_FILE) {
        let mut parts = Parts::open(Paced::new(body)).await?;
        let mut progress = ImportProgress { done: 0, total: length };
        while let Some(part) = parts.next().await? {
            progress.done += part.bytes().len();
            metered(import_file(&mut import, part, drop)).await?;
            job.report(progress);
        }
    } else {
        import_file(&mut import, Received::read(&headers, body, LARGEST_FILE).await?, |progress| job.report(progress))
            .await?;
    }
    match import.finish() {
        Err(Refusal::Invalid(cause)) => Err(ApiError::unreadable(cause)),
        summary => Ok(Json(summary?)),
    }
}

async fn import_file(import: &mut Import<'_>, received: Received, report: impl Fn(ImportProgress)) -> Result<()> {
    let mut parts = InParts::read(received, None, |reading, bytes| sources::read_file_into(reading, bytes, now()));
    loop {
        match parts.next().await? {
            Step::Part(part) => import.add(*part, &report).await?,
            Step::End(last) => return Ok(import.add(last.map_err(ApiError::unreadable)?, &report).await?),
        }
    }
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
    app: App,
    Query(ExportOptions { format }): Query<ExportOptions>,
    RawQuery(query): RawQuery,
) -> Result<Response> {
    let filter = filter(query)?;
    // Only the command line asks so.
    let on_damage = if filter.ignored.iter().any(|name| name == "damage_trailer") {
        OnDamage::AddTrailer
    } else {
        OnDamage::BreakOff
    };
    let filter = filter.allowing(&["format", "damage_trailer"]).strict().map_err(ApiError::invalid)?;
    let pieces = archive::export(app.live, format, filter, on_damage).await?;
    let headers = [
        (header::CONTENT_TYPE, format.content_type().into()),
        (header::CONTENT_DISPOSITION, format!("attachment; filename=\"{}\"", format.file_name())),
    ];
    Ok((headers, Body::from_stream(pieces)).into_response())
}
