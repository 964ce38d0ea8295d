//! The transaction in which a batch of changes is committed.

use std::collections::{BTreeMap, HashMap, HashSet};

use trace::{Head, PackedBytes, Payload, Time, Turn, TurnState, shorten};

use super::{
    Key, Result, Store,
    chunks::Chunks,
    codec::compress,
    db::{Connection, OnConflict, inserts_of, sql},
    links::{self, Linked},
    locks::Lock,
    read,
    record::{Record, pack, with_revision},
    tables::{SpanRecord, TurnRecord, UnindexedRecord},
    totals,
};

/// Lists show no more of a message or an answer than this.
const LISTED_CHARS: usize = 300;

/// A turn as the last commit left it.
pub struct TurnRow {
    pub key: Key,
    pub head: Head,
    pub heard_at: Time,
    pub span_count: usize,
    pub listed: bool,
    /// As lists show it. `None` for a new one.
    pub turn: Option<Turn>,
}

/// What the search index must do about a changed turn.
#[derive(Clone, Copy, PartialEq)]
pub enum Indexing {
    AddChanges,
    /// Some of its text was replaced.
    StartOver,
}

pub struct Writing {
    pub(super) store: Store,
    pub(super) db: Connection,
    pub(super) chunks: Chunks,
    /// For new turns, the next one last.
    free_keys: Vec<Key>,
    new_turns: i64,
    new_spans: i64,
    turns: BTreeMap<Key, TurnRecord>,
    spans: BTreeMap<i64, SpanRecord>,
    unindexed: Vec<UnindexedRecord>,
}

impl Store {
    pub async fn write(&self) -> Result<Writing> {
        let db = self.db.begin().await?;
        self.hold_room()?;
        Ok(Writing {
            free_keys: Vec::new(),
            db,
            store: self.clone(),
            chunks: Chunks::default(),
            new_turns: 0,
            new_spans: 0,
            turns: BTreeMap::new(),
            spans: BTreeMap::new(),
            unindexed: Vec::new(),
        })
    }

    /// Fails if the turn, or the payload of one of these spans, cannot be read.
    pub async fn check_turn(&self, id: &str, span_ids: &[&str]) -> Result<()> {
        let Some(turn) = self.turn(id).await? else { return Ok(()) };
        let positions: Vec<usize> = span_ids.iter().filter_map(|id| turn.state.position(id)).collect();
        self.payloads(turn.key, &positions).await.map(drop)
    }

    /// A damaged turn can neither go silent nor end, and must not keep its conversation busy.
    pub async fn give_up_on(&self, id: &str) -> Result<()> {
        self.db.write(sql!("DELETE FROM runs WHERE turn_id = ?", id)).await?;
        self.db.write(sql!("UPDATE turns SET silent_at = NULL WHERE id = ?", id)).await.map(drop)
    }

    /// Open turns whose senders have been silent too long at `now`, with when each was last heard.
    pub async fn silent_turns(&self, now: Time) -> Result<Vec<(String, Time, Time)>> {
        let query = sql!(
            "SELECT id, heard_at, silent_at FROM turns WHERE silent_at <= ? ORDER BY silent_at - heard_at LIMIT 500",
            now
        );
        let time = |row: &super::db::Row, column| row.get(column).map(Time::from_micros);
        self.db.rows(query).await?.iter().map(|row| Ok((row.get(0)?, time(row, 1)?, time(row, 2)?))).collect()
    }
}

impl Writing {
    /// Takes those that are free, and returns the others.
    pub async fn try_lock(&mut self, locks: impl IntoIterator<Item = Lock>) -> Result<HashSet<Lock>> {
        self.db.try_lock(locks).await
    }

    pub async fn lock(&mut self, locks: impl IntoIterator<Item = Lock>) -> Result<()> {
        self.db.lock(locks).await
    }

    /// Call once, before the first [`Self::new_row`].
    pub async fn take_keys(&mut self, count: usize) -> Result<()> {
        if count == 0 {
            return Ok(());
        }
        let count = count as i64;
        if self.db.is_postgres() {
            let rows = self
                .db
                .rows(sql!("SELECT nextval('turn_keys') FROM generate_series(1, ?) ORDER BY 1 DESC", count))
                .await?;
            self.free_keys = rows.iter().map(|row| row.get(0).map(Key)).collect::<Result<_>>()?;
        } else {
            let last = self
                .db
                .number(sql!("UPDATE totals SET last_key = last_key + ? RETURNING last_key", count))
                .await?
                .unwrap_or(count);
            self.free_keys = (0..count).map(|before| Key(last - before)).collect();
        }
        Ok(())
    }

    pub async fn turn_rows(&mut self, ids: Vec<&str>) -> Result<HashMap<String, TurnRow>> {
        let select = "SELECT key, body, heard_at, span_count, listed FROM turns WHERE id IN";
        let rows = self.db.rows_in(select, ids.into_iter().map(Into::into).collect(), "").await?;
        let entry = |row| {
            let (head, turn) = read::turn_body(row, 1)?;
            let (heard_at, span_count) = (Time::from_micros(row.get(2)?), row.get::<i64>(3)? as usize);
            Ok((
                head.id.clone(),
                TurnRow {
                    key: Key(row.get(0)?),
                    head,
                    heard_at,
                    span_count,
                    listed: row.get::<i64>(4)? != 0,
                    turn: Some(turn),
                },
            ))
        };
        rows.iter().map(entry).collect()
    }

    /// By the names of the links.
    pub async fn linked(&mut self, names: Vec<String>) -> Result<HashMap<String, Vec<Linked>>> {
        links::find(&mut self.db, names).await
    }

