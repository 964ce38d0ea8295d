//! The transaction in which a batch of changes is committed.

use std::collections::{BTreeMap, HashMap};

use trace::{Head, Payload, Time, Turn, TurnState, shorten};

use super::{
    Key, Result, Store,
    codec::{Chunks, compress},
    db::{Arg, Connection, sql},
    read,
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
}

pub struct Writing {
    pub(super) db: Connection,
    pub(super) chunks: Chunks,
    last_key: i64,
    new_turns: i64,
    new_spans: i64,
    turns: BTreeMap<Key, Vec<Arg>>,
    spans: BTreeMap<i64, Vec<Arg>>,
    unindexed: Vec<Vec<Arg>>,
}

impl Store {
    pub async fn write(&self) -> Result<Writing> {
        let mut db = self.db.begin().await?;
        Ok(Writing {
            last_key: db.number(sql!("SELECT last_key FROM totals")).await?.unwrap_or(0),
            db,
            chunks: Chunks::default(),
            new_turns: 0,
            new_spans: 0,
            turns: BTreeMap::new(),
            spans: BTreeMap::new(),
            unindexed: Vec::new(),
        })
    }

    /// Open turns whose senders have been silent too long at `now`, with when each was last heard.
    pub async fn silent_turns(&self, now: Time) -> Result<Vec<(String, Time, Time)>> {
        let query = sql!(
            "SELECT id, heard_at, silent_at FROM turns WHERE silent_at <= ? ORDER BY silent_at - heard_at LIMIT 2000",
            now
        );
        let time = |row: &super::db::Row, column| row.get(column).map(Time::from_micros);
        self.db.rows(query).await?.iter().map(|row| Ok((row.get(0)?, time(row, 1)?, time(row, 2)?))).collect()
    }
}

impl Writing {
    pub async fn turn_rows(&mut self, ids: Vec<&str>) -> Result<HashMap<String, TurnRow>> {
        let select = "SELECT key, body, heard_at, span_count, listed FROM turns WHERE id IN";
        let rows = self.db.rows_in(select, ids.into_iter().map(Into::into).collect(), "").await?;
        let entry = |row| {
            let (head, _) = read::turn_body(row, 1)?;
            let (heard_at, span_count) = (Time::from_micros(row.get(2)?), row.get::<i64>(3)? as usize);
            Ok((
                head.id.clone(),
                TurnRow { key: Key(row.get(0)?), head, heard_at, span_count, listed: row.get::<i64>(4)? != 0 },
            ))
        };
        rows.iter().map(entry).collect()
    }

    pub fn new_row(&mut self, head: Head, now: Time) -> TurnRow {
        self.last_key += 1;
        TurnRow { key: Key(self.last_key), head, heard_at: now, span_count: 0, listed: false }
    }

    pub async fn state(&mut self, row: &TurnRow) -> Result<TurnState> {
        read::state(&mut self.db, row.key, row.head.clone()).await
    }

    pub async fn payloads(&mut self, key: Key, positions: &[usize]) -> Result<Vec<Payload>> {
        read::payloads(&mut self.db, key, positions).await
    }

    pub fn put_span(&mut self, key: Key, state: &TurnState, at: usize, payload: &Payload) -> Result<()> {
        let (span, marks) = state.stored(at);
        let body = self.chunks.pack(key, &(marks, span), payload)?;
        self.spans.insert(key.row(at), vec![key.row(at).into(), (&span.id).into(), body.into()]);
        Ok(())
    }

    /// `before` is the row that this replaces. Call once for each turn in a transaction.
    pub fn put_turn(&mut self, before: &TurnRow, state: &TurnState, turn: &Turn, heard_at: Time) -> Result<()> {
        let head = &state.head;
        let short = |text: &Option<String>| text.as_deref().map(|text| shorten(text, LISTED_CHARS));
        let mut listed =
            Turn { user_message: short(&turn.user_message), final_text: short(&turn.final_text), ..turn.clone() };
        listed.shortened |= listed.user_message != turn.user_message || listed.final_text != turn.final_text;
        let patience = head.origin.patience_ms().filter(|_| state.is_open() && head.silent_since.is_none());
        let sort_key = |value: Option<f64>, scale: f64| value.map_or(-1, |value| (value * scale) as i64);
        let row = vec![
            before.key.into(),
            (&turn.id).into(),
            (&turn.project).into(),
            (&turn.environment).into(),
            (&turn.conversation_id).into(),
            (&turn.user_id).into(),
            (&turn.forked_from).into(),
            turn.status.as_str().into(),
            (turn.error_count as i64).into(),
            (turn.span_count as i64).into(),
            i64::from(state.is_listed()).into(),
            turn.started_at.into(),
            sort_key(turn.duration_ms, 1e3).into(),
            sort_key(turn.cost_usd, 1e9).into(),
            heard_at.into(),
            patience.map(|ms| heard_at.plus_ms(ms)).into(),
            compress(&serde_json::to_vec(&(head, listed))?)?.into(),
        ];
        self.turns.insert(before.key, row);
        self.new_turns += i64::from(state.is_listed()) - i64::from(before.listed);
        self.new_spans += (turn.span_count - before.span_count) as i64;
        if head.revision != before.head.revision {
            let (since, revision) = (i64::from(before.head.revision), i64::from(head.revision));
            self.unindexed.push(vec![before.key.into(), since.into(), revision.into(), heard_at.into()]);
        }
        Ok(())
    }

    pub async fn commit(self) -> Result<()> {
        let Self { mut db, chunks, turns, spans, unindexed, .. } = self;
        chunks.save(&mut db).await?;
        db.insert(
            "INSERT INTO turns (key, id, project, environment, conversation_id, user_id, forked_from, status,
                error_count, span_count, listed, started_at, duration_us, cost_nano_usd, heard_at, silent_at,
                body) VALUES",
            turns.into_values().collect(),
            "ON CONFLICT (key) DO UPDATE SET project = excluded.project, environment = excluded.environment,
                conversation_id = excluded.conversation_id, user_id = excluded.user_id,
                forked_from = excluded.forked_from, status = excluded.status, error_count = excluded.error_count,
                span_count = excluded.span_count, listed = excluded.listed, started_at = excluded.started_at,
                duration_us = excluded.duration_us, cost_nano_usd = excluded.cost_nano_usd,
                heard_at = excluded.heard_at, silent_at = excluded.silent_at,
                body = excluded.body",
        )
        .await?;
        let replace = "ON CONFLICT (key) DO UPDATE SET body = excluded.body";
        db.insert("INSERT INTO spans (key, id, body) VALUES", spans.into_values().collect(), replace).await?;
        let extend = "ON CONFLICT (turn_key) DO UPDATE SET revision = excluded.revision";
        db.insert("INSERT INTO unindexed (turn_key, since, revision, queued_at) VALUES", unindexed, extend).await?;
        let totals = "UPDATE totals SET last_key = ?, turns = turns + ?, spans = spans + ?";
        db.run(sql!(totals, self.last_key, self.new_turns, self.new_spans)).await?;
        db.commit().await
    }
}
