//! The sums over some turns: all of them, those of one bar of a chart, or those of one group.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::digest::Digest;
use crate::{Time, hash, stats::plus};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Percentiles {
    pub p50: Option<f64>,
    pub p95: Option<f64>,
}

impl Percentiles {
    /// By nearest rank, so each is a value that occurred.
    fn of(values: &mut [f32]) -> Self {
        let mut rank = |percent: usize| {
            let at = (values.len() * percent).div_ceil(100).checked_sub(1)?;
            Some((f64::from(*values.select_nth_unstable_by(at, f32::total_cmp).1) * 1e3).round() / 1e3)
        };
        Self { p50: rank(50), p95: rank(95) }
    }
}

/// Of a score's values that are numbers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ScoreMean {
    pub name: String,
    pub count: u64,
    pub mean: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Period {
    /// Of a group: the value that its turns share, or null for those that have none.
    pub name: Option<String>,
    pub from: Time,
    pub to: Time,
    pub turns: u64,
    pub users: u64,
    pub failed_turns: u64,
    pub turns_with_failed_steps: u64,
    pub flagged_turns: u64,
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
    pub cost_usd: Option<f64>,
    pub credits: Option<f64>,
    pub unpriced_calls: u64,
    pub latency_ms: Percentiles,
    pub ttft_ms: Percentiles,
    pub scores: Vec<ScoreMean>,
}

const MOST_SCORE_NAMES: usize = 100;

#[derive(Default)]
pub(super) struct Sums {
    pub period: Period,
    users: HashSet<u64>,
    latencies: Vec<f32>,
    ttfts: Vec<f32>,
}

impl Sums {
    pub fn over(from: Time, to: Time) -> Self {
        Self { period: Period { from, to, ..Period::default() }, ..Self::default() }
    }

    pub fn add(&mut self, digest: &Digest) {
        let period = &mut self.period;
        let total = &digest.total;
        period.turns += 1;
        period.failed_turns += u64::from(digest.failed);
        period.turns_with_failed_steps += u64::from(total.errors > 0);
        period.flagged_turns += u64::from(!digest.flags.is_empty());
        period.unpriced_calls += total.unpriced_calls;
        plus(&mut period.input_tokens, total.input_tokens);
        plus(&mut period.output_tokens, total.output_tokens);
        plus(&mut period.cost_usd, total.cost_usd);
        plus(&mut period.credits, total.credits);
        self.users.extend(digest.label("user").map(|user| hash::of([user])));
        self.latencies.extend(digest.duration_ms.map(|ms| ms as f32));
        self.ttfts.extend(&digest.ttft_ms);
        for (name, value) in &digest.scores {
            if let Some(number) = value.parse().ok().filter(|number: &f64| number.is_finite()) {
                self.add_score(name, number);
            }
        }
    }

    fn add_score(&mut self, name: &str, number: f64) {
        let scores = &mut self.period.scores;
        match scores.binary_search_by(|known| known.name.as_str().cmp(name)) {
            Ok(at) => {
                let score = &mut scores[at];
                score.count += 1;
                score.mean += (number - score.mean) / score.count as f64;
            }
            Err(at) if scores.len() < MOST_SCORE_NAMES => {
                scores.insert(at, ScoreMean { name: name.into(), count: 1, mean: number })
            }
            Err(_) => {}
        }
    }

    pub fn finish(mut self) -> Period {
        Period {
            users: self.users.len() as u64,
            latency_ms: Percentiles::of(&mut self.latencies),
            ttft_ms: Percentiles::of(&mut self.ttfts),
            ..self.period
        }
    }
}

impl Period {
    pub fn mean_of(&self, score: &str) -> Option<f64> {
        self.scores.iter().find(|known| known.name == score).map(|known| known.mean)
    }
}
