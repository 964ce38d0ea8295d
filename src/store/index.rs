//! The search index and the digests, built behind the commits from a queue that survives a crash.

use std::collections::{BTreeMap, HashMap};

use serde_json::Value;
use trace::{
    Head, Marks, PackedPayload, Payload, Preview, Span, Time, TurnState,
    insights::Digest,
    step_values::{Call, Sketch},
};

use super::{
    Key, Lock, Result, Store,
    db::{Arg, Connection, OnConflict, sql},
    delete::delete_words,
    labels::{self, Unprompted},
    read,
    record::{self, Record},
    rollups,
    search::{self, Searched},
    tables::{DigestRecord, LabelRecord, SketchRecord, UnindexedRecord},
};
use crate::memory::metered;

const TURNS_AT_ONCE: i64 = 512;
/// A pass ends early once it holds this much, so that large turns cannot fill memory.
const BYTES_AT_ONCE: usize = 8 << 20;
/// PostgreSQL refuses a `tsvector` of a megabyte.
const WORDS_PER_ROW: usize = 8_000;

/// What the index will hold of a turn.
pub struct Indexed {
    key: Key,
    id: String,
    /// One for each span and each kilobyte of text that was read.
    effort: usize,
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

/// What the index needs of a turn's payloads.
#[derive(Default)]
pub struct Gathered {
    text: String,
    sketches: Vec<Sketch>,
}

fn sketch_of(span: &Span, payload: &Payload) -> Option<Sketch> {
    search::is_counted_call(span).then(|| Sketch::of(&search::call_of(span, payload)))
}

pub fn packed_payload(span: &Span, marks: Marks, payload: &Payload) -> PackedPayload {
    // Growing from nothing, a usual text would be copied several times.
    const USUAL_BYTES: usize = 1_024;
    let mut searched_text = String::with_capacity(USUAL_BYTES);
    search::push_text(span, payload, &mut searched_text);
    PackedPayload { bytes: record::pack_ahead(span, marks, payload), searched_text, sketch: sketch_of(span, payload) }
}

impl Gathered {
    pub fn add(&mut self, span: &Span, payload: &Payload) {
        search::push_text(span, payload, &mut self.text);
        self.sketches.extend(sketch_of(span, payload));
        self.keep_text_short();
    }

    pub fn add_packed(&mut self, packed: PackedPayload) {
        self.text.push_str(&packed.searched_text);
        self.sketches.extend(packed.sketch);
        self.keep_text_short();
    }

    fn keep_text_short(&mut self) {
        if self.text.len() > BYTES_AT_ONCE {
            self.text = search::document(&self.text);
        }
    }
}

/// A turn that came whole in one commit, and so need not be read back.
pub struct Fresh {
    pub key: Key,
    pub state: TurnState,
    pub gathered: Gathered,
}

impl Indexed {
    pub fn key(&self) -> Key {
        self.key
    }

    /// Roughly, in bytes.
    pub fn size(&self) -> usize {
        const BYTES_PER_EFFORT: usize = 200;
        size_of::<Self>() + self.words.capacity() + self.effort * BYTES_PER_EFFORT
    }
}

impl Fresh {
    pub fn into_indexed(self) -> Result<Indexed> {
        let effort = self.state.span_count() + self.gathered.text.len() / 1_000;
        self.indexed(0, effort)
    }

