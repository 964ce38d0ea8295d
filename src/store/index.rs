//! The search index and the digests, built behind the commits from a queue that survives a crash.

use std::{collections::HashMap, sync::Arc};

use trace::{Head, Marks, Payload, Preview, Span, Time, TurnState, insights::Digest};

use super::{
    Key, Result, Store, StoreError,
    codec::Record,
    db::{Arg, Connection, OnConflict, sql},
    delete::delete_words,
    read, search,
    tables::{DigestRecord, UnindexedRecord},
};

const TURNS_AT_ONCE: i64 = 512;
/// A pass ends early once it holds this much, so that large turns cannot fill memory.
const BYTES_AT_ONCE: usize = 8 << 20;
/// PostgreSQL refuses a `tsvector` of a megabyte.
const WORDS_PER_ROW: usize = 8_000;

/// One entry in a digest's `facets`, which the filters look for.
pub(super) fn facet(kind: char, name: &str) -> String {
    format!("\u{1f}{kind}{name}\u{1f}")
}

fn facets(digest: &Digest) -> String {
    let parts = [('a', &digest.agents), ('m', &digest.models), ('t', &digest.tools)];
    let named = parts.into_iter().flat_map(|(kind, parts)| parts.iter().map(move |part| facet(kind, &part.name)));
    let causes: std::collections::BTreeSet<_> = digest.causes.iter().map(|cause| facet('e', cause)).collect();
    named.chain(causes).chain(digest.repeated.iter().map(|_| facet('l', ""))).collect()
}

struct Indexed {
    key: Key,
    since: i64,
    revision: i64,
    words: String,
    digest: Option<DigestRecord>,
}

impl Store {
    /// Indexes some of the turns queued by `queued_by`, and returns how many.
    pub async fn index_some(&self, queued_by: Time, now: Time) -> Result<usize> {
        let mut db = self.db.reader().await?;
        let queue = "SELECT u.turn_key, u.since, t.body, u.revision FROM unindexed u JOIN turns t ON t.key = u.turn_key
            WHERE u.queued_at <= ? ORDER BY u.turn_key LIMIT ?";
        let (mut done, mut bytes) = (Vec::new(), 0);
        for row in db.rows(sql!(queue, queued_by, TURNS_AT_ONCE)).await? {
            let (key, since) = (Key(row.get(0)?), row.get(1)?);
            let indexed = match async { index_turn(&mut db, key, since, read::turn_body(&row, 2)?.0).await }.await {
                // It must not hold up every turn behind it.
                Err(error @ StoreError::Damaged(_)) => {
                    tracing::error!(%error, "a turn is left out of search and Insights");
                    Indexed { key, since, revision: row.get(3)?, words: String::new(), digest: None }
                }
                other => other?,
            };
            bytes += indexed.words.len();
            done.push(indexed);
            if bytes > BYTES_AT_ONCE {
                break;
            }
        }
        drop(db);
        let count = done.len();
        if count > 0 {
            self.save_indexed(done, now).await?;
        }
        Ok(count)
    }

    async fn save_indexed(&self, done: Vec<Indexed>, now: Time) -> Result<()> {
        let mut db = self.db.begin().await?;
        let keys = done.iter().map(|turn| turn.key.into()).collect();
        let rows =
            db.rows_in("DELETE FROM unindexed WHERE turn_key IN", keys, "RETURNING turn_key, since, revision").await?;
        let queued = rows.iter().map(|row| Ok((Key(row.get(0)?), (row.get(1)?, row.get(2)?))));
        let queued: HashMap<Key, (i64, i64)> = queued.collect::<Result<_>>()?;

        let mut documents = Vec::new();
        let mut digests = Vec::new();
        let mut unlisted = Vec::new();
        let mut requeued = Vec::new();
        for turn in done {
            // Meanwhile the turn may have been deleted, changed, or indexed by another process.
            let Some(&(mut since, revision)) = queued.get(&turn.key) else { continue };
            if since == turn.since {
                if since < 0 {
                    delete_words(&mut db, turn.key).await?;
                }
                documents.extend(document_rows(&turn, db.is_postgres()));
                match turn.digest {
                    Some(digest) => digests.push(digest),
                    None if since != 0 => unlisted.push(turn.key.into()),
                    None => {}
                }
                since = turn.revision;
            }
            if since < revision {
                requeued.push(UnindexedRecord { turn_key: turn.key, since, revision, queued_at: now });
            }
        }
        if db.is_postgres() {
            let select = "INSERT INTO search SELECT key, array_to_tsvector(string_to_array(words, ' ')) FROM (VALUES";
            db.insert(sql!(select), documents, sql!(") AS new (key, words)")).await?;
        } else {
            db.insert(sql!("INSERT INTO search (rowid, words) VALUES"), documents, sql!("")).await?;
        }
        db.rows_in("DELETE FROM digests WHERE turn_key IN", unlisted, "").await?;
        db.put(digests, OnConflict::Replace("turn_key")).await?;
        db.put(requeued, OnConflict::Keep).await?;
        db.commit().await
    }
}

