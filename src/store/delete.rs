//! Deleting turns so that none of their words is left.

use std::{collections::BTreeSet, sync::Arc};

use serde::{Deserialize, Serialize};
use trace::Time;

use super::{
    Store, StoreError, chunks,
    codec::Key,
    db::{Arg, Connection, Sql, sql},
    error::Result,
    locks::Lock,
    read, rollups, totals,
    write::{TurnRow, Writing},
};

/// Retention spares turns in progress, and those of test runs.
const IS_EXPENDABLE: &str = "AND status NOT IN ('running', 'paused') AND test_run IS NULL";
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

/// Where a turn belongs, which says who is told of it.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Place {
    pub project: Option<Arc<str>>,
    pub conversation_id: Option<Arc<str>>,
}

impl Place {
    pub fn new(project: Option<&str>, conversation_id: Option<&str>) -> Self {
        Self { project: project.map(Into::into), conversation_id: conversation_id.map(Into::into) }
    }
}

#[derive(Clone, Debug)]
pub struct TurnRef {
    pub id: String,
    pub place: Place,
    pub started_at: Time,
    /// This server ran it.
    pub is_own: bool,
}

#[derive(Default)]
pub struct Deleted {
    pub turns: usize,
    pub places: BTreeSet<Place>,
}

impl Deleted {
    fn add(&mut self, places: Vec<Place>) {
        self.turns += places.len();
        self.places.extend(places);
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Cause {
    Asked,
    Retention,
}

fn args(values: &[String]) -> Vec<Arg> {
    values.iter().map(Into::into).collect()
}

impl Store {
    /// Unlisted and damaged ones too.
    pub async fn turn_refs(&self, selection: Selection<'_>) -> Result<Vec<TurnRef>> {
        let (column, values) = match selection {
            Selection::Ids(ids) => ("id", ids),
            Selection::Conversations(ids) => ("conversation_id", ids),
            Selection::Users(ids) => ("user_id", ids),
            Selection::ForksOf(ids) => ("forked_from", ids),
        };
        let mut turns = Vec::new();
        for some in values.chunks(TURNS_AT_ONCE) {
            let select =
                sql!("SELECT id, project, conversation_id, started_at, body FROM turns WHERE").and(sql!(column));
            for row in self.db.rows(select.and(sql!("IN")).list(args(some)).and(self.own_rows())).await? {
                turns.push(TurnRef {
                    id: row.get(0)?,
                    place: Place::new(row.get(1)?, row.get(2)?),
                    started_at: Time::from_micros(row.get(3)?),
                    is_own: read::turn_body(&row, 4).is_ok_and(|(head, _)| head.origin.is_own()),
                });
            }
        }
        Ok(turns)
    }

    /// Also deletes the user state that these turns wrote last. `deleted` is right even after an error.
    pub async fn delete_turns(&self, ids: &[String], deleted: &mut Deleted) -> Result<()> {
        for some in ids.chunks(TURNS_AT_ONCE) {
            let rows =
                self.db.rows(sql!("SELECT key FROM turns WHERE id IN").list(args(some)).and(self.own_rows())).await?;
            let keys: Vec<Key> = rows.iter().map(|row| row.get(0).map(Key)).collect::<Result<_>>()?;
            self.delete_keys(&keys, Cause::Asked, deleted).await?;
        }
        Ok(())
    }

    /// Deletes at most `most` turns that are older than `cutoff`, oldest first. It goes past those that are damaged.
    pub async fn delete_oldest(&self, cutoff: Time, most: usize, deleted: &mut Deleted) -> Result<()> {
        let enough = deleted.turns.saturating_add(most);
        let mut after = (i64::MIN, 0);
        while deleted.turns < enough {
            let oldest = self.oldest(after, cutoff, (enough - deleted.turns).min(TURNS_AT_ONCE)).await?;
            let Some(&last) = oldest.last() else { break };
            after = last;
            self.delete_keys(&Vec::from_iter(oldest.into_iter().map(|(_, key)| Key(key))), Cause::Retention, deleted)
                .await?;
        }
        Ok(())
    }

    /// Their times and keys. A sender's clock may be wrong, so a turn is at least as old as its last arrival.
    async fn oldest(&self, after: (i64, i64), cutoff: Time, count: usize) -> Result<Vec<(i64, i64)>> {
        let by = |column: &'static str, conditions: Sql| {
            let column = || sql!(column);
            let select = sql!("SELECT")
                .and(column())
                .and(sql!(", key FROM turns WHERE"))
                .and(column())
                .and(sql!("< ? AND (", cutoff));
            let later = select.and(column()).and(sql!(", key) > (?, ?)", after.0, after.1));
            self.db.rows(later.and(conditions).and(sql!("ORDER BY 1, 2 LIMIT ?", count as i64)))
        };
        let both = async {
            let mut rows = by("started_at", sql!("AND started_at <= heard_at").and(sql!(IS_EXPENDABLE))).await?;
            rows.extend(by("heard_at", sql!("AND started_at > heard_at").and(sql!(IS_EXPENDABLE))).await?);
            Result::Ok(rows)
        };
        let rows = match both.await {
            // The index alone may still be whole.
            Err(error) if error.is_damage() => by("started_at", Sql::default()).await?,
            rows => rows?,
        };
        let mut oldest: Vec<(i64, i64)> =
            rows.iter().map(|row| Ok((row.get(0)?, row.get(1)?))).collect::<Result<_>>()?;
        oldest.sort_unstable();
        oldest.truncate(count);
        Ok(oldest)
    }

    /// Halves the work where the disk has no room for it, or where some of it is damaged.
    async fn delete_keys(&self, keys: &[Key], cause: Cause, deleted: &mut Deleted) -> Result<()> {
        let _room = self.lend_room();
        let mut pending = Vec::from_iter(Some(keys).filter(|keys| !keys.is_empty()));
        while let Some(some) = pending.pop() {
            self.keep_log_short().await;
            match self.delete_at_once(some, cause).await {
                Ok(places) => deleted.add(places),
                Err(StoreError::DiskFull | StoreError::Damaged(_)) if some.len() > 1 => {
                    let (older, newer) = some.split_at(some.len() / 2);
                    pending.extend([newer, older]);
                }
                Err(error) if error.is_damage() && cause == Cause::Retention => {
                    let turn = read::id_by_index(&mut self.db.reader().await?, some[0]).await;
                    tracing::error!(%error, turn, "retention went past a turn that it cannot delete");
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    async fn delete_at_once(&self, keys: &[Key], cause: Cause) -> Result<Vec<Place>> {
        let mut db = self.db.begin().await?;
        let rows = db.rows(sql!("SELECT id FROM turns WHERE key IN").list(keys.iter().map(|&key| key.into()))).await?;
        let mut ids: Vec<String> = rows.iter().map(|row| row.get(0)).collect::<Result<_>>()?;
        let locks = Vec::from_iter(ids.iter().cloned().map(Lock::Turn));
        let mut condition = Sql::default();
        if cause == Cause::Asked {
            db.lock(locks).await?;
            db.rows_in("DELETE FROM shared_values WHERE turn_id IN", args(&ids), "").await?;
        } else {
            let busy = db.try_lock(locks).await?;
            ids.retain(|id| !busy.contains(&Lock::Turn(id.clone())));
            condition = sql!(IS_EXPENDABLE);
        }
        let places = if ids.is_empty() {
            Vec::new()
        } else {
            delete_where(&mut db, sql!("id IN").list(args(&ids)).and(condition)).await?
        };
        db.commit().await?;
        Ok(places)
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

async fn delete_where(db: &mut Connection, condition: Sql) -> Result<Vec<Place>> {
    let delete = sql!("DELETE FROM turns WHERE")
        .and(condition)
        .and(sql!("RETURNING key, listed, span_count, project, conversation_id"));
    let mut keys = Vec::new();
    let mut places = Vec::new();
    let mut listed_turns = 0;
    let mut spans = 0;
    for row in db.rows(delete).await? {
        keys.push(Key(row.get(0)?));
        listed_turns += row.get::<i64>(1)?;
        spans += row.get::<i64>(2)?;
        places.push(Place::new(row.get(3)?, row.get(4)?));
    }
    delete_contents(db, &keys).await?;
    if let Some(subtraction) = totals::addition(db, -listed_turns, -spans) {
        db.run(subtraction).await?;
    }

    Ok(places)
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
    let key_args: Vec<Arg> = keys.iter().map(|&key| key.into()).collect();
    for statement in [
        "DELETE FROM journal WHERE turn_key IN",
        "DELETE FROM labels WHERE turn_key IN",
        "DELETE FROM sketches WHERE turn_key IN",
        "DELETE FROM turn_links WHERE turn_key IN",
        "DELETE FROM unindexed WHERE turn_key IN",
    ] {
        db.rows_in(statement, key_args.clone(), "").await?;
    }
    let starts = rollups::delete_digests(db, keys).await?;
    rollups::forget(db, starts).await?;
    chunks::release(db, keys).await
}
