//! The counts of turns and spans. On PostgreSQL each backend adds to a row of its own, so none waits for another.

use super::{
    Result, Store,
    db::{Connection, Sql, sql},
};

const ADD_TO_OWN_ROW: &str =
    "ON CONFLICT (writer) DO UPDATE SET turns = totals.turns + excluded.turns, spans = totals.spans + excluded.spans";

/// The statement that adds to the counts, unless there is nothing to add.
pub(super) fn addition(db: &Connection, turns: i64, spans: i64) -> Option<Sql> {
    if (turns, spans) == (0, 0) {
        return None;
    }
    Some(if db.is_postgres() {
        sql!("INSERT INTO totals (writer, turns, spans) VALUES (pg_backend_pid(), ?, ?)", turns, spans)
            .and(sql!(ADD_TO_OWN_ROW))
    } else {
        sql!("UPDATE totals SET turns = turns + ?, spans = spans + ?", turns, spans)
    })
}

impl Store {
    /// Listed turns, and all spans.
    pub async fn counts(&self) -> Result<(i64, i64)> {
        let query = match self.project.as_deref() {
            Some(name) => sql!(
                "SELECT CAST(SUM(listed) AS BIGINT), CAST(SUM(span_count) AS BIGINT) FROM turns WHERE project = ?",
                name
            ),
            None => sql!("SELECT CAST(SUM(turns) AS BIGINT), CAST(SUM(spans) AS BIGINT) FROM totals"),
        };
        let Some(row) = self.db.rows(query).await?.pop() else { return Ok((0, 0)) };
        Ok((row.get::<Option<i64>>(0)?.unwrap_or(0), row.get::<Option<i64>>(1)?.unwrap_or(0)))
    }

    /// Takes over the rows of PostgreSQL backends that have ended.
    pub async fn gather_totals(&self) -> Result<()> {
        let gather = "WITH ended AS (DELETE FROM totals WHERE writer IN (SELECT writer FROM totals
                WHERE writer NOT IN (SELECT pid FROM pg_stat_activity) FOR UPDATE SKIP LOCKED) RETURNING turns, spans)
            INSERT INTO totals (writer, turns, spans)
            SELECT pg_backend_pid(), SUM(turns), SUM(spans) FROM ended HAVING COUNT(*) > 0";
        self.db.writer().await?.run(sql!(gather).and(sql!(ADD_TO_OWN_ROW))).await
    }
}
