//! Adds digests and rollups up one at a time, so that memory grows by only a few bytes with each.

use std::{
    collections::{BTreeMap, HashMap},
    ops::Range,
};

use serde::{Deserialize, Serialize};

use super::{
    digest::Digest,
    jumps::{self, Course},
    period::{Period, Sums},
    problems::{Case, Cases, Problem, ProblemKind},
    rollup::Rollup,
    tables::{Finding, MOST_SCORE_VALUES, Row, ScoreRow, Tables},
};
use crate::{Time, format, stats::Part};

const MOST_ROWS: usize = 2_000;
const MOST_BUCKETS: i64 = 60;
const BUCKET_MINUTES: [i64; 9] = [1, 5, 15, 30, 60, 180, 360, 720, 1_440];
const MINUTE: i64 = 60_000_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Insights {
    pub total: Period,
    /// The costs are at the demo rate. Where there is any real cost, those at the demo rate are left out.
    pub simulated: bool,
    /// The percentiles are within 1%, and not exact.
    pub rounded: bool,
    pub problems: Vec<Problem>,
    pub buckets: Vec<Period>,
    /// With `group_by`, the largest first.
    pub groups: Vec<Period>,
    pub agents: Vec<Row>,
    pub models: Vec<Row>,
    pub tools: Vec<Row>,
    pub errors: Vec<Finding>,
    pub loops: Vec<Finding>,
    pub scores: Vec<ScoreRow>,
    pub warnings: Vec<String>,
}

/// What finding a jump needs of a turn. Names are positions in the tally's list of them.
struct Sample {
    at: Time,
    duration_ms: Option<f64>,
    cost_usd: Option<f64>,
    release: Option<u32>,
    user: Option<u32>,
}

struct Measure {
    title: &'static str,
    filter: &'static str,
    of: fn(&Sample) -> Option<f64>,
    show: fn(Option<f64>) -> String,
    /// A smaller rise is nobody's problem.
    least_rise: f64,
}

const MEASURES: [Measure; 2] = [
    Measure {
        title: "Latency",
        filter: "duration_ms",
        of: |it| it.duration_ms,
        show: format::duration,
        least_rise: 100.0,
    },
    Measure { title: "Cost", filter: "cost_usd", of: |it| it.cost_usd, show: format::usd, least_rise: 0.0001 },
];

#[derive(Default)]
pub struct Tally {
    total: Sums,
    buckets: Vec<Sums>,
    first: i64,
    width: i64,
    group_by: Option<String>,
    groups: HashMap<Option<String>, Sums>,
    has_simulated_cost: bool,
    has_real_cost: bool,
    tables: Tables,
    samples: BTreeMap<Option<String>, Vec<Sample>>,
    names: HashMap<String, u32>,
    has_rollups: bool,
    /// By project, the durations and the costs of the turns that came in rollups.
    courses: BTreeMap<Option<String>, (Course, Course)>,
}

impl Tally {
    /// Buckets start on round times in the reader's zone, which is `utc_offset_minutes` ahead of UTC.
    pub fn new(from: Time, to: Time, utc_offset_minutes: i64, group_by: Option<String>) -> Self {
        let range = (to.micros() - from.micros()).max(1);
        let whole_days = (range / (MOST_BUCKETS * 1_440 * MINUTE) + 1) * 1_440;
        let width =
            BUCKET_MINUTES.into_iter().find(|m| range / (m * MINUTE) < MOST_BUCKETS).unwrap_or(whole_days) * MINUTE;
        let first =
            from.micros() - (from.micros() + utc_offset_minutes.clamp(-1_440, 1_440) * MINUTE).rem_euclid(width);
        let bucket =
            |start: i64| Sums::over(Time::from_micros(start).max(from), Time::from_micros(start + width).min(to));
        let buckets: Vec<Sums> = (first..from.micros() + range).step_by(width as usize).map(bucket).collect();
        Self {
            total: Sums::over(from, to),
            tables: Tables::new(buckets.len()),
            buckets,
            first,
            width,
            group_by,
            ..Self::default()
        }
    }

    /// The times of the buckets, which no rollup may cross. `None` if the turns must be added one by one.
    pub fn periods_for_rollups(&self) -> Option<Vec<Range<i64>>> {
        let period = |sums: &Sums| sums.period.from.micros()..sums.period.to.micros();
        self.group_by.is_none().then(|| self.buckets.iter().map(period).collect())
    }

    fn bucket_of(&self, at: Time) -> Option<usize> {
        usize::try_from((at.micros() - self.first) / self.width).ok().filter(|&bucket| bucket < self.buckets.len())
    }