    fn indexed(self, since: i64, effort: usize) -> Result<Indexed> {
        let Self { key, state, gathered } = self;
        let derived = if state.is_listed() { derive(key, &state, gathered.sketches)? } else { Derived::default() };
        let Head { id, revision, .. } = state.head;
        Ok(Indexed {
            key,
            id,
            effort,
            since,
            revision: revision.into(),
            words: search::document(&gathered.text),
            derived,
        })
    }
}

#[derive(Default)]
pub struct IndexPass {
    /// Where the next pass goes on. `None` at the end of the queue.
    pub last: Option<Key>,
    /// Another replica was writing some of the turns, which stay queued.
    pub met_locks: bool,
    /// How much work each turn was, in spans and kilobytes.
    pub efforts: Vec<(Key, usize)>,
    /// Only other turns show that these once had a system prompt.
    pub lost_prompts: Vec<Unprompted>,
}

impl Store {
    /// Indexes the next few of the turns that were queued by `queued_by`.
    pub async fn index_some(
        &self,
        after: Option<Key>,
        queued_by: Time,
        is_skipped: impl Fn(Key) -> bool,
        now: Time,
    ) -> Result<IndexPass> {
        let mut db = self.db.reader().await?;
        let queue = "SELECT turn_key, since, revision FROM unindexed WHERE turn_key > ? AND queued_at <= ? ORDER BY turn_key LIMIT ?";
        let (mut done, mut bytes, mut last) = (Vec::new(), 0, None);
        for row in db.rows(sql!(queue, after.unwrap_or(Key(0)), queued_by, TURNS_AT_ONCE)).await? {
            let (key, since) = (Key(row.get(0)?), row.get(1)?);
            last = Some(key);
            if is_skipped(key) {
                continue;
            }
            let indexed = match index_turn(&mut db, key, since).await {
                // It must not hold up every turn behind it.
                Err(error) if error.is_damage() => {
                    tracing::error!(%error, "a turn is left out of search and Insights");
                    let (id, words, derived) = Default::default();
                    Some(Indexed { key, id, effort: 0, since, revision: row.get(2)?, words, derived })
                }
                other => other?,
            };
            bytes += indexed.as_ref().map_or(0, |turn| turn.words.len());
            done.extend(indexed);
            if bytes > BYTES_AT_ONCE {
                break;
            }
        }
        drop(db);
        Ok(IndexPass { last, ..self.add_to_index(done, now).await? })
    }

    pub async fn add_to_index(&self, mut done: Vec<Indexed>, now: Time) -> Result<IndexPass> {
        if done.is_empty() {
            return Ok(IndexPass::default());
        }
        let mut db = self.db.begin().await?;
        self.hold_room()?;
        let busy = db.try_lock(Vec::from_iter(done.iter().map(|turn| Lock::Turn(turn.id.clone())))).await?;
        done.retain(|turn| busy.is_empty() || !busy.contains(&Lock::Turn(turn.id.clone())));
        let efforts = done.iter().map(|turn| (turn.key, turn.effort)).collect();
        let unprompted = done.iter_mut().filter_map(|turn| turn.derived.unprompted.take()).collect();
        Self::save_indexed(db, done, now).await?;
        self.keep_log_short().await;
        let lost_prompts = labels::that_lost_prompts(&mut self.db.reader().await?, unprompted).await?;
        Ok(IndexPass { last: None, met_locks: !busy.is_empty(), efforts, lost_prompts })
    }

    pub async fn unindexed_turns(&self) -> Result<u64> {
        Ok(self.db.reader().await?.number(sql!("SELECT COUNT(*) FROM unindexed")).await?.unwrap_or(0) as u64)
    }

