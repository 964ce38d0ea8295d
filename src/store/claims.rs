//! What only one replica may do, the sums that all of them add to, and the alerts that wait to be sent.

use trace::Time;

use super::{
    Result, Store,
    db::{Sql, sql},
};

const DAY_MS: f64 = 86_400_000.0;
const CLAIM_DAYS: f64 = 30.0;
const EARLY_SCORE_DAYS: f64 = 7.0;

pub struct Alert {
    pub name: String,
    /// This one included.
    pub attempts: u32,
    pub body: String,
}

fn claim(name: &str, now: Time) -> Sql {
    sql!("INSERT INTO claims (name, at, amount) VALUES (?, ?, 0) ON CONFLICT DO NOTHING RETURNING at", name, now)
}

impl Store {
    /// True for the first to ask, and for nobody else in 30 days.
    pub async fn claim_once(&self, name: &str, now: Time) -> Result<bool> {
        Ok(!self.is_claimed(name).await? && !self.db.write(claim(name, now)).await?.is_empty())
    }

    pub async fn is_claimed(&self, name: &str) -> Result<bool> {
        Ok(!self.db.rows(sql!("SELECT at FROM claims WHERE name = ?", name)).await?.is_empty())
    }

    pub async fn sum(&self, name: &str) -> Result<f64> {
        self.db
            .rows(sql!("SELECT amount FROM claims WHERE name = ?", name))
            .await?
            .first()
            .map_or(Ok(0.0), |row| row.get(0))
    }

    /// Returns the new sum.
    pub async fn add_to_sum(&self, name: &str, amount: f64, now: Time) -> Result<f64> {
        let add = "INSERT INTO claims (name, at, amount) VALUES (?, ?, ?)
            ON CONFLICT (name) DO UPDATE SET amount = claims.amount + excluded.amount RETURNING amount";
        self.db.write(sql!(add, name, now, amount)).await?.first().map_or(Ok(amount), |row| row.get(0))
    }

    /// Queues it, unless some replica has queued one of that name.
    pub async fn queue_alert(&self, name: &str, body: &str, now: Time) -> Result<()> {
        let mut db = self.db.begin().await?;
        if !db.rows(claim(name, now)).await?.is_empty() {
            db.run(sql!(
                "INSERT INTO alerts (name, due_at, attempts, body) VALUES (?, ?, 0, ?) ON CONFLICT DO NOTHING",
                name,
                now,
                body
            ))
            .await?;
        }
        db.commit().await
    }

    /// The alert that has been due the longest. No other replica gets it before `until`.
    pub async fn take_alert(&self, now: Time, until: Time) -> Result<Option<Alert>> {
        let due = || sql!("SELECT name FROM alerts WHERE due_at <= ? ORDER BY due_at LIMIT 1", now);
        if self.db.rows(due()).await?.is_empty() {
            return Ok(None);
        }
        let take = sql!("UPDATE alerts SET due_at = ?, attempts = attempts + 1 WHERE name = (", until)
            .and(due())
            .and(sql!(") AND due_at <= ? RETURNING name, attempts, body", now));
        let rows = self.db.write(take).await?;
        rows.first()
            .map(|row| Ok(Alert { name: row.get(0)?, attempts: row.get::<i64>(1)? as u32, body: row.get(2)? }))
            .transpose()
    }

    /// With no time, it is done with.
    pub async fn reschedule_alert(&self, name: &str, due_at: Option<Time>) -> Result<()> {
        let change = match due_at {
            Some(time) => sql!("UPDATE alerts SET due_at = ? WHERE name = ?", time, name),
            None => sql!("DELETE FROM alerts WHERE name = ?", name),
        };
        self.db.write(change).await.map(drop)
    }

    /// Old claims, alerts that nothing sends, and scores whose turns never came.
    pub async fn forget_leftovers(&self, now: Time) -> Result<()> {
        for (rows, days) in [
            ("FROM claims WHERE at < ?", CLAIM_DAYS),
            ("FROM alerts WHERE due_at < ?", 1.0),
            ("FROM early_scores WHERE at < ?", EARLY_SCORE_DAYS),
        ] {
            let old = || sql!(rows, now.plus_ms(-days * DAY_MS));
            if !self.db.rows(sql!("SELECT 1").and(old()).and(sql!("LIMIT 1"))).await?.is_empty() {
                self.db.write(sql!("DELETE").and(old())).await?;
            }
        }
        Ok(())
    }
}
