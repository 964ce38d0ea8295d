//! Reading one turn, its spans and their payloads.

use trace::{Head, Marks, Object, Payload, Span, Turn, TurnState};

use super::{
    Key, Result, Store,
    codec::{Record, decompress},
    db::{Connection, Row, sql},
    links::key_of,
};

pub struct StoredTurn {
    pub key: Key,
    pub state: TurnState,
}

pub(super) fn turn_body(row: &Row, column: usize) -> Result<(Head, Turn)> {
    Ok(serde_json::from_slice(&decompress(row.get(column)?)?)?)
}

/// `attributes` are the span's own, where they have been read.
fn light_span(record: &Record, attributes: &Object) -> Result<(Span, Marks)> {
    let (marks, mut span): (Marks, Span) = record.light()?;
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

/// In the order of `positions`.
pub(super) async fn payloads(db: &mut Connection, key: Key, positions: &[usize]) -> Result<Vec<Payload>> {
    let keys = positions.iter().map(|&at| key.row(at).into()).collect();
    let mut records = std::collections::HashMap::new();
    for row in db.rows_in("SELECT key, body FROM spans WHERE key IN", keys, "").await? {
        records.insert(row.get::<i64>(0)?, Record::open(row.get(1)?)?);
    }
    let mut payloads = Vec::new();
    for &at in positions {
        payloads.push(match records.get(&key.row(at)) {
            Some(record) => record.heavy(db).await?,
            None => Payload::default(),
        });
    }
    Ok(payloads)
}

async fn find(db: &mut Connection, id: &str) -> Result<Option<(Key, Head)>> {
    let rows = db.rows(sql!("SELECT key, body FROM turns WHERE key =").and(key_of(id))).await?;
    rows.first().map(|row| Ok((Key(row.get(0)?), turn_body(row, 1)?.0))).transpose()
}

impl Store {
    pub async fn turn(&self, id: &str) -> Result<Option<StoredTurn>> {
        let mut db = self.db.reader().await?;
        let Some((key, head)) = find(&mut db, id).await? else { return Ok(None) };
        Ok(Some(StoredTurn { key, state: state(&mut db, key, head).await? }))
    }

    /// The turn as a list shows it, without reading its spans.
    pub async fn listed_turn(&self, id: &str) -> Result<Option<Turn>> {
        let rows = self.db.rows(sql!("SELECT body FROM turns WHERE key =").and(key_of(id))).await?;
        rows.first().map(|row| Ok(turn_body(row, 0)?.1)).transpose()
    }

    pub async fn payloads(&self, key: Key, positions: &[usize]) -> Result<Vec<Payload>> {
        payloads(&mut self.db.reader().await?, key, positions).await
    }

    /// One span as stored, without reading the others.
    pub async fn span(&self, turn_id: &str, span_id: &str) -> Result<Option<(Span, Payload)>> {
        let mut db = self.db.reader().await?;
        let Some((key, _)) = find(&mut db, turn_id).await? else { return Ok(None) };
        let query = sql!(
            "SELECT body FROM spans WHERE key >= ? AND key < ? AND id = ?",
            key.rows().start,
            key.rows().end,
            span_id
        );
        let Some(row) = db.rows(query).await?.pop() else { return Ok(None) };
        let record = Record::open(row.get(0)?)?;
        let payload: Payload = record.heavy(&mut db).await?;
        let (span, _) = light_span(&record, &payload.attributes)?;
        Ok(Some((span, payload)))
    }

    pub async fn forks(&self, turn_id: &str) -> Result<Vec<String>> {
        let rows = self.db.rows(sql!("SELECT id FROM turns WHERE forked_from = ? ORDER BY key", turn_id)).await?;
        rows.iter().map(|row| row.get(0)).collect()
    }

    /// Listed turns, and all spans.
    pub async fn counts(&self) -> Result<(i64, i64)> {
        let rows = self.db.rows(sql!("SELECT turns, spans FROM totals")).await?;
        rows.first().map_or(Ok((0, 0)), |row| Ok((row.get(0)?, row.get(1)?)))
    }
}
