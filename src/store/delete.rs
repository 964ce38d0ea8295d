//! Deleting turns, and giving their space back.

use trace::Time;

use super::{
    Key, Result, Store,
    db::{Arg, Connection, Sql, sql},
};

/// Turns deleted in one transaction, so that new spans never wait long.
const TURNS_AT_ONCE: i64 = 200;

impl Store {
    /// Returns the number of turns deleted, or `None` while one of them is still being run.
    pub async fn delete_conversation(&self, id: &str) -> Result<Option<usize>> {
        if !self.db.rows(sql!("SELECT 1 FROM runs WHERE conversation_id = ?", id)).await?.is_empty() {
            return Ok(None);
        }
        self.delete_where(|| sql!("conversation_id = ?", id), usize::MAX).await.map(Some)
    }

    /// Deletes at most `most` turns, oldest first, that started before `cutoff`. Turns in progress stay.
    pub async fn delete_oldest(&self, cutoff: Time, most: usize) -> Result<usize> {
        self.delete_where(|| sql!("started_at < ? AND status NOT IN ('running', 'paused')", cutoff), most).await
    }

    async fn delete_where(&self, condition: impl Fn() -> Sql + Send, most: usize) -> Result<usize> {
        let mut deleted = 0;
        loop {
            let limit = (most - deleted).min(TURNS_AT_ONCE as usize) as i64;
            let some = sql!("DELETE FROM turns WHERE key IN (SELECT key FROM turns WHERE").and(condition());
            let some = some.and(sql!("ORDER BY started_at LIMIT ?) RETURNING key, listed, span_count", limit));
            let mut db = self.db.begin().await?;
            let (mut keys, mut turns, mut spans) = (Vec::new(), 0, 0);
            for row in db.rows(some).await? {
                keys.push(Key(row.get(0)?));
                (turns, spans) = (turns + row.get::<i64>(1)?, spans + row.get::<i64>(2)?);
            }
            delete_contents(&mut db, &keys).await?;
            db.run(sql!("UPDATE totals SET turns = turns - ?, spans = spans - ?", turns, spans)).await?;
            db.commit().await?;
            deleted += keys.len();
            if keys.is_empty() || deleted >= most {
                return Ok(deleted);
            }
        }
    }

    /// Unlisted ones too.
    pub async fn stored_turns(&self) -> Result<i64> {
        Ok(self.db.reader().await?.number(sql!("SELECT COUNT(*) FROM turns")).await?.unwrap_or(0))
    }

    /// The bytes that stored turns take. PostgreSQL's files never shrink, so there it adds up the records.
    pub async fn size(&self) -> Result<u64> {
        let query = match self.db.is_postgres() {
            true => {
                "SELECT CAST((SELECT COALESCE(SUM(pg_column_size(t.*)), 0) FROM turns t)
                + (SELECT COALESCE(SUM(octet_length(body) + 60), 0) FROM spans)
                + (SELECT COALESCE(SUM(octet_length(body) + 60), 0) FROM chunks)
                + (SELECT COALESCE(SUM(octet_length(body) + 60), 0) FROM journal)
                + (SELECT COALESCE(SUM(pg_column_size(words)), 0) FROM search) AS BIGINT)"
            }
            false => {
                "SELECT (page_count - freelist_count) * page_size
                FROM pragma_page_count(), pragma_freelist_count(), pragma_page_size()"
            }
        };
        Ok(self.db.reader().await?.number(sql!(query)).await?.unwrap_or(0) as u64)
    }

    /// Shrinks SQLite's files after a deletion. PostgreSQL's autovacuum reuses the space by itself.
    pub async fn reclaim(&self) -> Result<()> {
        if self.db.is_postgres() {
            return Ok(());
        }
        for statement in [
            "INSERT INTO search (search, rank) VALUES ('merge', -500)",
            "PRAGMA incremental_vacuum",
            "PRAGMA wal_checkpoint(TRUNCATE)",
        ] {
            self.db.writer().await?.run(sql!(statement)).await?;
        }
        Ok(())
    }
}

async fn delete_contents(db: &mut Connection, keys: &[Key]) -> Result<()> {
    let search = match db.is_postgres() {
        true => "DELETE FROM search WHERE key >= ? AND key < ?",
        false => "DELETE FROM search WHERE rowid >= ? AND rowid < ?",
    };
    for key in keys {
        for statement in ["DELETE FROM spans WHERE key >= ? AND key < ?", search] {
            db.run(sql!(statement, key.rows().start, key.rows().end)).await?;
        }
    }
    let keys: Vec<Arg> = keys.iter().map(|&key| key.into()).collect();
    for statement in [
        "DELETE FROM journal WHERE turn_key IN",
        "DELETE FROM digests WHERE turn_key IN",
        "DELETE FROM unindexed WHERE turn_key IN",
    ] {
        db.rows_in(statement, keys.clone(), "").await?;
    }
    let uses = db.rows_in("DELETE FROM chunk_uses WHERE turn_key IN", keys, "RETURNING hash").await?;
    let hashes = uses.iter().map(|row| Ok(row.get::<Vec<u8>>(0)?.into())).collect::<Result<_>>()?;
    let unused = "AND NOT EXISTS (SELECT 1 FROM chunk_uses u WHERE u.hash = chunks.hash)";
    db.rows_in("DELETE FROM chunks WHERE hash IN", hashes, unused).await.map(drop)
}
