//! The recorded steps of the server's own runs. What an entry means is up to the agent.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{
    Key, Result, Store, Writing,
    codec::{Record, compress, decompress},
    db::sql,
};

#[derive(Clone, Debug)]
pub struct JournalEntry {
    pub step: String,
    pub body: Value,
    /// The body before redaction, where that differs. It is dropped when the run ends.
    pub private: Option<Value>,
}

impl Writing {
    pub async fn put_journal(&mut self, key: Key, entries: Vec<JournalEntry>) -> Result<()> {
        // PostgreSQL refuses to write one row twice in a statement.
        let mut rows = BTreeMap::new();
        for JournalEntry { step, body, private } in entries {
            let body = self.chunks.pack(key, &(), &body)?;
            let private = private.map(|value| compress(&serde_json::to_vec(&value)?)).transpose()?;
            rows.insert(step.clone(), vec![key.into(), (&step).into(), body.into(), private.into()]);
        }
        let replace = "ON CONFLICT (turn_key, step) DO UPDATE SET body = excluded.body, private = excluded.private";
        self.db
            .insert("INSERT INTO journal (turn_key, step, body, private) VALUES", rows.into_values().collect(), replace)
            .await
    }
}

impl Store {
    /// Every entry of a turn, or only that of one step.
    pub async fn journal(&self, turn_id: &str, step: Option<&str>) -> Result<Vec<JournalEntry>> {
        let all = "SELECT j.step, j.body, j.private FROM journal j JOIN turns t ON t.key = j.turn_key WHERE t.id = ?";
        let query = step.into_iter().fold(sql!(all, turn_id), |query, step| query.and(sql!("AND j.step = ?", step)));
        let mut db = self.db.reader().await?;
        let mut entries = Vec::new();
        for row in db.rows(query).await? {
            let private = row.get::<Option<&[u8]>>(2)?.map(decompress).transpose()?;
            let private = private.map(|json| serde_json::from_slice(&json)).transpose()?;
            let record = Record::open(row.get(1)?)?;
            entries.push(JournalEntry { step: row.get(0)?, body: record.heavy(&mut db).await?, private });
        }
        Ok(entries)
    }

    /// The body of `step` in the conversation's last turn that has one.
    pub async fn latest_entry(&self, conversation_id: &str, step: &str) -> Result<Option<Value>> {
        let query = "SELECT j.body FROM turns t JOIN journal j ON j.turn_key = t.key AND j.step = ?
            WHERE t.conversation_id = ? ORDER BY t.started_at DESC, t.key DESC LIMIT 1";
        let mut db = self.db.reader().await?;
        let Some(row) = db.rows(sql!(query, step, conversation_id)).await?.pop() else { return Ok(None) };
        Ok(Some(Record::open(row.get(0)?)?.heavy(&mut db).await?))
    }
}
