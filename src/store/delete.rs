//! Deleting turns so that none of their words is left.

use trace::Time;

use super::{
    Store,
    codec::Key,
    db::{Arg, Connection, Sql, sql},
    error::Result,
    read,
    write::{TurnRow, Writing},
};

/// Turns deleted in one transaction, so that new spans never wait long.
const TURNS_AT_ONCE: usize = 200;

/// Turns, by one of their labels.
#[derive(Clone, Copy)]
pub enum Selection<'a> {
    Ids(&'a [String]),
    Conversations(&'a [String]),
    Users(&'a [String]),
    ForksOf(&'a [String]),
}

#[derive(Clone, Debug)]
pub struct TurnRef {
    pub id: String,
    pub conversation_id: Option<String>,
    pub started_at: Time,
    /// This server ran it.
    pub is_own: bool,
}

fn args(values: &[String]) -> Vec<Arg> {
    values.iter().map(Into::into).collect()
}

impl Store {
    /// Unlisted ones too.
    pub async fn turn_refs(&self, selection: Selection<'_>) -> Result<Vec<TurnRef>> {
        let (select, values) = match selection {
            Selection::Ids(ids) => ("SELECT body FROM turns WHERE id IN", ids),
            Selection::Conversations(ids) => ("SELECT body FROM turns WHERE conversation_id IN", ids),
            Selection::Users(ids) => ("SELECT body FROM turns WHERE user_id IN", ids),
            Selection::ForksOf(ids) => ("SELECT body FROM turns WHERE forked_from IN", ids),
        };
        let mut turns = Vec::new();
        for row in self.db.reader().await?.rows_in(select, args(values), "").await? {
            let (_, turn) = read::turn_body(&row, 0)?;
            let is_own = turn.origin.is_own();
            turns.push(TurnRef {
                id: turn.id,
                conversation_id: turn.conversation_id,
                started_at: turn.started_at,
                is_own,
            });
        }
        Ok(turns)
    }

    /// Also deletes the user state that these turns wrote last.
    pub async fn delete_turns(&self, ids: &[String]) -> Result<usize> {
        let mut deleted = 0;
        for some in ids.chunks(TURNS_AT_ONCE) {
            let mut db = self.db.begin().await?;
            deleted += delete_where(&mut db, sql!("id IN").list(args(some))).await?;
            db.rows_in("DELETE FROM shared_values WHERE turn_id IN", args(some), "").await?;
            db.commit().await?;
        }
        Ok(deleted)
    }

    /// Deletes at most `most` turns, oldest first, that started before `cutoff`. Turns in progress stay, as do those of test runs.
    pub async fn delete_oldest(&self, cutoff: Time, most: usize) -> Result<usize> {
        let oldest = "key IN (SELECT key FROM turns WHERE started_at < ? AND status NOT IN ('running', 'paused')
            AND test_run IS NULL             ORDER BY started_at LIMIT ?)";
        let mut deleted = 0;
        loop {
            let mut db = self.db.begin().await?;
            let more = delete_where(&mut db, sql!(oldest, cutoff, (most - deleted).min(TURNS_AT_ONCE) as i64)).await?;
            db.commit().await?;
            deleted += more;
            if more == 0 || deleted >= most {
                return Ok(deleted);
            }
        }
    }

    /// Clears out what deleted rows leave behind, and on SQLite gives their space back.
    pub async fn purge(&self) -> Result<()> {
        if self.db.is_postgres() {
            // A replica that has not read one of these loads again, as it does after any deletion.
            return self.db.writer().await?.run(sql!("DELETE FROM changes")).await;
        }
        // FTS5 only marks a row as deleted, until its segments are merged. Others can write between the slices.
        let mut pages: i64 = -500;
        while self.merge_index(pages).await? {
            pages = 500;
        }
        for statement in ["PRAGMA incremental_vacuum", "PRAGMA wal_checkpoint(TRUNCATE)"] {
            self.db.writer().await?.run(sql!(statement)).await?;
        }
        Ok(())
    }

    /// A negative number of pages begins a merge of every segment. Returns false once there was nothing to do.
    async fn merge_index(&self, pages: i64) -> Result<bool> {
        let mut db = self.db.writer().await?;
        let before = db.number(sql!("SELECT total_changes()")).await?.unwrap_or(0);
        db.run(sql!("INSERT INTO search (search, rank) VALUES ('merge', ?)", pages)).await?;
        Ok(db.number(sql!("SELECT total_changes()")).await?.unwrap_or(0) - before > 1)
    }
}

impl Writing {
    /// Deletes a turn whose spans another has taken over. Its links and its forks go to that one.
    pub async fn hand_down(&mut self, gone: &TurnRow, heir: &TurnRow) -> Result<()> {
        self.db.run(sql!("UPDATE turn_links SET turn_key = ? WHERE turn_key = ?", heir.key, gone.key)).await?;
        self.db
            .run(sql!("UPDATE turns SET forked_from = ? WHERE forked_from = ?", &heir.head.id, &gone.head.id))
            .await?;
        delete_where(&mut self.db, sql!("key = ?", gone.key)).await.map(drop)
    }
}

async fn delete_where(db: &mut Connection, condition: Sql) -> Result<usize> {
    let delete = sql!("DELETE FROM turns WHERE").and(condition).and(sql!("RETURNING key, listed, span_count"));
    let mut keys = Vec::new();
    let mut listed_turns = 0;
    let mut spans = 0;
    for row in db.rows(delete).await? {
        keys.push(Key(row.get(0)?));
        listed_turns += row.get::<i64>(1)?;
        spans += row.get::<i64>(2)?;
    }
    delete_contents(db, &keys).await?;
    db.run(sql!("UPDATE totals SET turns = turns - ?, spans = spans - ?", listed_turns, spans)).await?;
    Ok(keys.len())
}

pub(super) async fn delete_words(db: &mut Connection, key: Key) -> Result<()> {
    let statement = if db.is_postgres() {
        "DELETE FROM search WHERE key >= ? AND key < ?"
    } else {
        "DELETE FROM search WHERE rowid >= ? AND rowid < ?"
    };
    db.run(sql!(statement, key.rows().start, key.rows().end)).await
}

async fn delete_contents(db: &mut Connection, keys: &[Key]) -> Result<()> {
    for &key in keys {
        db.run(sql!("DELETE FROM spans WHERE key >= ? AND key < ?", key.rows().start, key.rows().end)).await?;
        delete_words(db, key).await?;
    }
    let keys: Vec<Arg> = keys.iter().map(|&key| key.into()).collect();
    for statement in [
        "DELETE FROM journal WHERE turn_key IN",
        "DELETE FROM digests WHERE turn_key IN",
        "DELETE FROM labels WHERE turn_key IN",
        "DELETE FROM sketches WHERE turn_key IN",
        "DELETE FROM turn_links WHERE turn_key IN",
        "DELETE FROM unindexed WHERE turn_key IN",
    ] {
        db.rows_in(statement, keys.clone(), "").await?;
    }
    let uses = db.rows_in("DELETE FROM chunk_uses WHERE turn_key IN", keys, "RETURNING hash").await?;
    let hashes = uses.iter().map(|row| Ok(row.get::<Vec<u8>>(0)?.into())).collect::<Result<_>>()?;
    let unused = "AND NOT EXISTS (SELECT 1 FROM chunk_uses u WHERE u.hash = chunks.hash)";
    db.rows_in("DELETE FROM chunks WHERE hash IN", hashes, unused).await.map(drop)
}
