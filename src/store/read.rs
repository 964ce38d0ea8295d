//! Reading one turn, its spans and their payloads.

use std::collections::HashMap;

use serde_json::{Value, value::RawValue};
use trace::{Head, Marks, Object, Payload, Span, Turn, TurnState};

use super::{
    Key, Result, Store,
    codec::decompress,
    db::{Connection, Row, sql},
    links::key_of,
    record::{self, Record},
};

const FIRST_SPANS: usize = 256;

pub struct StoredTurn {
    pub key: Key,
    pub state: TurnState,
}

pub struct OpenedTurn {
    pub stored: StoredTurn,
    /// What its sender says that the run was called with.
    pub params: Option<Value>,
    /// Their ids, oldest first.
    pub forks: Vec<String>,
}

pub(super) fn turn_body(row: &Row, column: usize) -> Result<(Head, Turn)> {
    Ok(serde_json::from_slice(&decompress(row.get(column)?)?)?)
}

/// `attributes` are the span's own, where they have been read.
fn light_span(record: &Record, attributes: &Object) -> Result<(Span, Marks)> {
    let (marks, mut span) = record.span()?;
    if marks.is_first_format() {
        trace::upgrade::stored_span(&mut span, attributes);
    }
    Ok((span, marks))
}

pub(super) async fn state(db: &mut Connection, key: Key, head: Head) -> Result<TurnState> {
    let mut spans = Vec::new();
    let query =
        sql!("SELECT body FROM spans WHERE key >= ? AND key < ? ORDER BY key", key.rows().start, key.rows().end);
    db.each(query, |row| {
        spans.push(light_span(&Record::open(row.get(0)?)?, &Object::new())?);
        Ok(())
    })
    .await?;
    Ok(TurnState::new(head, spans))
}

/// For naming a turn whose row may be damaged. SQLite then reads only its index of ids.
pub(super) async fn id_by_index(db: &mut Connection, key: Key) -> Option<String> {
    let select = if db.is_postgres() {
        "SELECT id FROM turns WHERE key = ?"
    } else {
        "SELECT id FROM turns INDEXED BY sqlite_autoindex_turns_1 WHERE +key = ?"
    };
    db.rows(sql!(select, key)).await.ok()?.first()?.get(0).ok()
}

/// By position.
pub(super) async fn records(db: &mut Connection, key: Key, positions: &[usize]) -> Result<HashMap<usize, Record>> {
    let keys = positions.iter().map(|&at| key.row(at).into()).collect();
    let rows = db.rows_in("SELECT key, body FROM spans WHERE key IN", keys, "").await?;
    rows.iter().map(|row| Ok(((row.get::<i64>(0)? - key.row(0)) as usize, Record::open(row.get(1)?)?))).collect()
}

/// In the order of `positions`.
pub(super) async fn payloads(db: &mut Connection, key: Key, positions: &[usize]) -> Result<Vec<Payload>> {
    let records = records(db, key, positions).await?;
    let mut payloads = Vec::new();
    for at in positions {
        payloads.push(match records.get(at) {
            Some(record) => record.heavy(db).await?,
            None => Payload::default(),
        });
    }
    Ok(payloads)
}

/// One value within a payload, by the names that lead to it. The rest is not parsed.
async fn payload_field(db: &mut Connection, key: Key, at: usize, path: &[&str]) -> Result<Option<Value>> {
    let Some(record) = records(db, key, &[at]).await?.remove(&at) else { return Ok(None) };
    let whole = record.heavy_json(db).await?;
    let mut json: &[u8] = &whole;
    for name in path {
        let fields: HashMap<String, &RawValue> = serde_json::from_slice(json)?;
        let Some(&field) = fields.get(*name) else { return Ok(None) };
        json = field.get().as_bytes();
    }
    record::parse(json).await
}

impl Store {
    async fn find(&self, db: &mut Connection, id: &str) -> Result<Option<(Key, Head, Turn)>> {
        let query = sql!("SELECT key, body FROM turns WHERE key =").and(key_of(id)).and(self.own_rows());
        let Some(row) = db.rows(query).await?.pop() else { return Ok(None) };
        let (head, turn) = turn_body(&row, 1)?;
        Ok(Some((Key(row.get(0)?), head, turn)))
    }

    pub async fn turn(&self, id: &str) -> Result<Option<StoredTurn>> {
        let mut db = self.db.reader().await?;
        let Some((key, head, _)) = self.find(&mut db, id).await? else { return Ok(None) };
        Ok(Some(StoredTurn { key, state: state(&mut db, key, head).await? }))
    }

    /// All on one connection, since changing connections takes longer than reading a small turn.
    pub async fn opened_turn(&self, id: &str) -> Result<Option<OpenedTurn>> {
        let mut db = self.db.reader().await?;
        let Some((key, head, _)) = self.find(&mut db, id).await? else { return Ok(None) };
        let forks =
            sql!("SELECT id FROM turns WHERE forked_from = ?", &head.id).and(self.own_rows()).and(sql!("ORDER BY key"));
        let forks = db.rows(forks).await?.iter().map(|row| row.get(0)).collect::<Result<_>>()?;
        let state = state(&mut db, key, head).await?;
        let params = match state.root() {
            Some(root) => payload_field(&mut db, key, root, &["attributes", "params"]).await?,
            None => None,
        };
        Ok(Some(OpenedTurn { stored: StoredTurn { key, state }, params, forks }))
    }

    /// The turn as a list shows it, without reading its spans.
    pub async fn listed_turn(&self, id: &str) -> Result<Option<(Head, Turn)>> {
        Ok(self.find(&mut self.db.reader().await?, id).await?.map(|(_, head, turn)| (head, turn)))
    }

    /// The id of the turn that has this one, or that such a turn was joined to.
    pub async fn present_id(&self, id: &str) -> Result<Option<String>> {
        let rows = self.db.rows(sql!("SELECT id FROM turns WHERE key =").and(key_of(id)).and(self.own_rows())).await?;
        rows.first().map(|row| row.get(0)).transpose()
    }

    pub async fn payloads(&self, key: Key, positions: &[usize]) -> Result<Vec<Payload>> {
        if positions.is_empty() {
            return Ok(Vec::new());
        }
        payloads(&mut self.db.reader().await?, key, positions).await
    }

    pub async fn payload_field(&self, key: Key, at: usize, path: &[&str]) -> Result<Option<Value>> {
        payload_field(&mut self.db.reader().await?, key, at, path).await
    }

    /// One span as stored, without reading the others.
    pub async fn span(&self, turn_id: &str, span_id: &str) -> Result<Option<(Span, Payload)>> {
        let mut db = self.db.reader().await?;
        let Some((key, ..)) = self.find(&mut db, turn_id).await? else { return Ok(None) };
        let in_rows = |first: i64, end: i64| {
            sql!(
                "SELECT body FROM spans WHERE key >= ? AND key < ? AND id = ? ORDER BY key DESC LIMIT 1",
                first,
                end,
                span_id
            )
        };
        // No index has the ids. The spans that still run are mostly a turn's first and its last.
        let mut rows = db.rows(in_rows(key.row(0), key.row(FIRST_SPANS))).await?;
        if rows.is_empty() {
            rows = db.rows(in_rows(key.row(FIRST_SPANS), key.rows().end)).await?;
        }
        let Some(row) = rows.pop() else { return Ok(None) };
        let record = Record::open(row.get(0)?)?;
        let payload: Payload = record.heavy(&mut db).await?;
        let (span, _) = light_span(&record, &payload.attributes)?;
        Ok(Some((span, payload)))
    }
}
