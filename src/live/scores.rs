//! Scores, which are kept with their turn. One that comes first waits for it.

use trace::{Score, keys::Caller, score::BadScore};

use super::{
    Live, LiveError,
    admit::{Gate, is_valid_id},
    batch::Batch,
    jobs::{Job, Receipt},
};
use crate::store::StoreError;

#[derive(Debug, thiserror::Error)]
pub enum ScoreError {
    #[error(transparent)]
    Bad(#[from] BadScore),
    #[error("that is not a turn's id")]
    NoId,
    #[error("{0}")]
    Rejected(String),
    #[error(transparent)]
    Live(#[from] LiveError),
}

impl Live {
    fn admit_score(&self, turn_id: &str, score: Score) -> Result<Score, ScoreError> {
        if !is_valid_id(turn_id) {
            return Err(ScoreError::NoId);
        }
        let pseudonyms = self.pseudonyms.read().clone();
        Ok(Gate { redactor: &self.rules().redactor, pseudonyms: &pseudonyms }.admit_score(score)?)
    }

    /// Returns the score as it is stored.
    pub async fn score(&self, turn_id: &str, score: Score) -> Result<Score, ScoreError> {
        let score = self.admit_score(turn_id, score)?;
        let receipt = self.commit(Job::Score(vec![(turn_id.into(), score.clone())]), Receipt::default()).await?;
        receipt.reasons.into_iter().next().map_or(Ok(score), |reason| Err(ScoreError::Rejected(reason)))
    }

    /// A bad score is refused alone, and named in the receipt.
    pub async fn score_all(&self, scores: Vec<(String, Score)>) -> Result<Receipt, LiveError> {
        let mut receipt = Receipt::default();
        let mut admitted = Vec::new();
        for (turn_id, score) in scores {
            match self.admit_score(&turn_id, score) {
                Ok(score) => admitted.push((turn_id, score)),
                Err(cause) => receipt.reject(cause.to_string()),
            }
        }
        if admitted.is_empty() { Ok(receipt) } else { self.commit(Job::Score(admitted), receipt).await }
    }

    /// Returns false if the turn has no such score.
    pub async fn unscore(&self, turn_id: &str, score_id: &str) -> Result<bool, LiveError> {
        let job = Job::Unscore { turn_id: turn_id.into(), score_id: score_id.into() };
        Ok(!self.commit(job, Receipt::default()).await?.refused)
    }
}

impl Batch<'_> {
    pub async fn score(
        &mut self,
        caller: &Caller,
        scores: Vec<(String, Score)>,
        receipt: &mut Receipt,
    ) -> Result<(), StoreError> {
        for (turn_id, score) in scores {
            let is_kept = match self.turns.get_mut(&turn_id).filter(|turn| turn.state.span_count() > 0) {
                Some(turn) if !turn.is_reached_by(caller) => {
                    receipt.reject_foreign(&turn_id);
                    continue;
                }
                Some(turn) => score.add_to(&mut turn.state.head.scores).is_ok(),
                None => self.writing.keep_early_score(&turn_id, caller.project.as_deref(), &score, self.now).await?,
            };
            if !is_kept {
                receipt.reject(BadScore::TooMany.to_string());
            }
        }
        Ok(())
    }

    pub fn unscore(&mut self, caller: &Caller, turn_id: &str, score_id: &str) -> bool {
        let Some(turn) = self.turn_of(caller, turn_id) else { return false };
        let scores = &mut turn.state.head.scores;
        scores.iter().position(|score| score.id == score_id).map(|at| scores.remove(at)).is_some()
    }

    pub async fn take_early_scores(&mut self) -> Result<(), StoreError> {
        let new = self.turns.iter().filter(|(_, turn)| turn.row.span_count == 0 && turn.state.span_count() > 0);
        let scores = self.writing.take_early_scores(new.map(|(id, _)| id.as_str()).collect()).await?;
        for (turn_id, project, score) in scores {
            self.score(&Caller { project, ..Caller::OWNER }, vec![(turn_id, score)], &mut Receipt::default()).await?;
        }
        Ok(())
    }
}
