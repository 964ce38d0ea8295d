//! The recorded steps of the server's own runs. What an entry means is up to the `journal` module.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{
    Store,
    codec::{Key, decompress},
    db::{Connection, OnConflict, Row, sql},
    error::Result,
    record::{Record, pack},
    tables::JournalRecord,
    write::Writing,
};

#[derive(Clone, Debug)]
pub struct JournalRow {
    pub step: String,
    /// With its secrets masked.
    pub body: Value,
    pub real: Real,
}

/// What a masked value was before it was masked.
#[derive(Clone, Debug, PartialEq)]
pub enum Real {
    Same,
    /// Kept sealed, and never served.
    Differs(Value),
    /// It was sealed with a key that this process does not have.
    Lost,
}

impl Real {
    pub fn of(masked: &Value, real: Value) -> Self {
        if *masked == real { Self::Same } else { Self::Differs(real) }
    }
}

impl Store {
    pub(super) fn sealed(&self, masked: &Value, real: &Real) -> Result<Option<Vec<u8>>> {
        match real {
            Real::Differs(real) => self.seal.seal(masked, real).map(Some),
            Real::Same | Real::Lost => Ok(None),
        }
    }

    pub(super) fn opened(&self, masked: &Value, sealed: Option<&[u8]>) -> Real {
        let Some(sealed) = sealed else { return Real::Same };
        self.seal.open(masked, sealed).map_or(Real::Lost, Real::Differs)
    }
}

impl Writing {
    pub async fn put_journal(&mut self, turn_key: Key, rows: Vec<JournalRow>) -> Result<()> {
        // PostgreSQL refuses to write one row twice in a statement.
        let mut records = BTreeMap::new();
        for JournalRow { step, body, real } in rows {
            let sealed = self.store.sealed(&body, &real)?;
            let body = pack(&mut self.chunks, turn_key, &(), &serde_json::to_vec(&body)?)?;
            records.insert(step.clone(), JournalRecord { turn_key, step, body, sealed });
        }
        self.db.put(records.into_values(), OnConflict::Replace("turn_key, step")).await
    }
}

impl Store {
    /// `row` has the columns `step`, `body` and `sealed`.
    async fn journal_row(&self, db: &mut Connection, row: &Row) -> Result<JournalRow> {
        let body = Record::open(row.get(1)?)?.heavy(db).await?;
        Ok(JournalRow { step: row.get(0)?, real: self.opened(&body, row.get(2)?), body })
    }

    /// Every entry of a turn, or only that of one step.
    pub async fn journal(&self, turn_id: &str, step: Option<&str>) -> Result<Vec<JournalRow>> {
        let all = "SELECT j.step, j.body, j.sealed FROM journal j JOIN turns t ON t.key = j.turn_key WHERE t.id = ?";
        let query = match step {
            Some(step) => sql!(all, turn_id).and(sql!("AND j.step = ?", step)),
            None => sql!(all, turn_id),
        };
        let mut db = self.db.reader().await?;
        let mut rows = Vec::new();
        for row in db.rows(query.and(self.own_rows())).await? {
            rows.push(self.journal_row(&mut db, &row).await?);
        }
        Ok(rows)
    }

    /// That step of the last turn that has one, in a conversation that goes by these ids.
    pub async fn latest_journal_row(&self, conversation_ids: &[String], step: &str) -> Result<Option<JournalRow>> {
        let select = "SELECT j.step, j.body, j.sealed FROM turns t JOIN journal j ON j.turn_key = t.key AND j.step = ?
            WHERE t.conversation_id IN";
        let query = sql!(select, step).list(conversation_ids.iter().map(Into::into)).and(self.own_rows());
        let mut db = self.db.reader().await?;
        match db.rows(query.and(sql!("ORDER BY t.started_at DESC, t.key DESC LIMIT 1"))).await?.first() {
            Some(row) => self.journal_row(&mut db, row).await.map(Some),
            None => Ok(None),
        }
    }

    /// Seals what the first format kept unencrypted for its paused runs. Returns whether there was any.
    pub(super) async fn seal_first_format(&self) -> Result<bool> {
        let unsealed = || sql!("SELECT turn_key, step, body, private FROM journal WHERE private IS NOT NULL");
        if self.db.rows(unsealed()).await?.is_empty() {
            return Ok(false);
        }
        let mut db = self.db.begin().await?;
        for row in db.rows(unsealed()).await? {
            let body: Value = Record::open(row.get(2)?)?.heavy(&mut db).await?;
            let real: Value = serde_json::from_slice(&decompress(row.get(3)?)?)?;
            let update = "UPDATE journal SET sealed = ?, private = NULL WHERE turn_key = ? AND step = ?";
            db.run(sql!(update, self.seal.seal(&body, &real)?, row.get::<i64>(0)?, row.get::<&str>(1)?)).await?;
        }
        db.commit().await?;
        Ok(true)
    }
}
