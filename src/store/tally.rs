//! Adding turns up for Insights, from rollups or from their digests.

use std::ops::Range;

use trace::{
    Time, TurnFilter,
    insights::{Digest, Tally},
};

use super::{
    Key, Result, Store,
    conditions::{Conditions, kinds, without_narrowing},
    db::{Connection, Row, sql},
    digests::each_digest,
    labels::PLAIN,
    periods::gaps,
    rollups,
    scan::Watcher,
};

/// Up to this many turns are quick to read one by one, which gives exact percentiles.
const ADDED_UP_EXACTLY: u64 = 20_000;

impl Store {
    /// Adds every turn that the filter matches to the tally that `start` makes of the first and the last one's times.
    pub async fn tally(
        &self,
        filter: &TurnFilter,
        watcher: Watcher<'_>,
        start: impl Fn(Option<(Time, Time)>) -> Tally,
    ) -> Result<Tally> {
        let Some(filter) = &self.narrowed(filter) else { return Ok(start(None)) };
        let mut conditions = Conditions::of(&mut self.db.reader().await?, filter).await?;
        let scan = self.prepare_scan(&mut conditions).await?;
        if scan.reads_spans() {
            let rows = self.db.rows(sql!("SELECT t.key").and(conditions.rows(Key(0)))).await?;
            let candidates: Vec<Key> = rows.into_iter().map(|row| Ok(Key(row.get(0)?))).collect::<Result<_>>()?;
            conditions.keys = Some(self.read_through(&scan, &candidates, watcher, |_| false).await?);
        }

        let mut db = self.db.reader().await?;
        let [time, _] = conditions.order_columns();
        let edge = |order| {
            sql!("SELECT").and(sql!(time)).and(conditions.counted_rows()).and(sql!("ORDER BY 1")).and(sql!(order))
        };
        let first = db.number(edge("LIMIT 1")).await?.map(Time::from_micros);
        let last = db.number(edge("DESC LIMIT 1")).await?.map(Time::from_micros);
        let Some((first, last)) = first.zip(last) else { return Ok(start(None)) };
        let empty = || start(Some((first, last)));
        let times = first.micros()..last.micros() + 1;
        if is_about_all_plain_turns(filter)
            && let Some(tally) = tally_by_rollups(&mut db, filter.project.as_deref(), times.clone(), empty()).await?
        {
            return Ok(tally);
        }
        let mut tally = empty();
        if *filter == without_narrowing(filter) {
            each_digest(&mut db, times, kinds(filter), |digest| tally.add(digest)).await?;
            return Ok(tally);
        }
        let query = sql!("SELECT body FROM digests WHERE turn_key IN (SELECT t.key")
            .and(conditions.rows(Key(0)))
            .and(sql!(")"));
        let add = |row: Row| {
            tally.add(postcard::from_bytes(row.get(0)?)?);
            Ok(())
        };
        db.each(query, add).await?;
        Ok(tally)
    }

    /// What the turns since then have cost, those of forks and tests too.
    pub async fn cost_since(&self, start: Time) -> Result<f64> {
        let query =
            "SELECT CAST(SUM(t.cost_nano_usd) AS BIGINT) FROM turns t WHERE t.started_at >= ? AND t.cost_nano_usd > 0
            AND NOT EXISTS (SELECT 1 FROM labels WHERE turn_key = t.key AND name = 'simulated')";
        Ok(self.db.reader().await?.number(sql!(query, start)).await?.unwrap_or(0) as f64 / 1e9)
    }
}

fn is_about_all_plain_turns(filter: &TurnFilter) -> bool {
    let is_plain = filter.forks == Some(false) && !filter.takes_tests();
    is_plain && *filter == TurnFilter { project: filter.project.clone(), ..without_narrowing(filter) }
}

/// `None` where the digests must be read instead. All the turns start within `times`.
async fn tally_by_rollups(
    db: &mut Connection,
    project: Option<&str>,
    times: Range<i64>,
    mut tally: Tally,
) -> Result<Option<Tally>> {
    let Some(buckets) = tally.periods_for_rollups() else { return Ok(None) };
    let with_turns = |bucket: Range<i64>| bucket.start.max(times.start)..bucket.end.min(times.end);
    let mut rollups = rollups::within(db, &Vec::from_iter(buckets.into_iter().map(with_turns))).await?;
    if let Some(project) = project {
        rollups.iter_mut().for_each(|(_, rollup)| rollup.keep_project(project));
    }
    if rollups.iter().map(|(_, rollup)| rollup.turns()).sum::<u64>() <= ADDED_UP_EXACTLY {
        return Ok(None);
    }
    for gap in gaps(times, rollups.iter().map(|(period, _)| *period)) {
        let add = |digest: Digest| {
            if project.is_none() || digest.label("project") == project {
                tally.add(digest);
            }
        };
        each_digest(db, gap, sql!("(?)", PLAIN), add).await?;
    }
    for (period, rollup) in rollups {
        tally.add_rollup(Time::from_micros(period.start), rollup);
    }
    Ok((!tally.rollups_may_hide_a_jump()).then_some(tally))
}
