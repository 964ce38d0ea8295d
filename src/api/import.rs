//! Importing a file, a slice at a time so that live spans keep flowing.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use axum::{
    Extension, Json,
    body::Body,
    extract::{Query, State},
    http::{HeaderMap, StatusCode},
};
use formats::sources::{self, Reading, archive::Record};
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use serde::Deserialize;
use trace::{
    Origin, Status,
    commands::{ImportProgress, Imported},
};

use super::{
    ApiError, App,
    access::Grant,
    body::{LARGEST_FILE, blocking},
    error::Result,
    ingest,
};
use crate::{
    live::{Control, is_valid_id, now},
    store::{JournalEntry, RunChange, SharedValue},
};

const SPANS_AT_ONCE: usize = 1_000;
const RECORDS_AT_ONCE: usize = 64;
const TURN_IDS_LISTED: usize = 100;

/// How far each import that was given a `job` name has come.
#[derive(Clone, Default)]
pub struct Progress(Arc<Mutex<HashMap<String, ImportProgress>>>);

struct Job<'a>(&'a Progress, Option<String>);

impl Job<'_> {
    fn report(&self, done: usize, total: usize) {
        self.0.0.lock().extend(self.1.clone().map(|name| (name, ImportProgress { done, total })));
    }
}

impl Drop for Job<'_> {
    fn drop(&mut self) {
        self.0.0.lock().retain(|name, _| Some(name) != self.1.as_ref());
    }
}

#[derive(Deserialize)]
pub struct Options {
    /// The file is the log so far of a run whose sender beats.
    #[serde(default)]
    live: bool,
    project: Option<String>,
    job: Option<String>,
}

pub async fn progress(State(app): State<App>, Query(options): Query<Options>) -> Json<ImportProgress> {
    Json(options.job.and_then(|name| app.imports.0.lock().get(&name).copied()).unwrap_or_default())
}

pub async fn import(
    State(app): State<App>,
    Extension(grant): Extension<Grant>,
    Query(options): Query<Options>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Imported>> {
    let received = app.budget.read(&headers, body, LARGEST_FILE).await?;
    let (reading, _received) = blocking(move || (sources::read_file(&received.bytes, now()), received)).await?;
    let Reading { format, mut updates, mut records, skipped, problems } = reading.map_err(ApiError::invalid)?;
    if grant != Grant::Everything && !records.iter().all(Record::is_plain_trace) {
        return Err(ApiError::new(
            StatusCode::FORBIDDEN,
            "an agent-steps export holds state and history; import it with AGENT_STEPS_TOKEN",
        ));
    }
    let (mut seen, mut turn_ids, mut total) = (HashSet::new(), Vec::new(), 0);
    for update in updates.iter_mut().chain(records.iter_mut().flat_map(|record| &mut record.spans)) {
        update.project = options.project.clone().or(update.project.take());
        total += 1;
        if !seen.contains(&update.turn_id) && is_valid_id(&update.turn_id) && is_valid_id(&update.id) {
            seen.insert(update.turn_id.clone());
            turn_ids.extend((turn_ids.len() < TURN_IDS_LISTED).then(|| update.turn_id.clone()));
        }
    }
    let mut summary =
        Imported { format: format.into(), turns: seen.len(), spans: 0, new_spans: 0, skipped, problems, turn_ids };
    let job = Job(&app.imports, options.job);

    let mut updates = updates.into_iter();
    while updates.len() > 0 {
        let slice = Reading { updates: updates.by_ref().take(SPANS_AT_ONCE).collect(), ..Reading::default() };
        // Until its last slice is in, a turn may look cut off; that is derived, and heals.
        let receipt = ingest::store(
            &app,
            "/api/v1/import",
            if options.live { Origin::Live } else { Origin::File },
            slice,
            Vec::new(),
        )
        .await?;
        summary.add(&Imported {
            spans: receipt.accepted,
            new_spans: receipt.added,
            skipped: receipt.rejected,
            problems: receipt.reasons,
            ..Imported::default()
        });
        job.report(summary.spans, total);
    }
    let mut restored = stream::iter(records).map(|record| restore(&app, record)).buffered(RECORDS_AT_ONCE);
    while let Some(part) = restored.next().await {
        summary.add(&part?);
        job.report(summary.spans, total);
    }
    if summary.spans == 0 && summary.skipped > 0 {
        return Err(ApiError::invalid(format!("nothing could be imported: {}", summary.problems.join("; "))));
    }
    Ok(Json(summary))
}

/// What the store already has is left as it is.
async fn restore(app: &App, record: Record) -> Result<Imported> {
    let (live, redactor) = (&app.live, &app.live.rules().redactor);
    if !record.shared.is_empty() {
        let known: HashSet<_> = live.shared(None).await?.into_iter().map(|it| (it.scope, it.name)).collect();
        let mut values: Vec<_> =
            record.shared.into_iter().map(|(scope, name, value)| SharedValue { scope, name, value }).collect();
        values.retain(|it| !known.contains(&(it.scope.clone(), it.name.clone())));
        values.iter_mut().for_each(|it| redactor.field(&it.name, &mut it.value));
        live.share(values).await?;
    }
    let Some(turn) = record.turn.filter(|_| !record.spans.is_empty()) else { return Ok(Imported::default()) };
    let entry = |(step, mut body)| {
        redactor.value(&mut body);
        JournalEntry { step, body, private: None }
    };
    let (is_own, spans) = (turn.origin.is_own(), record.spans.len());
    let was_silent = !is_own && (turn.stale || turn.status == Status::Incomplete);
    let control = Control {
        create: Some(turn.origin),
        updates: record.spans,
        end_unfinished: (is_own && turn.status == Status::Running)
            .then(|| (Status::Incomplete, Some("It was exported while it ran.".into()))),
        silent_since: was_silent.then(|| turn.started_at.plus_ms(turn.duration_ms.unwrap_or(0.0))),
        journal: record.journal.into_iter().map(entry).collect(),
        run: turn
            .conversation_id
            .filter(|_| is_own && turn.status == Status::Paused)
            .map(|conversation_id| RunChange::Park { conversation_id }),
        ..Control::of(&turn.id)
    };
    let receipt = live.submit(control).await?;
    Ok(Imported {
        spans: spans - receipt.rejected,
        new_spans: receipt.added,
        skipped: receipt.rejected,
        problems: receipt.reasons,
        ..Imported::default()
    })
}