    pub async fn add_links(&mut self, links: Vec<(String, Key, Time)>) -> Result<()> {
        links::add(&mut self.db, links).await
    }

    pub fn new_row(&mut self, head: Head, now: Time) -> TurnRow {
        let key = self.free_keys.pop().expect("a key was taken for each turn that was not found");
        TurnRow { key, head, heard_at: now, span_count: 0, listed: false, turn: None }
    }

    pub async fn state(&mut self, row: &TurnRow) -> Result<TurnState> {
        read::state(&mut self.db, row.key, row.head.clone()).await
    }

    pub async fn payloads(&mut self, key: Key, positions: &[usize]) -> Result<Vec<Payload>> {
        read::payloads(&mut self.db, key, positions).await
    }

    /// By position.
    pub async fn records(&mut self, key: Key, positions: &[usize]) -> Result<HashMap<usize, Record>> {
        read::records(&mut self.db, key, positions).await
    }

    /// For a span whose payload stays as it is in its `stored` record.
    pub fn put_light_span(&mut self, key: Key, state: &TurnState, at: usize, stored: &Record) -> Result<()> {
        let (span, marks) = state.stored(at);
        let body = stored.with_light(&(marks, span))?;
        self.spans.insert(key.row(at), SpanRecord { key: key.row(at), id: span.id.clone(), body });
        Ok(())
    }

    /// For a span that has not changed since it was packed, but for its revision.
    pub fn put_packed_span(&mut self, key: Key, state: &TurnState, at: usize, packed: &PackedBytes) -> Result<()> {
        let (span, marks) = state.stored(at);
        let body = match packed {
            PackedBytes::Record(record) => with_revision(record, span.revision),
            PackedBytes::Json(json) => pack(&mut self.chunks, key, &(marks, span), json)?,
        };
        self.spans.insert(key.row(at), SpanRecord { key: key.row(at), id: span.id.clone(), body });
        Ok(())
    }

    pub fn put_span(&mut self, key: Key, state: &TurnState, at: usize, payload: &Payload) -> Result<()> {
        let (span, marks) = state.stored(at);
        let body = pack(&mut self.chunks, key, &(marks, span), &serde_json::to_vec(payload)?)?;
        self.spans.insert(key.row(at), SpanRecord { key: key.row(at), id: span.id.clone(), body });
        Ok(())
    }

    /// `before` is the row that this replaces. Call once for each turn in a transaction.
    pub fn put_turn(
        &mut self,
        before: &TurnRow,
        state: &TurnState,
        turn: &Turn,
        heard_at: Time,
        indexing: Indexing,
    ) -> Result<()> {
        let head = &state.head;
        let short = |text: &Option<String>| text.as_deref().map(|text| shorten(text, LISTED_CHARS));
        let mut listed =
            Turn { user_message: short(&turn.user_message), final_text: short(&turn.final_text), ..turn.clone() };
        listed.shortened |= listed.user_message != turn.user_message || listed.final_text != turn.final_text;
        let patience = head.origin.patience_ms().filter(|_| state.is_open() && head.silent_since.is_none());
        let sort_key = |value: Option<f64>, scale: f64| value.map_or(-1, |value| (value * scale).round() as i64);
        let row = TurnRecord {
            key: before.key,
            id: turn.id.clone(),
            project: turn.project.clone(),
            environment: turn.environment.clone(),
            conversation_id: turn.conversation_id.clone(),
            user_id: turn.user_id.clone(),
            forked_from: turn.forked_from.clone(),
            test_run: turn.test_run.clone(),
            status: turn.status.as_str(),
            error_count: turn.error_count as i64,
            span_count: turn.span_count as i64,
            listed: state.is_listed(),
            started_at: turn.started_at,
            duration_us: sort_key(turn.duration_ms, 1e3),
            cost_nano_usd: sort_key(turn.cost_usd, 1e9),
            heard_at,
            silent_at: patience.map(|ms| heard_at.plus_ms(ms)),
            body: compress(&serde_json::to_vec(&(head, listed))?)?,
        };
        self.turns.insert(before.key, row);
        self.new_turns += i64::from(state.is_listed()) - i64::from(before.listed);
        self.new_spans += (turn.span_count - before.span_count) as i64;
        if head.revision != before.head.revision {
            let revision = i64::from(head.revision);
            let since = match indexing {
                Indexing::AddChanges => before.head.revision.into(),
                // Each request to start over has a number of its own, so that the indexer notices a second one.
                Indexing::StartOver => -1 - revision,
            };
            self.unindexed.push(UnindexedRecord { turn_key: before.key, since, revision, queued_at: heard_at });
        }
        Ok(())
    }

    pub async fn commit(self) -> Result<()> {
        let Self { mut db, chunks, turns, spans, unindexed, .. } = self;
        chunks.save(&mut db).await?;
        let mut writes = inserts_of(turns.into_values(), OnConflict::Replace("key"));
        writes.extend(inserts_of(spans.into_values(), OnConflict::Replace("key")));
        let extend = "ON CONFLICT (turn_key) DO UPDATE SET revision = excluded.revision,
            since = CASE WHEN excluded.since < 0 THEN excluded.since ELSE unindexed.since END";
        writes.extend(inserts_of(unindexed, OnConflict::Clause(extend)));
        writes.extend(totals::addition(&db, self.new_turns, self.new_spans));
        db.run_together(writes).await?;
        db.commit().await?;
        self.store.keep_log_short().await;
        Ok(())
    }
}