    async fn save_indexed(mut db: Connection, done: Vec<Indexed>, now: Time) -> Result<()> {
        let keys = done.iter().map(|turn| turn.key.into()).collect();
        let rows =
            db.rows_in("DELETE FROM unindexed WHERE turn_key IN", keys, "RETURNING turn_key, since, revision").await?;
        let queued = rows.iter().map(|row| Ok((Key(row.get(0)?), (row.get(1)?, row.get(2)?))));
        let queued: HashMap<Key, (i64, i64)> = queued.collect::<Result<_>>()?;

        let mut documents = BTreeMap::new();
        let mut digests = Vec::new();
        let mut labels = Vec::new();
        let mut sketches = Vec::new();
        let mut outdated = Vec::new();
        let mut requeued = Vec::new();
        for turn in done {
            // Meanwhile the turn may have been deleted, changed, or indexed by another process.
            let Some(&(mut since, revision)) = queued.get(&turn.key) else { continue };
            if since == turn.since {
                if since < 0 {
                    delete_words(&mut db, turn.key).await?;
                }
                if !turn.words.is_empty() {
                    documents.insert(turn.key.row(turn.revision as usize), turn.words);
                }
                if since != 0 {
                    outdated.push(turn.key);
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
        add_documents(&mut db, documents).await?;
        let old_starts = rollups::delete_digests(&mut db, &outdated).await?;
        let new_starts: Vec<i64> = digests.iter().map(|digest| digest.started_at.micros()).collect();
        rollups::outdate(&mut db, [old_starts, new_starts].concat()).await?;
        for statement in ["DELETE FROM labels WHERE turn_key IN", "DELETE FROM sketches WHERE turn_key IN"] {
            db.rows_in(statement, outdated.iter().map(|&key| key.into()).collect(), "").await?;
        }
        db.put(labels, OnConflict::Keep).await?;
        db.put(sketches, OnConflict::Replace("turn_key")).await?;
        db.put(digests, OnConflict::Replace("turn_key")).await?;
        db.put(requeued, OnConflict::Keep).await?;
        db.commit().await
    }
}

/// `documents` are by the key of their row.
async fn add_documents(db: &mut Connection, documents: BTreeMap<i64, String>) -> Result<()> {
    if !db.is_postgres() {
        // FTS5 writes a segment for each statement, and for each row that is out of order.
        let insert = "INSERT INTO search (rowid, words) SELECT CAST(key AS INTEGER), value FROM json_each(?)";
        return db.run(sql!(insert, Arg::Text(Some(serde_json::to_string(&documents)?)))).await;
    }
    let mut rows = Vec::new();
    for (&key, document) in &documents {
        let words: Vec<&str> = document.split_ascii_whitespace().collect();
        rows.extend(words.chunks(WORDS_PER_ROW).map(|words| vec![key.into(), words.join(" ").into()]));
    }
    let select = "INSERT INTO search SELECT key, array_to_tsvector(string_to_array(words, ' ')) FROM (VALUES";
    db.insert(sql!(select), rows, sql!(") AS new (key, words)")).await
}

/// `None` if it has been deleted.
async fn index_turn(db: &mut Connection, key: Key, since: i64) -> Result<Option<Indexed>> {
    let Some(row) = db.rows(sql!("SELECT body FROM turns WHERE key = ?", key)).await?.pop() else { return Ok(None) };
    let (head, _) = read::turn_body(&row, 0)?;
    let query =
        sql!("SELECT body FROM spans WHERE key >= ? AND key < ? ORDER BY key", key.rows().start, key.rows().end);
    let mut spans = Vec::new();
    let mut gathered = Gathered::default();
    let mut bytes_read = 0;
    for row in db.rows(query).await? {
        let record = Record::open(row.get(0)?)?;
        let (marks, span) = record.span()?;
        let is_new = i64::from(span.revision) > since;
        let is_call = search::is_counted_call(&span);
        let previews = [&span.input_preview, &span.output_preview].map(Option::as_ref);
        if is_new || is_call && previews.into_iter().flatten().any(Preview::is_cut) {
            let json = record.heavy_json(db).await?;
            bytes_read += json.len();
            let gather = async {
                let payload: Payload = record::parse::<Searched>(&json).await?.into();
                if is_new {
                    gathered.add(&span, &payload);
                } else {
                    gathered.sketches.extend(sketch_of(&span, &payload));
                }
                Result::Ok(())
            };
            metered(gather).await?;
        } else if is_call {
            let values: [Option<Value>; 2] = previews.map(|preview| preview?.value());
            gathered
                .sketches
                .push(Sketch::of(&Call { tool: &span.name, sides: values.each_ref().map(Option::as_ref) }));
        }
        spans.push((span, marks));
    }
    let effort = spans.len() + bytes_read / 1_000;
    Fresh { key, state: TurnState::new(head, spans), gathered }.indexed(since, effort).map(Some)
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
