//! A run as it is stored, and as it is read: case by case, against a baseline.

use serde::{Deserialize, Serialize};

use super::noise::{self, Pair, Tries};
use crate::{Time, stats::plus};

/// Stored: add fields with defaults, and remove none.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct RunRecord {
    pub id: String,
    pub label: Option<String>,
    pub started_at: Time,
    /// The id of the run that it is compared with.
    pub baseline: Option<String>,
    pub repeat: u32,
    /// Each case's name, and the share of its attempts that must pass.
    pub cases: Vec<(String, f64)>,
    /// What was tried, such as a prompt.
    pub note: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub enum Outcome {
    Passed,
    Failed,
    /// It could not be run or judged, which says nothing about the agent.
    #[default]
    Error,
}

/// One try of one case. Stored: add fields with defaults, and remove none.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Attempt {
    pub case: String,
    /// From 1.
    pub number: u32,
    pub outcome: Outcome,
    pub turn_id: Option<String>,
    /// The turn that a playground run went on from.
    pub original_turn_id: Option<String>,
    /// Why there is no verdict. Of a failure, the turn's scores say what went wrong.
    pub error: Option<String>,
    pub cost_usd: Option<f64>,
    pub judge_cost_usd: Option<f64>,
    pub duration_ms: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub enum Change {
    Worse,
    Better,
    New,
    Same,
}

impl Change {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Worse => "worse",
            Self::Better => "better",
            Self::New => "new",
            Self::Same => "same",
        }
    }

    fn of(has_fallen: bool, has_risen: bool) -> Self {
        match (has_fallen, has_risen) {
            (true, _) => Self::Worse,
            (_, true) => Self::Better,
            _ => Self::Same,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = EvalCase))]
pub struct Case {
    pub name: String,
    pub runs: u32,
    pub passed: u32,
    pub errors: u32,
    pub min_pass_rate: f64,
    pub turn_ids: Vec<String>,
    /// Null without a baseline.
    pub change: Option<Change>,
    pub attempts: Vec<Attempt>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = EvalRun))]
pub struct Run {
    pub id: String,
    pub label: Option<String>,
    pub started_at: Time,
    pub note: Option<String>,
    /// Every attempt has ended.
    pub finished: bool,
    pub repeat: u32,
    pub runs: u32,
    pub passed: u32,
    pub errors: u32,
    pub cost_usd: Option<f64>,
    pub judge_cost_usd: Option<f64>,
    /// The median of its turns.
    pub latency_ms: Option<f64>,
    /// The id of the run that it is compared with.
    pub baseline: Option<String>,
    /// Of all the cases that it shares with its baseline. Null if there are none.
    pub change: Option<Change>,
    pub cases: Vec<Case>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct RunList {
    /// Newest first, without their cases.
    pub runs: Vec<Run>,
}

impl Case {
    pub fn of(name: String, min_pass_rate: f64, mut attempts: Vec<Attempt>) -> Self {
        attempts.sort_by_key(|attempt| attempt.number);
        let count = |outcome| attempts.iter().filter(|attempt| attempt.outcome == outcome).count() as u32;
        Self {
            name,
            runs: attempts.len() as u32,
            passed: count(Outcome::Passed),
            errors: count(Outcome::Error),
            min_pass_rate,
            turn_ids: attempts.iter().filter_map(|attempt| attempt.turn_id.clone()).collect(),
            change: None,
            attempts,
        }
    }

    /// An error is no pass, so it decides only where the other attempts leave the matter open.
    pub fn outcome(&self) -> Outcome {
        let is_enough = |passes: u32| f64::from(passes) >= self.min_pass_rate * f64::from(self.runs) - 1e-9;
        if is_enough(self.passed) && self.errors < self.runs {
            Outcome::Passed
        } else if is_enough(self.passed + self.errors) {
            Outcome::Error
        } else {
            Outcome::Failed
        }
    }

    fn tries(&self) -> Tries {
        Tries { passed: self.passed, failed: self.runs - self.passed - self.errors }
    }
}

impl Run {
    pub fn of(record: RunRecord, attempts: Vec<Attempt>) -> Self {
        let mut run = Self {
            id: record.id,
            label: record.label,
            started_at: record.started_at,
            note: record.note,
            repeat: record.repeat,
            baseline: record.baseline,
            ..Self::default()
        };
        let mut durations = Vec::new();
        let mut by_case = std::collections::HashMap::<String, Vec<Attempt>>::new();
        for attempt in attempts {
            plus(&mut run.cost_usd, attempt.cost_usd);
            plus(&mut run.judge_cost_usd, attempt.judge_cost_usd);
            durations.extend(attempt.duration_ms);
            by_case.entry(attempt.case.clone()).or_default().push(attempt);
        }
        durations.sort_by(f64::total_cmp);
        run.latency_ms = durations.get(durations.len().saturating_sub(1) / 2).copied();
        for (name, min_pass_rate) in record.cases {
            let attempts = by_case.remove(&name).unwrap_or_default();
            let case = Case::of(name, min_pass_rate, attempts);
            run.runs += case.runs;
            run.passed += case.passed;
            run.errors += case.errors;
            run.cases.push(case);
        }
        run.finished = run.cases.iter().all(|case| case.runs >= run.repeat);
        run
    }

    pub fn case(&self, name: &str) -> Option<&Case> {
        self.cases.iter().find(|case| case.name == name)
    }

    pub fn compare_with(&mut self, baseline: &Self) {
        let mut pairs: Vec<Pair> = Vec::new();
        let mut paired = Vec::new();
        for case in &mut self.cases {
            case.change = Some(Change::New);
            if let Some(before) = baseline.case(&case.name).filter(|before| before.runs > before.errors) {
                pairs.push([before.tries(), case.tries()]);
                paired.push(case);
            }
        }
        let reversed: Vec<Pair> = pairs.iter().map(|&[before, after]| [after, before]).collect();
        let changes = noise::cases_that_fell(&pairs).into_iter().zip(noise::cases_that_fell(&reversed));
        for (case, (has_fallen, has_risen)) in paired.into_iter().zip(changes) {
            case.change = Some(Change::of(has_fallen, has_risen));
        }
        self.change = (!pairs.is_empty()).then(|| Change::of(noise::whole_fell(&pairs), noise::whole_fell(&reversed)));
        self.baseline = Some(baseline.id.clone());
    }

    pub fn has_worsened(&self) -> bool {
        self.change == Some(Change::Worse) || self.cases.iter().any(|case| case.change == Some(Change::Worse))
    }
}
