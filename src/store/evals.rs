//! Stored test runs. A label may be used again, and then names the newest of its runs.

use trace::{
    evals::{Attempt, RunRecord},
    hash,
};

use super::{Lock, Result, Store, db::sql};

impl Store {
    pub async fn put_run(&self, record: &RunRecord) -> Result<()> {
        let insert = "INSERT INTO eval_runs (id, label, started_at, project, body) VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING";
        self.db
            .write(sql!(
                insert,
                &record.id,
                &record.label,
                record.started_at,
                self.project.as_deref().map(String::from),
                serde_json::to_string(record)?
            ))
            .await
            .map(drop)
    }

    /// Returns false if there is no such run.
    pub async fn put_attempt(&self, run_id: &str, attempt: &Attempt) -> Result<bool> {
        let place = format!("{:x} {}", hash::of([attempt.case.as_str()]), attempt.number);
        let insert = "INSERT INTO eval_attempts (run_id, place, body) SELECT id, ?, ? FROM eval_runs WHERE id = ?";
        let query = sql!(insert, place, serde_json::to_string(attempt)?, run_id)
            .and(self.own_rows())
            .and(sql!("ON CONFLICT (run_id, place) DO UPDATE SET body = excluded.body RETURNING place"));
        let mut db = self.db.begin().await?;
        db.lock([Lock::Scope(run_id.into())]).await?;
        let is_stored = !db.rows(query).await?.is_empty();
        db.commit().await?;
        Ok(is_stored)
    }

    /// Newest first: all runs, or those with this label or id.
    pub async fn run_ids(&self, name: Option<&str>, limit: usize) -> Result<Vec<String>> {
        let named = name.map(|name| sql!("AND (label = ? OR id = ?)", name, name)).unwrap_or_default();
        let query = sql!("SELECT id FROM eval_runs WHERE 1 = 1")
            .and(named)
            .and(self.own_rows())
            .and(sql!("ORDER BY started_at DESC, id LIMIT ?", limit as i64));
        self.db.rows(query).await?.iter().map(|row| row.get(0)).collect()
    }

    pub async fn run(&self, id: &str) -> Result<Option<(RunRecord, Vec<Attempt>)>> {
        let mut db = self.db.reader().await?;
        let Some(row) = db.rows(sql!("SELECT body FROM eval_runs WHERE id = ?", id).and(self.own_rows())).await?.pop()
        else {
            return Ok(None);
        };
        let rows = db.rows(sql!("SELECT body FROM eval_attempts WHERE run_id = ?", id)).await?;
        let attempts = rows.iter().map(|row| Ok(serde_json::from_str(row.get(0)?)?)).collect::<Result<_>>()?;
        Ok(Some((serde_json::from_str(row.get(0)?)?, attempts)))
    }

    pub async fn run_project(&self, id: &str) -> Result<Option<String>> {
        let rows = self.db.rows(sql!("SELECT project FROM eval_runs WHERE id = ?", id).and(self.own_rows())).await?;
        rows.first().map_or(Ok(None), |row| row.get(0))
    }

    pub async fn delete_run(&self, id: &str) -> Result<()> {
        let mut db = self.db.begin().await?;
        db.lock([Lock::Scope(id.into())]).await?;
        db.run(sql!("DELETE FROM eval_attempts WHERE run_id = ?", id)).await?;
        db.run(sql!("DELETE FROM eval_runs WHERE id = ?", id)).await?;
        db.commit().await
    }
}
