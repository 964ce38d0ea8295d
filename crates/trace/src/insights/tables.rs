//! What Insights lists by name: agents, models, tools, causes of errors, loops, scores and problems.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};

use super::{
    digest::Digest,
    problems::{Case, Cases, problems_of},
};
use crate::{Time, stats::Part};

/// A score with more values than this is a measure, whose values are not listed.
pub(super) const MOST_SCORE_VALUES: usize = 12;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Row {
    pub turns: u64,
    /// The turns in which it failed.
    pub failed_turns: u64,
    pub sum: Part,
}

/// An error cause or a looping tool.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Finding {
    pub name: String,
    pub turns: u64,
    pub times: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ScoreRow {
    pub name: String,
    pub turns: u64,
    /// The turns that have each value, if there are few values.
    pub values: BTreeMap<String, u64>,
}

impl ScoreRow {
    fn add_value(&mut self, value: String, turns: u64) {
        if self.values.len() <= MOST_SCORE_VALUES {
            *self.values.entry(value).or_default() += turns;
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Tables {
    /// Of agents, models and tools.
    pub parts: [HashMap<String, Row>; 3],
    pub errors: HashMap<String, Finding>,
    pub loops: HashMap<String, Finding>,
    pub scores: BTreeMap<String, ScoreRow>,
    /// By the filters that list each one's turns.
    pub problems: HashMap<Vec<(String, String)>, Cases>,
    /// How many each problem's trend has.
    buckets: usize,
}

fn note(findings: &mut HashMap<String, Finding>, name: String, turns: u64, times: u64) {
    let finding = findings.entry(name).or_default();
    finding.turns += turns;
    finding.times += times;
}

fn add_row(table: &mut HashMap<String, Row>, name: String, more: &Row) {
    let row = table.entry(name).or_default();
    row.turns += more.turns;
    row.failed_turns += more.failed_turns;
    row.sum.add(&more.sum);
}

impl Tables {
    pub fn new(buckets: usize) -> Self {
        Self { buckets, ..Self::default() }
    }

    pub fn add(&mut self, mut digest: Digest, bucket: Option<usize>) {
        self.add_scores(&digest);
        let case = Case {
            at: Time::from_micros(digest.started_at),
            bucket,
            release: digest.label("release"),
            user: digest.label("user"),
            cost_usd: digest.total.cost_usd,
        };
        for problem in problems_of(&digest) {
            self.problems.entry(problem.filters.clone()).or_insert_with(|| Cases::of(problem, self.buckets)).add(&case);
        }
        digest.causes.sort_unstable();
        for same in digest.causes.chunk_by(PartialEq::eq) {
            note(&mut self.errors, same[0].clone(), 1, same.len() as u64);
        }
        for (tool, times) in digest.repeated {
            note(&mut self.loops, tool, 1, times.into());
        }
        for (table, parts) in self.parts.iter_mut().zip([digest.agents, digest.models, digest.tools]) {
            for mut part in parts {
                let name = std::mem::take(&mut part.name);
                add_row(table, name, &Row { turns: 1, failed_turns: u64::from(part.errors > 0), sum: part });
            }
        }
    }

    fn add_scores(&mut self, digest: &Digest) {
        let mut scores: Vec<&(String, String)> = digest.scores.iter().collect();
        scores.sort();
        scores.dedup();
        for same_name in scores.chunk_by(|one, other| one.0 == other.0) {
            let row = self.scores.entry(same_name[0].0.clone()).or_default();
            row.turns += 1;
            for (_, value) in same_name {
                row.add_value(value.clone(), 1);
            }
        }
    }

    /// All of `other`'s turns lie in one bucket.
    pub fn merge(&mut self, other: Self, bucket: Option<usize>) {
        for (table, rows) in self.parts.iter_mut().zip(other.parts) {
            for (name, row) in rows {
                add_row(table, name, &row);
            }
        }
        for (findings, more) in [(&mut self.errors, other.errors), (&mut self.loops, other.loops)] {
            for (name, finding) in more {
                note(findings, name, finding.turns, finding.times);
            }
        }
        for (name, more) in other.scores {
            let row = self.scores.entry(name).or_default();
            row.turns += more.turns;
            for (value, turns) in more.values {
                row.add_value(value, turns);
            }
        }
        for (filters, cases) in other.problems {
            self.problems.entry(filters).or_insert_with(|| cases.emptied(self.buckets)).merge(cases, bucket);
        }
    }

    pub fn forget_costs(&mut self) {
        for row in self.parts.iter_mut().flat_map(HashMap::values_mut) {
            row.sum.cost_usd = None;
        }
        for cases in self.problems.values_mut() {
            cases.problem.cost_usd = None;
        }
    }
}
