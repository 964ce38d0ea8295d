//! Adding up the turns' digests, for Insights.

use trace::{Time, TurnFilter, insights::Tally};

use super::{
    Key, Result, Store,
    conditions::{Conditions, kinds, without_narrowing},
    db::{Connection, Row, sql},
    scan::Watcher,
};

const DIGESTS_AT_ONCE: i64 = 2_048;

impl Store {
    /// Adds every turn that the filter matches to the tally that `start` makes of the first and the last one's times.
    pub async fn tally(
        &self,
        filter: &TurnFilter,
        watcher: Watcher<'_>,
        start: impl FnOnce(Option<(Time, Time)>) -> Tally,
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
        let mut tally = start(first.zip(last));
        if *filter == without_narrowing(filter) {
            tally_in_bulk(&mut db, filter, &mut tally).await?;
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

/// Fetches the digests joined end to end, since a row costs far more to pass on than to add up.
async fn tally_in_bulk(db: &mut Connection, filter: &TurnFilter, tally: &mut Tally) -> Result<()> {
    let from = filter.from.unwrap_or_default();
    let to = filter.to.unwrap_or(Time::from_micros(i64::MAX));
    let select = "SELECT MAX(turn_key), string_agg(body, '') FROM (SELECT turn_key, body FROM digests
        WHERE turn_key > ? AND started_at >= ? AND started_at < ? AND kind IN";
    let batch = |after: i64| {
        sql!(select, after, from, to)
            .and(kinds(filter))
            .and(sql!("ORDER BY turn_key LIMIT ?) AS batch", DIGESTS_AT_ONCE))
    };
    let mut last_key = 0;
    if filter.from.is_some() {
        // The subtraction also makes the database go by the index of times, and not through all older keys.
        let before_first = sql!("SELECT MIN(key - 1) FROM turns WHERE started_at >= ? AND started_at < ?", from, to);
        last_key = db.number(before_first).await?.unwrap_or(i64::MAX);
    }
    while let Some(row) = db.rows(batch(last_key)).await?.pop()
        && let Some(key) = row.get::<Option<i64>>(0)?
    {
        let mut bytes: &[u8] = row.get(1)?;
        while !bytes.is_empty() {
            let (digest, rest) = postcard::take_from_bytes(bytes)?;
            tally.add(digest);
            bytes = rest;
        }
        last_key = key;
    }
    Ok(())
}
