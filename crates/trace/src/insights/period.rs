//! The sums over some turns: all of them, those of one bar of a chart, or those of one group.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::{
    digest::Digest,
    spread::{Percentiles, Spread},
};
use crate::{Time, hash, stats::plus};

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

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Sums {
    pub period: Period,
    users: HashSet<u64>,
    latencies: Spread,
    ttfts: Spread,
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
        self.latencies.add(digest.duration_ms.map(|ms| ms as f32));
        self.ttfts.add(digest.ttft_ms.iter().copied());
        for (name, value) in &digest.scores {
            if let Some(number) = value.parse().ok().filter(|number: &f64| number.is_finite()) {
                self.add_score(name, 1, number);
            }
        }
    }

    pub fn merge(&mut self, other: &Self) {
        let (period, more) = (&mut self.period, &other.period);
        period.turns += more.turns;
        period.failed_turns += more.failed_turns;
        period.turns_with_failed_steps += more.turns_with_failed_steps;
        period.flagged_turns += more.flagged_turns;
        period.unpriced_calls += more.unpriced_calls;
        plus(&mut period.input_tokens, more.input_tokens);
        plus(&mut period.output_tokens, more.output_tokens);
        plus(&mut period.cost_usd, more.cost_usd);
        plus(&mut period.credits, more.credits);
        self.users.extend(&other.users);
        self.latencies.merge(&other.latencies);
        self.ttfts.merge(&other.ttfts);
        for score in &more.scores {
            self.add_score(&score.name, score.count, score.mean);
        }
    }

    pub fn round_durations(&mut self) {
        self.latencies.round();
        self.ttfts.round();
    }

    fn add_score(&mut self, name: &str, count: u64, mean: f64) {
        let scores = &mut self.period.scores;
        match scores.binary_search_by(|known| known.name.as_str().cmp(name)) {
            Ok(at) => {
                let score = &mut scores[at];
                score.count += count;
                score.mean += (mean - score.mean) * count as f64 / score.count as f64;
            }
            Err(at) if scores.len() < MOST_SCORE_NAMES => {
                scores.insert(at, ScoreMean { name: name.into(), count, mean })
            }
            Err(_) => {}
        }
    }

    pub fn finish(self) -> Period {
        Period {
            users: self.users.len() as u64,
            latency_ms: self.latencies.percentiles(),
            ttft_ms: self.ttfts.percentiles(),
            ..self.period
        }
    }
}

impl Period {
    pub fn mean_of(&self, score: &str) -> Option<f64> {
        self.scores.iter().find(|known| known.name == score).map(|known| known.mean)
    }
}