fn document_rows(turn: &Indexed, is_postgres: bool) -> Vec<Vec<Arg>> {
    let row = |words: &str| vec![turn.key.row(turn.revision as usize).into(), words.into()];
    if is_postgres {
        let words: Vec<&str> = turn.words.split_ascii_whitespace().collect();
        words.chunks(WORDS_PER_ROW).map(|words| row(&words.join(" "))).collect()
    } else if turn.words.is_empty() {
        Vec::new()
    } else {
        vec![row(&turn.words)]
    }
}

async fn index_turn(db: &mut Connection, key: Key, since: i64, head: Head) -> Result<Indexed> {
    let query =
        sql!("SELECT body FROM spans WHERE key >= ? AND key < ? ORDER BY key", key.rows().start, key.rows().end);
    let (mut spans, mut text) = (Vec::new(), String::new());
    for row in db.rows(query).await? {
        let record = Record::open(row.get(0)?)?;
        let (marks, span): (Marks, Span) = record.light()?;
        if i64::from(span.revision) > since {
            search::push_text(&span, &record.heavy::<Searched>(db).await?.into(), &mut text);
        }
        if text.len() > BYTES_AT_ONCE {
            text = search::document(&text);
        }
        spans.push((span, marks));
    }
    let revision = head.revision.into();
    let state = TurnState::new(head, spans);
    let turn = state.turn();
    let mut digest = Digest::of(&turn, &state.shown_spans());
    if digest.repeated.is_some() {
        digest = Digest::of(&turn, &with_whole_arguments(db, key, &state).await?);
    }
    let body = postcard::to_stdvec(&digest)?;
    let row = DigestRecord { turn_key: key, started_at: turn.started_at, facets: facets(&digest), body };
    Ok(Indexed {
        key,
        since,
        revision,
        words: search::document(&text),
        digest: Some(row).filter(|_| state.is_listed()),
    })
}

/// Calls that only start alike are no loop, so a cut preview of arguments becomes a hash of them all.
async fn with_whole_arguments(db: &mut Connection, key: Key, state: &TurnState) -> Result<Vec<Arc<Span>>> {
    let mut spans = state.shown_spans();
    for span in spans.iter_mut().filter(|span| span.kind.is_tool_call()) {
        if let Some(at) = state.position(&span.id).filter(|_| span.input_preview.as_ref().is_some_and(Preview::is_cut))
        {
            let input = read::payloads(db, key, &[at]).await?.pop().and_then(|payload| payload.input);
            let text = blake3::hash(&serde_json::to_vec(&input)?).to_string();
            Arc::make_mut(span).input_preview = Some(Preview { text, ..Preview::default() });
        }
    }
    Ok(spans)
}

/// A payload without the attributes and images, which are not searched and are slow to parse.
#[derive(serde::Deserialize)]
pub(super) struct Searched {
    input: Option<serde_json::Value>,
    output: Option<serde_json::Value>,
    error: Option<String>,
    thought: Option<String>,
    task: Option<String>,
}

impl From<Searched> for Payload {
    fn from(Searched { input, output, error, thought, task }: Searched) -> Self {
        Self { input, output, error, thought, task, ..Self::default() }
    }
}
