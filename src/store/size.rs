//! How much room the stored turns take, with their indexes.

use std::time::{Duration, Instant};

use super::{Store, db::sql, error::Result};

/// Each row also has a header of about 32 bytes, beside its key.
const POSTGRES_RECORDS: &str = "SELECT CAST((SELECT COALESCE(SUM(pg_column_size(t.*) + 8), 0) FROM turns t)
    + (SELECT COALESCE(SUM(pg_column_size(body) + 64), 0) FROM spans)
    + (SELECT COALESCE(SUM(pg_column_size(body) + 56), 0) FROM chunks)
    + (SELECT COUNT(*) * 60 FROM chunk_uses)
    + (SELECT COALESCE(SUM(pg_column_size(d.*) + 8), 0) FROM digests d)
    + (SELECT COALESCE(SUM(pg_column_size(body) + 56), 0) FROM rollups)
    + (SELECT COALESCE(SUM(pg_column_size(l.*) + 8), 0) FROM labels l)
    + (SELECT COALESCE(SUM(pg_column_size(s.*) + 8), 0) FROM sketches s)
    + (SELECT COALESCE(SUM(pg_column_size(body) + COALESCE(pg_column_size(sealed), 0) + 56), 0) FROM journal)
    + (SELECT COALESCE(SUM(pg_column_size(words) + 40), 0) FROM search) AS BIGINT)";
const POSTGRES_INDEXES: &str = "SELECT CAST(SUM(pg_indexes_size(CAST(name AS regclass))) AS BIGINT)
    FROM unnest(ARRAY['turns', 'spans', 'chunks', 'chunk_uses', 'digests', 'labels', 'sketches', 'journal', 'search']) AS name";
const SPARED_RECORDS: &str = "WITH spared AS (SELECT key, body FROM turns WHERE status IN ('running', 'paused')
        UNION ALL SELECT key, body FROM turns WHERE test_run IS NOT NULL AND status NOT IN ('running', 'paused')),
    used AS (SELECT hash FROM chunk_uses WHERE turn_key IN (SELECT key FROM spared))
    SELECT CAST((SELECT COALESCE(SUM(length(body)), 0) FROM spared)
    + (SELECT COALESCE(SUM(length(s.body)), 0) FROM spared t JOIN spans s ON s.key >= t.key << 24 AND s.key < (t.key + 1) << 24)
    + (SELECT COALESCE(SUM(length(body)), 0) FROM chunks WHERE hash IN (SELECT hash FROM used UNION
        SELECT u.hash FROM chunks l JOIN chunk_uses u ON u.turn_key = l.list_key WHERE l.hash IN (SELECT hash FROM used))) AS BIGINT)";
const ALL_RECORDS: &str = "SELECT CAST((SELECT COALESCE(SUM(length(body)), 0) FROM turns)
    + (SELECT COALESCE(SUM(length(body)), 0) FROM spans) + (SELECT COALESCE(SUM(length(body)), 0) FROM chunks) AS BIGINT)";
const REBUILDS: [&str; 9] = [
    "REINDEX TABLE CONCURRENTLY turns",
    "REINDEX TABLE CONCURRENTLY spans",
    "REINDEX TABLE CONCURRENTLY chunks",
    "REINDEX TABLE CONCURRENTLY chunk_uses",
    "REINDEX TABLE CONCURRENTLY digests",
    "REINDEX TABLE CONCURRENTLY labels",
    "REINDEX TABLE CONCURRENTLY sketches",
    "REINDEX TABLE CONCURRENTLY journal",
    "REINDEX TABLE CONCURRENTLY search",
];
/// Rebuilding the indexes may take one part in this many of the time.
const IDLE_RATIO: u32 = 100;

/// PostgreSQL's files never shrink, so its size is worked out: the records, and what the indexes took for each byte
/// of them when they were last rebuilt.
#[derive(Default)]
pub struct Gauge {
    index_share: f64,
    measure_again_at: Option<Instant>,
}

impl Store {
    /// Unlisted ones too.
    pub async fn stored_turns(&self) -> Result<i64> {
        self.number("SELECT COUNT(*) FROM turns").await
    }

    /// In bytes. A size below `limit` may be an upper bound.
    pub async fn size(&self, gauge: &mut Gauge, limit: f64) -> Result<f64> {
        if !self.db.is_postgres() {
            let used = "SELECT (page_count - freelist_count) * page_size
                FROM pragma_page_count(), pragma_freelist_count(), pragma_page_size()";
            return Ok(self.number(used).await? as f64);
        }
        let records = self.number(POSTGRES_RECORDS).await? as f64;
        let at_most = records + self.number(POSTGRES_INDEXES).await? as f64;
        if at_most <= limit {
            return Ok(at_most);
        }
        if gauge.measure_again_at.is_none_or(|time| time <= Instant::now()) {
            let started = Instant::now();
            for rebuild in REBUILDS {
                let mut db = self.db.writer().await?.patient();
                // A rebuild waits for every older transaction, and one that gives up leaves a useless index behind.
                db.run(sql!("SET lock_timeout = 0")).await?;
                db.run(sql!(rebuild)).await?;
                db.run(sql!("SET lock_timeout = '3s'")).await?;
            }
            let indexes = self.number(POSTGRES_INDEXES).await? as f64;
            gauge.index_share = indexes / (self.number(POSTGRES_RECORDS).await? as f64).max(1.0);
            gauge.measure_again_at =
                Some(Instant::now() + Duration::max(started.elapsed() * IDLE_RATIO, Duration::from_secs(5)));
        }
        Ok(at_most.min(records * (1.0 + gauge.index_share)))
    }

    /// About how much of `size` retention cannot free: the turns that it spares, and SQLite's empty tables.
    pub async fn spared_size(&self, size: f64, limit: f64) -> Result<f64> {
        let tables = "SELECT COUNT(*) * page_size FROM sqlite_schema, pragma_page_size() WHERE rootpage > 0";
        let empty = if self.db.is_postgres() { 0.0 } else { self.number(tables).await? as f64 };
        let spared = self.number(SPARED_RECORDS).await? as f64;
        // Indexes never make records this many times larger, so the whole store need not be read to know that they fit.
        if spared * 8.0 < limit - empty {
            return Ok(empty + spared);
        }
        Ok(empty + (size - empty) * (spared / (self.number(ALL_RECORDS).await? as f64).max(1.0)).min(1.0))
    }

    async fn number(&self, query: &'static str) -> Result<i64> {
        Ok(self.db.reader().await?.patient().number(sql!(query)).await?.unwrap_or(0))
    }
}
