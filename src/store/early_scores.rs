//! Scores that came before their turns.

use trace::{Score, Time, score::MOST_SCORES};

use super::{
    Result, Writing,
    db::{OnConflict, sql},
    tables::EarlyScoreRecord,
};

impl Writing {
    /// Returns false if the turn would have too many.
    pub async fn keep_early_score(
        &mut self,
        turn_id: &str,
        project: Option<&str>,
        score: &Score,
        now: Time,
    ) -> Result<bool> {
        let count = "SELECT COUNT(*) FROM early_scores WHERE turn_id = ? AND COALESCE(project, '') = ?";
        let waiting = self.db.number(sql!(count, turn_id, project.unwrap_or_default())).await?;
        if waiting >= Some(MOST_SCORES as i64) {
            return Ok(false);
        }
        let record = EarlyScoreRecord {
            turn_id: turn_id.into(),
            project: project.map(Into::into),
            at: now,
            body: serde_json::to_string(score)?,
        };
        self.db.put([record], OnConflict::Keep).await?;
        Ok(true)
    }

    /// Each with the id of its turn, and the project of the key that gave it.
    pub async fn take_early_scores(&mut self, turn_ids: Vec<&str>) -> Result<Vec<(String, Option<String>, Score)>> {
        if turn_ids.is_empty() || self.db.number(sql!("SELECT at FROM early_scores LIMIT 1")).await?.is_none() {
            return Ok(Vec::new());
        }
        let ids = turn_ids.into_iter().map(Into::into).collect();
        let rows = self
            .db
            .rows_in("DELETE FROM early_scores WHERE turn_id IN", ids, "RETURNING turn_id, project, body")
            .await?;
        rows.iter().map(|row| Ok((row.get(0)?, row.get(1)?, serde_json::from_str(row.get(2)?)?))).collect()
    }
}
