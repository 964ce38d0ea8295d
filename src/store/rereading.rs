//! How far the turns that older readers stored have been read again.

use super::{Key, Result, Store, db::sql};

const TURNS_AT_ONCE: i64 = 20;

impl Store {
    /// The next few, newest first. A new `version` starts over from the newest turn that there is now.
    pub async fn turns_to_reread(&self, version: u32) -> Result<Vec<(Key, String)>> {
        let version = i64::from(version);
        if !self.db.rows(sql!("SELECT version FROM rereading WHERE version < ?", version)).await?.is_empty() {
            let start_over =
                "UPDATE rereading SET version = ?, below_key = (SELECT COALESCE(MAX(key), 0) + 1 FROM turns)";
            self.db.write(sql!(start_over, version).and(sql!("WHERE version < ?", version))).await?;
        }
        let query = sql!(
            "SELECT key, id FROM turns WHERE key < (SELECT below_key FROM rereading) ORDER BY key DESC LIMIT ?",
            TURNS_AT_ONCE
        );
        self.db.rows(query).await?.iter().map(|row| Ok((Key(row.get(0)?), row.get(1)?))).collect()
    }

    pub async fn note_reread_from(&self, key: Key) -> Result<()> {
        self.db.write(sql!("UPDATE rereading SET below_key = ? WHERE below_key > ?", key, key)).await.map(drop)
    }
}
