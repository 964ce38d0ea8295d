//! Stored test runs.

use trace::{
    TurnFilter,
    evals::{Attempt, Run, RunRecord},
};

use super::Live;
use crate::store::StoreError;

type Result<T> = std::result::Result<T, StoreError>;

const MOST_LISTED: usize = 200;
const ALL: usize = i32::MAX as usize;

impl Live {
    pub async fn put_run(&self, mut record: RunRecord) -> Result<()> {
        self.rules().redactor.optional_text(&mut record.note);
        self.store.put_run(&record).await
    }

    /// Returns false if there is no such run.
    pub async fn put_attempt(&self, run_id: &str, mut attempt: Attempt) -> Result<bool> {
        self.rules().redactor.optional_text(&mut attempt.error);
        self.store.put_attempt(run_id, &attempt).await
    }

    /// Of all runs, or of those with this label.
    pub async fn run_ids(&self, label: Option<&str>) -> Result<Vec<String>> {
        self.store.run_ids(label, ALL).await
    }

    pub async fn stored_run(&self, id: &str) -> Result<Option<(RunRecord, Vec<Attempt>)>> {
        self.store.run(id).await
    }

    pub async fn run_project(&self, id: &str) -> Result<Option<String>> {
        self.store.run_project(id).await
    }

    async fn run_by_id(&self, id: &str) -> Result<Option<Run>> {
        Ok(self.store.run(id).await?.map(|(record, attempts)| Run::of(record, attempts)))
    }

    /// The run with this id, or the newest with this label. It is set against `baseline`, or else against its own.
    pub async fn run(&self, name: &str, baseline: Option<&Run>) -> Result<Option<Run>> {
        let Some(id) = self.store.run_ids(Some(name), 1).await?.pop() else { return Ok(None) };
        let Some(mut run) = self.run_by_id(&id).await? else { return Ok(None) };
        let own = match run.baseline.as_ref().filter(|_| baseline.is_none()) {
            Some(id) => self.run_by_id(id).await?,
            None => None,
        };
        if let Some(baseline) = baseline.or(own.as_ref()).filter(|baseline| baseline.id != id) {
            run.compare_with(baseline);
        }
        Ok(Some(run))
    }

    /// A run that was cut short is no baseline, so an earlier one of that label stands in.
    pub async fn finished_run(&self, name: &str) -> Result<Option<Run>> {
        for id in self.store.run_ids(Some(name), MOST_LISTED).await? {
            if let Some(run) = self.run_by_id(&id).await?.filter(|run| run.finished) {
                return Ok(Some(run));
            }
        }
        Ok(None)
    }

    /// Newest first.
    pub async fn runs(&self) -> Result<Vec<Run>> {
        let mut runs = Vec::new();
        for id in self.store.run_ids(None, MOST_LISTED).await? {
            runs.extend(self.run(&id, None).await?.map(|run| Run { cases: Vec::new(), ..run }));
        }
        Ok(runs)
    }

    /// The run with this id, or all with this label, and their turns. Returns how many turns, if there was a run.
    pub async fn delete_runs(&self, name: &str) -> Result<Option<usize>> {
        let mut deleted = None;
        for id in self.store.run_ids(Some(name), ALL).await? {
            let Run { cases, label, .. } = self.run_by_id(&id).await?.unwrap_or_default();
            let count = deleted.get_or_insert(0);
            *count += self.delete_test_turns(cases.into_iter().flat_map(|case| case.turn_ids).collect()).await?;
            self.store.delete_run(&id).await?;
            if let Some(label) = label {
                *count += self.delete_strays(label).await?;
            }
        }
        Ok(deleted)
    }

    /// A crash leaves turns that no attempt names. They go with the last run of their label.
    async fn delete_strays(&self, label: String) -> Result<usize> {
        if self.has_run(&label).await? {
            return Ok(0);
        }
        let strays =
            self.turns(&TurnFilter { run: Some(label), limit: Some(1_000), ..TurnFilter::default() }).await?.turns;
        self.delete_test_turns(
            strays.into_iter().filter(|turn| turn.status.is_finished()).map(|turn| turn.id).collect(),
        )
        .await
    }

    /// Those among them that belong to no test run stay.
    pub async fn delete_test_turns(&self, ids: Vec<String>) -> Result<usize> {
        let mut of_tests = Vec::new();
        for id in ids {
            if self.listed_turn(&id).await?.is_some_and(|turn| turn.test_run.is_some()) {
                of_tests.push(id);
            }
        }
        self.delete_for_good(&of_tests).await
    }

    pub async fn has_run(&self, id: &str) -> Result<bool> {
        Ok(!self.store.run_ids(Some(id), 1).await?.is_empty())
    }
}