    pub fn add(&mut self, mut digest: Digest) {
        if !self.takes_cost(digest.simulated, digest.total.cost_usd) {
            digest.forget_costs();
        }
        let at = Time::from_micros(digest.started_at);
        let bucket = self.bucket_of(at);
        self.total.add(&digest);
        if let Some(bucket) = bucket {
            self.buckets[bucket].add(&digest);
        }
        self.add_to_groups(&digest, at);
        self.add_sample(&digest, at);
        self.tables.add(digest, bucket);
    }

    /// It starts at that time, and lies within one of the [`Self::periods_for_rollups`].
    pub fn add_rollup(&mut self, start: Time, rollup: Rollup) {
        self.has_rollups = true;
        let bucket = self.bucket_of(start);
        for (source, mut share) in rollup.0 {
            if !self.takes_cost(source.simulated, share.sums.period.cost_usd) {
                share.forget_costs();
            }
            self.total.merge(&share.sums);
            if let Some(bucket) = bucket {
                self.buckets[bucket].merge(&share.sums);
            }
            self.tables.merge(share.tables, bucket);
            let (durations, costs) = self.courses.entry(source.project).or_default();
            durations.merge(share.durations);
            costs.merge(share.costs);
        }
    }

    /// Real and simulated money are kept apart. At the first real cost, all that has been added up so far is dropped.
    fn takes_cost(&mut self, is_simulated: bool, cost_usd: Option<f64>) -> bool {
        self.has_simulated_cost |= is_simulated;
        if !is_simulated && !self.has_real_cost && cost_usd > Some(0.0) {
            self.has_real_cost = true;
            if self.has_simulated_cost {
                self.forget_costs();
            }
        }
        !(is_simulated && self.has_real_cost)
    }

    fn forget_costs(&mut self) {
        for sums in self.buckets.iter_mut().chain(self.groups.values_mut()).chain([&mut self.total]) {
            sums.period.cost_usd = None;
        }
        self.tables.forget_costs();
        self.samples.values_mut().flatten().for_each(|sample| sample.cost_usd = None);
        self.courses.values_mut().for_each(|(_, costs)| *costs = Course::default());
    }

    fn add_to_groups(&mut self, digest: &Digest, at: Time) {
        let Some(key) = &self.group_by else { return };
        let labels = digest
            .all_labels()
            .into_iter()
            .filter(|(name, value)| name == key && !(key == "flag" && value.contains(':')));
        let mut names: Vec<Option<String>> = labels.map(|(_, value)| Some(value.to_owned())).collect();
        if names.is_empty() {
            names.push(None);
        }
        for name in names {
            let group = self.groups.entry(name).or_insert_with(|| Sums::over(at, at));
            group.period.from = group.period.from.min(at);
            group.period.to = group.period.to.max(at);
            group.add(digest);
        }
    }

    fn add_sample(&mut self, digest: &Digest, at: Time) {
        let mut position = |name: &str| match self.names.get(name) {
            Some(&known) => known,
            None => {
                let next = self.names.len() as u32;
                *self.names.entry(name.into()).or_insert(next)
            }
        };
        let release = digest.label("release").map(&mut position);
        let user = digest.label("user").map(&mut position);
        let sample = Sample { at, duration_ms: digest.duration_ms, cost_usd: digest.total.cost_usd, release, user };
        self.samples.entry(digest.label("project").map(Into::into)).or_default().push(sample);
    }

    /// Only single turns show when a jump came, and whom it hit. If this is true, they must be added up instead.
    /// Call it last, since it uses up what jumps are found in.
    pub fn rollups_may_hide_a_jump(&mut self) -> bool {
        for (project, samples) in std::mem::take(&mut self.samples) {
            let (durations, costs) = self.courses.entry(project).or_default();
            for sample in samples {
                durations.add(sample.at.micros(), sample.duration_ms);
                costs.add(sample.at.micros(), sample.cost_usd);
            }
        }
        std::mem::take(&mut self.courses)
            .into_values()
            .any(|(durations, costs)| durations.may_jump() || costs.may_jump())
    }

    fn jumps(&mut self) -> Vec<Problem> {
        self.samples.values_mut().for_each(|samples| samples.sort_by_key(|sample| sample.at));
        let mut names = vec![""; self.names.len()];
        for (name, &position) in &self.names {
            names[position as usize] = name;
        }
        let of_project = |(project, samples): (&Option<String>, &Vec<Sample>)| {
            MEASURES
                .iter()
                .filter_map(|measure| self.jump(project.as_deref(), samples, measure, &names))
                .collect::<Vec<_>>()
        };
        self.samples.iter().flat_map(of_project).collect()
    }

