//! Clearing out what deleted rows leave behind, and on SQLite giving their space back. Others can write between the
//! slices of this work.

use std::time::Duration;

use sqlx::Row;

use super::{
    Result, Store,
    db::{Pools, sql},
};

const PAGES_AT_ONCE: i64 = 250;
/// Each slice must fit into the room that was held back.
const PAGES_WHEN_CRAMPED: i64 = 8;
/// This server's own readers are done within a moment.
const CHECKPOINT_ATTEMPTS: u32 = 20;

impl Store {
    /// Returns false if a long reader keeps deleted words in SQLite's log, for a later [`Self::empty_log`].
    pub async fn purge(&self) -> Result<bool> {
        if self.db.is_postgres() {
            return self.empty_messages().await.map(|()| true);
        }
        let _room = self.lend_room();
        if self.is_nearly_full() {
            self.shrink_file().await?;
        }
        let slice = || if self.is_cramped() { PAGES_WHEN_CRAMPED } else { PAGES_AT_ONCE };
        // FTS5 only marks a row as deleted, until its segments are merged.
        let mut pages = -slice();
        while self.merge_index(pages).await? {
            pages = slice();
            self.keep_log_short().await;
        }
        self.shrink_file().await?;
        for _ in 0..CHECKPOINT_ATTEMPTS {
            if self.empty_log().await? {
                return Ok(true);
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        Ok(false)
    }

    fn is_cramped(&self) -> bool {
        self.disk.as_ref().is_some_and(|disk| disk.is_cramped())
    }

    /// A negative number of pages begins a merge of every segment. Returns false once there was nothing to do.
    async fn merge_index(&self, pages: i64) -> Result<bool> {
        let mut db = self.db.writer().await?;
        let before = db.number(sql!("SELECT total_changes()")).await?.unwrap_or(0);
        db.run(sql!("INSERT INTO search (search, rank) VALUES ('merge', ?)", pages)).await?;
        Ok(db.number(sql!("SELECT total_changes()")).await?.unwrap_or(0) - before > 1)
    }

    async fn shrink_file(&self) -> Result<()> {
        loop {
            self.keep_log_short().await;

            let mut db = self.db.writer().await?;
            let free_pages = db.number(sql!("PRAGMA freelist_count")).await?;
            db.run(sql!(if self.is_cramped() {
                "PRAGMA incremental_vacuum(8)"
            } else {
                "PRAGMA incremental_vacuum(128)"
            }))
            .await?;
            if db.number(sql!("PRAGMA freelist_count")).await? >= free_pages {
                return Ok(());
            }
        }
    }

    /// Moves SQLite's log into its file. Returns false if a reader still needs it.
    pub async fn empty_log(&self) -> Result<bool> {
        let Pools::Sqlite { checkpointer, .. } = &self.db.pools else { return Ok(true) };
        let _no_writes = self.db.writer().await?;
        let outcome = sqlx::query("PRAGMA wal_checkpoint(TRUNCATE)").fetch_one(checkpointer).await?;
        Ok(outcome.try_get::<i64, _>(0)? == 0)
    }

    /// A long log needs as much room again to be emptied.
    pub(super) async fn keep_log_short(&self) {
        if self.is_nearly_full() {
            self.empty_log().await.ok();
        }
    }
}
