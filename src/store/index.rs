//! The search index and the digests, built behind the commits from a queue that survives a crash.

use std::collections::HashMap;

use serde_json::Value;
use trace::{
    Head, Marks, Payload, Preview, Span, Time, TurnState,
    insights::Digest,
    step_values::{Call, Sketch},
};

use super::{
    Key, Result, Store, StoreError,
    codec::Record,
    db::{Arg, Connection, OnConflict, sql},
    delete::delete_words,
    labels::{self, Unprompted},
    read,
    search::{self, Searched},
    tables::{DigestRecord, LabelRecord, SketchRecord, UnindexedRecord},
};

const TURNS_AT_ONCE: i64 = 512;
/// A pass ends early once it holds this much, so that large turns cannot fill memory.
const BYTES_AT_ONCE: usize = 8 << 20;
/// PostgreSQL refuses a `tsvector` of a megabyte.
const WORDS_PER_ROW: usize = 8_000;

struct Indexed {
    key: Key,
    since: i64,
    revision: i64,
    words: String,
    derived: Derived,
}

/// All empty for a turn that is not listed.
#[derive(Default)]
struct Derived {
    digest: Option<DigestRecord>,
    labels: Vec<LabelRecord>,
    sketches: Option<SketchRecord>,
    unprompted: Option<Unprompted>,
}

#[derive(Default)]
pub struct IndexPass {
    pub turns: usize,
    /// Only other turns show that these once had a system prompt.
    pub lost_prompts: Vec<Unprompted>,
}

impl Store {
    /// Indexes some of the turns queued by `queued_by`.
    pub async fn index_some(&self, queued_by: Time, now: Time) -> Result<IndexPass> {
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
                    Indexed { key, since, revision: row.get(3)?, words: String::new(), derived: Derived::default() }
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
        let turns = done.len();
        if turns == 0 {
            return Ok(IndexPass::default());
        }
        let unprompted = done.iter_mut().filter_map(|turn| turn.derived.unprompted.take()).collect();
        self.save_indexed(done, now).await?;
        Ok(IndexPass {
            turns,
            lost_prompts: labels::that_lost_prompts(&mut self.db.reader().await?, unprompted).await?,
        })
    }

    pub async fn unindexed_turns(&self) -> Result<u64> {
        Ok(self.db.reader().await?.number(sql!("SELECT COUNT(*) FROM unindexed")).await?.unwrap_or(0) as u64)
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
        let mut labels = Vec::new();
        let mut sketches = Vec::new();
        let mut outdated: Vec<Arg> = Vec::new();
        let mut requeued = Vec::new();
        for turn in done {
            // Meanwhile the turn may have been deleted, changed, or indexed by another process.
            let Some(&(mut since, revision)) = queued.get(&turn.key) else { continue };
            if since == turn.since {
                if since < 0 {
                    delete_words(&mut db, turn.key).await?;
                }
                documents.extend(document_rows(&turn, db.is_postgres()));
                if since != 0 {
                    outdated.push(turn.key.into());
                }
                digests.extend(turn.derived.digest);
                labels.extend(turn.derived.labels);
                sketches.extend(turn.derived.sketches);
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
        for statement in [
            "DELETE FROM digests WHERE turn_key IN",
            "DELETE FROM labels WHERE turn_key IN",
            "DELETE FROM sketches WHERE turn_key IN",
        ] {
            db.rows_in(statement, outdated.clone(), "").await?;
        }
        db.put(labels, OnConflict::Keep).await?;
        db.put(sketches, OnConflict::Replace("turn_key")).await?;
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
    let mut spans = Vec::new();
    let mut text = String::new();
    let mut sketches = Vec::new();
    for row in db.rows(query).await? {
        let record = Record::open(row.get(0)?)?;
        let (marks, span): (Marks, Span) = record.light()?;
        let is_new = i64::from(span.revision) > since;
        let is_call = search::is_counted_call(&span);
        let previews = [&span.input_preview, &span.output_preview].map(Option::as_ref);
        if is_new || is_call && previews.into_iter().flatten().any(Preview::is_cut) {
            let payload: Payload = record.heavy::<Searched>(db).await?.into();
            if is_new {
                search::push_text(&span, &payload, &mut text);
            }
            if is_call {
                sketches.push(Sketch::of(&search::call_of(&span, &payload)));
            }
        } else if is_call {
            let values: [Option<Value>; 2] = previews.map(|preview| preview?.value());
            sketches.push(Sketch::of(&Call { tool: &span.name, sides: values.each_ref().map(Option::as_ref) }));
        }
        if text.len() > BYTES_AT_ONCE {
            text = search::document(&text);
        }
        spans.push((span, marks));
    }
    let revision = head.revision.into();
    let state = TurnState::new(head, spans);
    let derived = if state.is_listed() { derive(key, &state, sketches)? } else { Derived::default() };
    Ok(Indexed { key, since, revision, words: search::document(&text), derived })
}

fn derive(key: Key, state: &TurnState, sketches: Vec<Sketch>) -> Result<Derived> {
    let turn = state.turn();
    let digest = Digest::of(&turn, &state.shown_spans());
    let body = postcard::to_stdvec(&digest)?;
    // The key is inside too, since sketches are read joined end to end.
    let sketched = SketchRecord { turn_key: key, body: postcard::to_stdvec(&(key.0, &sketches))? };
    Ok(Derived {
        digest: Some(DigestRecord { turn_key: key, started_at: turn.started_at, kind: labels::kind_of(&turn), body }),
        labels: labels::rows(key, &turn, state, &digest),
        sketches: Some(sketched).filter(|_| !sketches.is_empty()),
        unprompted: labels::unprompted(&turn, state),
    })
}