    /// Its turns are those since then that lie nearer the new level than the old.
    fn jump(&self, project: Option<&str>, samples: &[Sample], measure: &Measure, names: &[&str]) -> Option<Problem> {
        let (times, values): (Vec<Time>, Vec<f64>) =
            samples.iter().filter_map(|it| Some((it.at, (measure.of)(it).filter(|&value| value > 0.0)?))).unzip();
        let jump = jumps::find(&values).filter(|jump| jump.median_after - jump.median_before >= measure.least_rise)?;
        let since = times[jump.at];
        let limit: f64 = format!("{:.2e}", (jump.median_before * jump.median_after).sqrt()).parse().ok()?;
        let [before, after] = [jump.median_before, jump.median_after].map(|median| (measure.show)(Some(median)));
        let place = project.map(|name| format!(" in {name}")).unwrap_or_default();
        let filters = [
            project.map_or(("lacks", "project".into()), |name| ("project", name.into())),
            ("from", since.to_string()),
            (measure.filter, format!(">{limit}")),
        ];
        let problem = Problem {
            kind: ProblemKind::Jump,
            title: format!("{}{place} rose from {before} to {after} a turn", measure.title),
            filters: filters.map(|(key, value)| (key.into(), value)).into(),
            ..Problem::default()
        };
        let mut cases = Cases::of(problem, self.buckets.len());
        for sample in samples.iter().filter(|sample| sample.at >= since && (measure.of)(sample) > Some(limit)) {
            let [release, user] = [sample.release, sample.user].map(|position| position.map(|at| names[at as usize]));
            cases.add(&Case {
                at: sample.at,
                bucket: self.bucket_of(sample.at),
                release,
                user,
                cost_usd: sample.cost_usd,
            });
        }
        Some(cases.finish())
    }

    pub fn finish(mut self) -> Insights {
        let mut problems = self.jumps();
        problems.extend(self.tables.problems.into_values().map(Cases::finish));
        let mut warnings = Vec::new();
        let [agents, models, tools] = self.tables.parts.map(|table| {
            let rows = table.into_iter().map(|(name, row)| Row { sum: Part { name, ..row.sum }, ..row });
            largest(rows.collect(), |row| (row.sum.api_calls, &row.sum.name), "names", &mut warnings)
        });
        let [errors, loops] = [self.tables.errors, self.tables.loops].map(|findings| {
            let rows = findings.into_iter().map(|(name, finding)| Finding { name, ..finding });
            largest(rows.collect(), |row| (row.turns, &row.name), "causes", &mut Vec::new())
        });
        let groups = self.groups.into_iter().map(|(name, sums)| Period { name, ..sums.finish() }).collect();
        let score = |(name, row): (String, ScoreRow)| ScoreRow {
            name,
            turns: row.turns,
            values: if row.values.len() > MOST_SCORE_VALUES { BTreeMap::new() } else { row.values },
        };
        if self.has_simulated_cost && self.has_real_cost {
            warnings.push("The demo model's simulated costs are left out.".into());
        }
        Insights {
            total: self.total.finish(),
            simulated: self.has_simulated_cost && !self.has_real_cost,
            rounded: self.has_rollups,
            problems: largest(problems, |problem| (problem.turns, &problem.title), "problems", &mut warnings),
            buckets: self.buckets.into_iter().map(Sums::finish).collect(),
            groups: largest(
                groups,
                |group| (group.turns, group.name.as_deref().unwrap_or_default()),
                "groups",
                &mut warnings,
            ),
            agents,
            models,
            tools,
            errors,
            loops,
            scores: self.tables.scores.into_iter().take(MOST_ROWS).map(score).collect(),
            warnings,
        }
    }
}

/// The largest first, and equal ones by name.
fn largest<T>(mut rows: Vec<T>, key: fn(&T) -> (u64, &str), what: &str, warnings: &mut Vec<String>) -> Vec<T> {
    rows.sort_by(|one, other| key(other).0.cmp(&key(one).0).then_with(|| key(one).1.cmp(key(other).1)));
    if rows.len() > MOST_ROWS {
        warnings
            .push(format!("Of {} {what}, only the largest 2,000 are listed.", format::number(Some(rows.len() as u64))));
        rows.truncate(MOST_ROWS);
    }
    rows
}
