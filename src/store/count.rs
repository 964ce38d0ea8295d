//! How many turns a filter matches.

use trace::TurnFilter;

use super::{
    Key, Result,
    conditions::{Conditions, turns_with, without_narrowing},
    db::{Connection, sql},
};

/// Beyond this many, counting on would cost more than the page itself.
pub const COUNTED_EXACTLY: u64 = 10_000;

#[derive(Clone, Copy)]
pub enum Total {
    Exact(u64),
    Estimate(u64),
}

impl Total {
    /// From the matches in a share of the turns that might match.
    pub fn from_sample(found: u64, share: f64) -> Self {
        Self::Estimate((found as f64 / share.clamp(1e-9, 1.0)) as u64)
    }
}

pub(super) async fn total(db: &mut Connection, conditions: &Conditions<'_>) -> Result<Total> {
    let filter = conditions.filter;
    if *filter == (TurnFilter { from: None, to: None, ..without_narrowing(filter) }) {
        return all_turns(db, filter).await;
    }
    if let Some(estimate) = of_common_words(db, conditions).await? {
        return Ok(estimate);
    }
    let [start, key] = conditions.order_columns();
    let matches = |order: &'static str| {
        sql!("SELECT")
            .and(sql!(key))
            .and(sql!("AS key"))
            .and(conditions.counted_rows())
            .and(sql!("ORDER BY"))
            .and(sql!(start))
            .and(sql!(order))
    };
    let key_at = |order, place: u64| sql!("(").and(matches(order)).and(sql!("LIMIT 1 OFFSET ?)", place as i64));
    let (lowest, highest, oldest): (i64, i64, i64) = if conditions.is_label_alone() {
        // Skipping a label's rows costs far less than adding them up.
        let query = sql!("SELECT")
            .and(key_at("DESC", COUNTED_EXACTLY))
            .and(sql!(","))
            .and(key_at("DESC", 0))
            .and(sql!(","))
            .and(key_at("", 0));
        let Some(row) = db.rows(query).await?.pop() else { return Ok(Total::Exact(0)) };
        let Some(last) = row.get::<Option<i64>>(0)? else {
            let count = db.number(sql!("SELECT COUNT(*)").and(conditions.counted_rows())).await?;
            return Ok(Total::Exact(count.unwrap_or(0) as u64));
        };
        let first: i64 = row.get(1)?;
        (first.min(last), first.max(last), row.get(2)?)
    } else {
        let newest = sql!("SELECT COUNT(*), MIN(key), MAX(key) FROM (")
            .and(matches("DESC"))
            .and(sql!("LIMIT ?) AS newest", COUNTED_EXACTLY as i64 + 1));
        let Some(row) = db.rows(newest).await?.pop() else { return Ok(Total::Exact(0)) };
        let found = row.get::<i64>(0)? as u64;
        if found <= COUNTED_EXACTLY {
            return Ok(Total::Exact(found));
        }
        let lowest = row.get(1)?;
        (lowest, row.get(2)?, db.number(sql!("SELECT").and(key_at("", 0))).await?.unwrap_or(lowest))
    };
    // Keys count up as turns arrive, so they tell how much of the way to the oldest match has been counted.
    let (counted, whole) = ((highest - lowest + 1) as f64, (highest.max(oldest) - lowest.min(oldest) + 1) as f64);
    Ok(Total::from_sample(COUNTED_EXACTLY + 1, counted.max(COUNTED_EXACTLY as f64) / whole))
}

/// Words that are in more turns than are counted are looked for among the newest turns alone, since SQLite would
/// otherwise read all of their entries.
async fn of_common_words(db: &mut Connection, conditions: &Conditions<'_>) -> Result<Option<Total>> {
    let Some(term) = conditions.terms.first().filter(|_| !db.is_postgres()) else { return Ok(None) };
    let Some(oldest) = db.number(turns_with(false, term, Key(0)).and(sql!("LIMIT 1"))).await? else { return Ok(None) };
    let newest = db.number(sql!("SELECT MAX(key) FROM turns")).await?.unwrap_or(oldest);
    let whole = newest - oldest + 1;
    let enough = (COUNTED_EXACTLY + COUNTED_EXACTLY / 5) as i64;
    let mut window = enough;
    while window < whole {
        let first = Key(newest - window + 1);
        let count = sql!("SELECT COUNT(*)").and(conditions.rows(first)).and(sql!("AND t.key >= ?", first.0));
        let found = db.number(count).await?.unwrap_or(0);
        if found as u64 > COUNTED_EXACTLY {
            return Ok(Some(Total::from_sample(found as u64, window as f64 / whole as f64)));
        }
        window = window.saturating_mul(enough) / found.max(1);
    }
    Ok(None)
}

async fn all_turns(db: &mut Connection, filter: &TurnFilter) -> Result<Total> {
    let mut query = sql!("SELECT CAST(SUM(turns) AS BIGINT)");
    if !filter.takes_tests() {
        query = query.and(sql!("- (SELECT COUNT(*) FROM turns WHERE test_run IS NOT NULL AND listed = 1)"));
    }
    if filter.forks == Some(false) {
        query = query.and(sql!(
            "- (SELECT COUNT(*) FROM turns WHERE forked_from IS NOT NULL AND test_run IS NULL AND listed = 1)"
        ));
    }
    Ok(Total::Exact(db.number(query.and(sql!("FROM totals"))).await?.unwrap_or(0) as u64))
}
