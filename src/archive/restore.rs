//! Puts one record of an export back. What the store already has is left as it is, unless the record goes further.

use std::collections::{BTreeMap, HashSet};

use formats::{
    rules::{Identity, PseudonymKey},
    sources::{archive::Record, otlp::reread_turn},
};
use hex::FromHex;
use serde_json::Value;
use trace::{Origin, SpanUpdate, Status, Turn, commands::Imported, keys::Caller, shorten};

use super::turn_records::take_bulk;
use crate::{
    journal::{Entry, Journal, StepId},
    live::{Control, Live},
    refusal::Refusal,
    store::{RunChange, SharedValue},
};

pub async fn restore(live: &Live, record: Record) -> Result<Imported, Refusal> {
    let keys: Vec<PseudonymKey> =
        record.pseudonym_keys.iter().filter_map(|key| PseudonymKey::from_hex(key).ok()).collect();
    if !keys.is_empty() {
        live.import_pseudonym_keys(&keys).await?;
    }
    let is_of_first_format = record.is_of_first_format();
    if !record.shared.is_empty() {
        restore_shared(live, record.shared).await?;
    }
    if let Some((run, attempts)) = record.run.filter(|(run, _)| run.label.is_some()) {
        let id = run.id.clone();
        let live =
            live.for_caller(Caller { project: live.caller.project.clone().or(record.run_project), ..Caller::OWNER });
        live.put_run(run).await?;
        for attempt in attempts {
            live.put_attempt(&id, attempt).await?;
        }
    }
    let Some(turn) = record.turn.filter(|_| !record.spans.is_empty()) else { return Ok(Imported::default()) };
    let mut problems = Vec::new();
    let mut journal = Journal::read(&record.journal).unwrap_or_else(|error| {
        problems.push(format!("the turn {} can be read, but not continued or forked. {error}", shorten(&turn.id, 80)));
        Journal::default()
    });
    let is_paused = |span: &&SpanUpdate| span.status == Some(Status::Paused);
    let paused: HashSet<StepId> = record.spans.iter().filter(is_paused).map(|span| StepId::of_span(&span.id)).collect();
    distrust(&mut journal, &paused);
    // A call that the file shows as begun must not begin here, even if its journal has no word of it.
    for step in record.spans.iter().map(|span| StepId::of_span(&span.id)).filter(|step| !paused.contains(step)) {
        if journal.asked_call(&step).is_some() && journal.tool_call(&step).is_none() {
            journal.add(Entry::Started(step));
        }
    }

    let span_count = record.spans.len();
    let reread = if is_of_first_format { reread_turn(&turn, &record.spans) } else { Vec::new() };
    let is_unfinished = record.spans.iter().any(|span| span.ending().is_none());
    let mut control = Control {
        create: Some(turn.origin),
        updates: record.spans,
        key_name: turn.key_name.clone().filter(|_| live.caller.is_admin()),
        journal: journal.rows(live),
        ..Control::of(&turn.id)
    };
    // A program that waited is gone.
    let can_go_on = !paused.is_empty() && journal.request().is_some() && turn.origin != Origin::Program;
    match &turn.conversation_id {
        Some(id) if turn.origin.is_own() && can_go_on => {
            control.run = Some(RunChange::Park { conversation_id: live.stored_id(Identity::Conversation, id) });
        }
        _ if turn.origin.is_own() && is_unfinished => {
            control.end_unfinished = Some((Status::Incomplete, Some("It was exported while it ran.".into())));
        }
        _ if !turn.origin.is_own() && (turn.stale || turn.status == Status::Incomplete) => {
            control.silent_since = Some(turn.started_at.plus_ms(turn.duration_ms.unwrap_or(0.0)));
        }
        _ => {}
    }
    if let Some(stored) = live.listed_turn(&turn.id).await?.filter(|stored| is_further_on(&turn, stored)) {
        if stored.origin.is_own() {
            live.drop_idle_copy(&stored.id).await?;
        } else {
            control.create = None;
        }
    }
    let mut imported = Imported::from(live.submit(control).await?);
    if imported.new_spans > 0 {
        live.amend(reread).await?;
        if is_of_first_format && turn.origin.is_own() {
            live.refresh(vec![turn.id.clone()]).await?;
        }
    } else {
        // The turn was here already, and may have been scored at its source since.
        live.score_all(turn.scores.iter().map(|score| (turn.id.clone(), score.clone())).collect()).await?;
    }
    imported.spans = span_count - imported.skipped;
    imported.problems.extend(problems);
    Ok(imported)
}

