//! Reading many turns' digests.

use std::ops::Range;

use trace::insights::Digest;

use super::{
    Result,
    db::{Connection, Sql, sql},
};

const DIGESTS_AT_ONCE: i64 = 2_048;

/// Fetches the digests joined end to end, since a row costs far more to pass on than to take.
pub(super) async fn each_digest(
    db: &mut Connection,
    mut times: Range<i64>,
    kinds: Sql,
    mut take: impl FnMut(Digest),
) -> Result<()> {
    let within =
        |times: &Range<i64>| sql!("FROM digests WHERE started_at >= ? AND started_at < ?", times.start, times.end);
    while !times.is_empty() {
        let last = sql!("SELECT started_at + 1")
            .and(within(&times))
            .and(sql!("ORDER BY started_at LIMIT 1 OFFSET ?", DIGESTS_AT_ONCE));
        let end = db.number(last).await?.unwrap_or(times.end);
        let batch = sql!("SELECT string_agg(body, '') FROM (SELECT body")
            .and(within(&(times.start..end)))
            .and(sql!("AND kind IN"))
            .and(kinds.clone())
            .and(sql!("ORDER BY started_at, turn_key) AS batch"));
        for row in db.rows(batch).await? {
            let mut bytes = row.get::<Option<&[u8]>>(0)?.unwrap_or_default();
            while !bytes.is_empty() {
                let (digest, rest) = postcard::take_from_bytes(bytes)?;
                take(digest);
                bytes = rest;
            }
        }
        times.start = end;
    }
    Ok(())
}
