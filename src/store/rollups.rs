//! Digests added up by period, so that Insights need not read every turn's.
//!
//! Invariant: whatever changes a digest adds a row to `changed_periods` in the same transaction. A rollup is not used
//! while such a row lies in its period. Writers of digests only add rows, so they never wait for each other here.

use std::{
    collections::{BTreeSet, HashSet},
    ops::Range,
};

use trace::{Time, insights::Rollup};

use super::{
    Key, Result, Store,
    db::{Arg, Connection, OnConflict, sql},
    digests::each_digest,
    labels::PLAIN,
    periods::{LENGTHS, Period, gaps},
    tables::{ChangedPeriodRecord, RollupRecord},
};

/// The digests of fewer turns are read as quickly as their rollup.
const FEWEST_TURNS: u64 = 32;
const PERIODS_AT_ONCE: i64 = 64;

/// A period's new rollup, and the ids of the rows in `changed_periods` that it answers.
struct Renewal {
    period: Period,
    changes: Vec<Arg>,
    body: Option<Vec<u8>>,
}

async fn note_changed(db: &mut Connection, periods: BTreeSet<Period>) -> Result<()> {
    let rows = periods.into_iter().map(|Period { start, length }| ChangedPeriodRecord { length, start });
    db.put(rows, OnConflict::Keep).await
}

/// Call with the starts of the turns whose digests are written or replaced.
pub(super) async fn outdate(db: &mut Connection, starts: impl IntoIterator<Item = i64>) -> Result<()> {
    note_changed(db, starts.into_iter().map(Period::shortest_around).collect()).await
}

/// Returns their turns' starts.
pub(super) async fn delete_digests(db: &mut Connection, keys: &[Key]) -> Result<Vec<i64>> {
    let keys = keys.iter().map(|&key| key.into()).collect();
    let rows = db.rows_in("DELETE FROM digests WHERE turn_key IN", keys, "RETURNING started_at").await?;
    rows.iter().map(|row| row.get(0)).collect()
}

/// Call with the starts of deleted turns. Rollups name users and errors, so theirs go at once.
pub(super) async fn forget(db: &mut Connection, starts: Vec<i64>) -> Result<()> {
    let periods: BTreeSet<Period> =
        starts.iter().flat_map(|&start| Period::shortest_around(start).and_longer()).collect();
    for period in periods {
        delete(db, period).await?;
    }
    outdate(db, starts).await
}

async fn delete(db: &mut Connection, period: Period) -> Result<()> {
    db.run(sql!("DELETE FROM rollups WHERE length = ? AND start = ?", period.length, period.start)).await
}

/// The changed periods that start within `times`.
async fn changed_within(db: &mut Connection, times: Range<i64>) -> Result<Vec<Period>> {
    let select = "SELECT DISTINCT start, length FROM changed_periods WHERE start >= ? AND start < ? AND length IN";
    let rows = db.rows(sql!(select, times.start, times.end).list(LENGTHS.map(Into::into))).await?;
    rows.iter().map(|row| Ok(Period { start: row.get(0)?, length: row.get(1)? })).collect()
}

/// Rollups that are up to date and lie within one of the `ranges`, in order of time, as the ranges are.
pub(super) async fn within(db: &mut Connection, ranges: &[Range<i64>]) -> Result<Vec<(Period, Rollup)>> {
    let (Some(first), Some(last)) = (ranges.first(), ranges.last()) else { return Ok(Vec::new()) };
    // These are read first, so that a rollup which is renewed meanwhile is not taken in its old form.
    let changed = changed_within(db, first.start..last.end).await?;
    let outdated: HashSet<Period> = changed.into_iter().flat_map(Period::and_longer).collect();
    let covering = |times: &Range<i64>| Period::covering(times.clone(), |period| !outdated.contains(&period));
    let wanted: Vec<Period> = ranges.iter().flat_map(covering).collect();

    let mut rollups = Vec::new();
    for length in LENGTHS {
        let starts: Vec<Arg> = wanted.iter().filter(|it| it.length == length).map(|it| it.start.into()).collect();
        for some in starts.chunks(PERIODS_AT_ONCE as usize) {
            let select = sql!("SELECT start, body FROM rollups WHERE length = ? AND start IN", length);
            for row in db.rows(select.list(some.to_vec())).await? {
                // In place of a damaged one, the digests are read.
                if let Ok(rollup) = postcard::from_bytes(row.get(1)?) {
                    rollups.push((Period { start: row.get(0)?, length }, rollup));
                }
            }
        }
    }
    rollups.sort_by_key(|(period, _)| *period);
    Ok(rollups)
}