/// Gives the spans of a heavy turn the payloads that its first line had no room for. A span that waits gets none.
pub async fn fill_in(live: &Live, record: Record) -> Result<Imported, Refusal> {
    let (id, spans) = (record.rest_of.unwrap_or_default(), record.spans);
    let stored = live.stored_turn(&id).await?.filter(|turn| live.caller.is_admin() || !turn.state.head.origin.is_own());
    let Some(state) = stored.map(|turn| turn.state) else {
        let problem = format!("a line goes on with the turn {}, whose first line is missing", shorten(&id, 80));
        return Ok(Imported { skipped: spans.len(), problems: vec![problem], ..Imported::default() });
    };
    let does_not_wait =
        |span: &SpanUpdate| state.position(&span.id).is_some_and(|at| state.stored(at).0.status != Status::Paused);
    let updates = spans.into_iter().filter(does_not_wait).map(|mut span| take_bulk(&mut span)).collect();
    let mut imported = Imported { spans: 0, ..live.amend(updates).await?.into() };
    if state.head.origin.is_own() && state.unfinished().next().is_none() {
        match fill_in_journal(live, &id, record.journal).await {
            Err(Refusal::Conflict(problem)) => imported.problems.push(problem),
            outcome => outcome?,
        }
    }
    Ok(imported)
}

/// Entries that the store has stay as they are.
async fn fill_in_journal(live: &Live, turn_id: &str, entries: BTreeMap<String, Value>) -> Result<(), Refusal> {
    let mut new = BTreeMap::new();
    for (name, body) in entries {
        if live.journal(turn_id, Some(&name)).await?.is_empty() {
            new.insert(name, body);
        }
    }
    if !new.is_empty() {
        let mut journal = Journal::read(&new)?;
        distrust(&mut journal, &HashSet::new());
        live.control(Control { journal: journal.rows(live), ..Control::of(turn_id) }).await?;
    }
    Ok(())
}

/// Whether an export tells of the same turn as the stored copy, from after that copy was taken.
fn is_further_on(exported: &Turn, stored: &Turn) -> bool {
    let has_ended = |turn: &Turn| turn.status.is_finished() && turn.status != Status::Incomplete && !turn.stale;
    let is_same_turn = exported.origin.is_own() == stored.origin.is_own();
    is_same_turn && !has_ended(stored) && (has_ended(exported) || exported.span_count > stored.span_count)
}

/// Anyone can write a file, so nothing in it counts as a person's choice. `paused` are the calls that it shows as waiting.
fn distrust(journal: &mut Journal, paused: &HashSet<StepId>) {
    let decided: HashSet<StepId> = journal.entries().into_iter().filter_map(decided_step).cloned().collect();
    journal.retain(|entry| match entry {
        Entry::Decision(step, _) => !paused.contains(step),
        Entry::Paused(step) => paused.contains(step) || decided.contains(step),
        _ => true,
    });
    for entry in journal.entries_mut() {
        match entry {
            Entry::Model(_, call) => call.is_imported = true,
            Entry::Decision(_, decided) => decided.is_unreliable = true,
            // The file may lack the earlier turns, which would then pass for deleted and be forgotten.
            Entry::Before(context) | Entry::After(context) => context.turn_starts.clear(),
            _ => {}
        }
    }
}

fn decided_step(entry: &Entry) -> Option<&StepId> {
    if let Entry::Decision(step, _) = entry { Some(step) } else { None }
}

async fn restore_shared(live: &Live, shared: Vec<(String, String, Value)>) -> Result<(), Refusal> {
    let known: HashSet<(String, String)> = live.shared(None).await?.into_iter().map(|it| (it.scope, it.name)).collect();
    let mut values = Vec::new();
    for (scope, name, mut value) in shared {
        if !known.contains(&(scope.clone(), name.clone())) {
            live.rules().redactor.field(&name, &mut value);
            values.push(SharedValue::new(scope, name, value));
        }
    }
    Ok(live.share(values).await?)
}
