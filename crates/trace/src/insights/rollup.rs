//! The digests of a stretch of time, added up beforehand.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{digest::Digest, jumps::Course, period::Sums, tables::Tables};

/// Stored in a positional encoding. A change of anything in it needs a migration that has every rollup made again.
#[derive(Default, Serialize, Deserialize)]
pub struct Rollup(pub(super) BTreeMap<Source, Share>);

/// What a reader may want left out.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Source {
    pub project: Option<String>,
    pub simulated: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Share {
    pub sums: Sums,
    pub tables: Tables,
    pub durations: Course,
    pub costs: Course,
}

impl Share {
    pub fn forget_costs(&mut self) {
        self.sums.period.cost_usd = None;
        self.tables.forget_costs();
        self.costs = Course::default();
    }
}

impl Rollup {
    pub fn add(&mut self, digest: Digest) {
        let source = Source { project: digest.label("project").map(Into::into), simulated: digest.simulated };
        let share = self.0.entry(source).or_default();
        share.sums.add(&digest);
        share.durations.add(digest.started_at, digest.duration_ms);
        share.costs.add(digest.started_at, digest.total.cost_usd);
        share.tables.add(digest, None);
    }

    pub fn merge(&mut self, other: Self) {
        for (source, more) in other.0 {
            let share = self.0.entry(source).or_default();
            share.sums.merge(&more.sums);
            share.durations.merge(more.durations);
            share.costs.merge(more.costs);
            share.tables.merge(more.tables, None);
        }
    }

    /// Gives up what it knows of single turns.
    pub fn shrink(&mut self) {
        for share in self.0.values_mut() {
            share.sums.round_durations();
            share.durations.shrink();
            share.costs.shrink();
        }
    }

    pub fn keep_project(&mut self, project: &str) {
        self.0.retain(|source, _| source.project.as_deref() == Some(project));
    }

    pub fn turns(&self) -> u64 {
        self.0.values().map(|share| share.sums.period.turns).sum()
    }
}