/// Its own rollup is outdated, so this goes by those of shorter periods.
async fn add_up(db: &mut Connection, period: Period) -> Result<Option<Vec<u8>>> {
    let shorter = within(db, &[period.times()]).await?;
    let mut rollup = Rollup::default();
    for gap in gaps(period.times(), shorter.iter().map(|(period, _)| *period)) {
        each_digest(db, gap, sql!("(?)", PLAIN), |digest| rollup.add(digest)).await?;
    }
    shorter.into_iter().for_each(|(_, more)| rollup.merge(more));
    rollup.shrink();
    Ok(if rollup.turns() < FEWEST_TURNS { None } else { Some(postcard::to_stdvec(&rollup)?) })
}

impl Store {
    /// Renews some of the shortest periods that have changed and are over. Returns false if there were none.
    pub async fn renew_rollups(&self, now: Time) -> Result<bool> {
        let mut db = self.db.reader().await?;
        let due = "SELECT DISTINCT length, start FROM changed_periods WHERE start + length <= ? ORDER BY length, start LIMIT ?";
        let rows = db.rows(sql!(due, now, PERIODS_AT_ONCE)).await?;
        let mut renewals: Vec<Renewal> = Vec::new();
        for row in rows {
            let period = Period { length: row.get(0)?, start: row.get(1)? };
            if renewals.first().is_some_and(|first| first.period.length < period.length) {
                break;
            }
            let ids =
                sql!("SELECT id FROM changed_periods WHERE length = ? AND start = ?", period.length, period.start);
            let changes = db.rows(ids).await?.iter().map(|row| Ok(row.get::<i64>(0)?.into())).collect::<Result<_>>()?;
            let body = match add_up(&mut db, period).await {
                // It must not hold up the periods behind it.
                Err(error) if error.is_damage() => None,
                body => body?,
            };
            renewals.push(Renewal { period, changes, body });
        }
        drop(db);
        if renewals.is_empty() {
            return Ok(false);
        }
        self.save_renewals(renewals).await
    }

    /// Returns false, with nothing changed, if another process is renewing the same periods.
    async fn save_renewals(&self, renewals: Vec<Renewal>) -> Result<bool> {
        self.hold_room()?;
        let mut db = self.db.begin().await?;
        let mut longer = BTreeSet::new();
        for Renewal { period, changes, body } in renewals {
            let count = changes.len();
            let answered = db.rows_in("DELETE FROM changed_periods WHERE id IN", changes, "RETURNING id").await?;
            if count == 0 || answered.len() < count {
                return Ok(false);
            }
            // One that is outdated already may name a user who has just been deleted.
            let is_current =
                changed_within(&mut db, period.times()).await?.iter().all(|other| other.length > period.length);
            match body.filter(|_| is_current) {
                Some(body) => {
                    let row = RollupRecord { length: period.length, start: period.start, body };
                    db.put([row], OnConflict::Replace("length, start")).await?;
                }
                None => delete(&mut db, period).await?,
            }
            longer.extend(period.and_longer().nth(1));
        }
        note_changed(&mut db, longer).await?;
        db.commit().await?;
        self.keep_log_short().await;
        Ok(true)
    }
}
