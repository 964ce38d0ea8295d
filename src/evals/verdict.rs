//! What came of one try of one case.

use trace::{
    Kind, Origin, Score, Span, SpanDetail, Status, Turn,
    evals::{Attempt, Outcome},
    format,
    gist::Gave,
    shorten,
    stats::plus,
};

use super::judge::judge;
use crate::{agent::Host, config::Model, live::now, refusal::Refusal};

const LONGEST_REPORT: usize = 9_000;

#[derive(Clone, Default)]
pub struct Verdict {
    /// One for each expectation that was not met. Lines that start with `-` are expected, and with `+` actual.
    pub failures: Vec<String>,
    /// Why something could not be run or judged.
    pub errors: Vec<String>,
    /// What a reader should know, whether or not it passed.
    pub notes: Vec<String>,
    pub turn: Option<Turn>,
    judge_cost_usd: Option<f64>,
}

/// Why the turn says nothing about its agent: its model, or the remote agent itself, gave no answer.
pub(super) fn outage(turn: &Turn, spans: &[SpanDetail]) -> Option<String> {
    let calls = spans.iter().map(|detail| &detail.span).filter(|span| span.kind == Kind::Llm);
    // A reply that was cut off, refused or filtered is an answer.
    let is_unanswered = |call: &Span| {
        call.status == Status::Error
            && call.usage.is_none()
            && call.output_preview.is_none()
            && call.gist.gave != Gave::CutReply
    };
    let has_model_failed = calls.max_by_key(|span| span.order()).is_some_and(is_unanswered);
    let never_began = turn.origin == Origin::Remote && spans.len() <= 1;
    let error = turn.error.as_ref().filter(|_| turn.status == Status::Error && (has_model_failed || never_began))?;
    Some(format!("no verdict: {error}"))
}

impl Verdict {
    pub fn of_turn(turn: Turn) -> Self {
        Self { turn: Some(turn), ..Self::default() }
    }

    pub fn of_error(error: impl ToString) -> Self {
        Self { errors: vec![error.to_string()], ..Self::default() }
    }

    /// An expectation that was not met is a failure, whatever else could not be checked.
    pub fn outcome(&self) -> Outcome {
        match (self.failures.is_empty(), self.errors.is_empty()) {
            (false, _) => Outcome::Failed,
            (true, false) => Outcome::Error,
            (true, true) => Outcome::Passed,
        }
    }

    pub fn report(&self) -> String {
        let notes = self.notes.iter().map(|note| format!("note: {note}"));
        self.failures.iter().chain(&self.errors).cloned().chain(notes).collect::<Vec<_>>().join("\n")
    }

    pub fn attempt(&self, case: &str, number: u32) -> Attempt {
        let turn = self.turn.as_ref();
        Attempt {
            case: case.into(),
            number,
            outcome: self.outcome(),
            turn_id: turn.map(|turn| turn.id.clone()),
            original_turn_id: turn.and_then(|turn| turn.forked_from.clone()),
            error: self.errors.first().map(|error| shorten(error, 1_000)),
            cost_usd: turn.and_then(|turn| turn.cost_usd),
            judge_cost_usd: self.judge_cost_usd,
            duration_ms: turn.and_then(|turn| turn.duration_ms),
        }
    }

    /// Has each statement judged, and keeps each ruling as a score of the turn.
    pub(super) async fn add_judgements(
        &mut self,
        host: &Host,
        model: &Model,
        statements: &[String],
        spans: &[SpanDetail],
    ) -> Result<(), Refusal> {
        let Some(turn) = &self.turn else { return Ok(()) };
        for statement in statements {
            let judged = judge(host, model, statement, turn, spans).await;
            plus(&mut self.judge_cost_usd, judged.cost_usd);
            let cost = judged.cost_usd.map_or("cost unknown".into(), |usd| format::usd(Some(usd)));
            let score = host.live.score(&turn.id, judged.as_score(statement)).await?;
            let said = score.comment.unwrap_or_default();
            match judged.ruling {
                Ok(ruling) if ruling.pass => self.notes.push(format!("judged true ({cost}): {statement} {said}")),
                Ok(_) => self.failures.push(format!("judge ({cost}):\n- {statement}\n+ {said}")),
                Err(_) => self.errors.push(format!("{said} ({cost}), for: {statement}")),
            }
        }
        Ok(())
    }

    /// So that whoever opens the turn sees why it failed.
    pub(super) async fn keep_on_turn(&self, host: &Host) -> Result<(), Refusal> {
        let Some(turn) = &self.turn else { return Ok(()) };
        let value = match self.outcome() {
            Outcome::Passed => "passed",
            Outcome::Failed => "failed",
            Outcome::Error => "error",
        };
        let unjudged: Vec<&str> = self
            .failures
            .iter()
            .chain(&self.errors)
            .map(String::as_str)
            .filter(|failure| !failure.starts_with("judge ("))
            .collect();
        let comment = Some(shorten(&unjudged.join("\n"), LONGEST_REPORT));
        host.live
            .score(
                &turn.id,
                Score { name: "test".into(), value: Some(value.into()), comment, at: now(), ..Score::default() },
            )
            .await?;
        Ok(())
    }
}
