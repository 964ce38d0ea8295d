//! Adds digests up one at a time, so that memory grows by only a few bytes with each.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};

use super::{
    digest::Digest,
    jumps,
    period::{Period, Sums},
    problems::{Case, Cases, Problem, ProblemKind, problems_of},
};
use crate::{Time, format, stats::Part};

const MOST_ROWS: usize = 2_000;
/// A score with more values than this is a measure, whose values are not listed.
const MOST_SCORE_VALUES: usize = 12;
const MOST_BUCKETS: i64 = 60;
const BUCKET_MINUTES: [i64; 9] = [1, 5, 15, 30, 60, 180, 360, 720, 1_440];
const MINUTE: i64 = 60_000_000;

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

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Insights {
    pub total: Period,
    /// The costs are at the demo rate. Where there is any real cost, those at the demo rate are left out.
    pub simulated: bool,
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
    tables: [HashMap<String, Row>; 3],
    errors: HashMap<String, Finding>,
    loops: HashMap<String, Finding>,
    scores: BTreeMap<String, ScoreRow>,
    problems: HashMap<String, Cases>,
    samples: BTreeMap<Option<String>, Vec<Sample>>,
    names: HashMap<String, u32>,
}

fn note(findings: &mut HashMap<String, Finding>, name: &str, times: u64) {
    let finding = findings.entry(name.into()).or_default();
    finding.turns += 1;
    finding.times += times;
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
        Self {
            total: Sums::over(from, to),
            buckets: (first..from.micros() + range).step_by(width as usize).map(bucket).collect(),
            first,
            width,
            group_by,
            ..Self::default()
        }
    }

    fn bucket_of(&self, at: Time) -> Option<usize> {
        usize::try_from((at.micros() - self.first) / self.width).ok().filter(|&bucket| bucket < self.buckets.len())
    }

    pub fn add(&mut self, mut digest: Digest) {
        self.keep_real_money_apart(&mut digest);
        let at = Time::from_micros(digest.started_at);
        let bucket = self.bucket_of(at);
        self.total.add(&digest);
        if let Some(bucket) = bucket {
            self.buckets[bucket].add(&digest);
        }
        self.add_to_groups(&digest, at);
        self.add_scores(&digest);
        self.add_sample(&digest, at);

        let case = Case {
            at,
            bucket,
            release: digest.label("release"),
            user: digest.label("user"),
            cost_usd: digest.total.cost_usd,
        };
        for problem in problems_of(&digest) {
            let buckets = self.buckets.len();
            self.problems
                .entry(format!("{:?}", problem.filters))
                .or_insert_with(|| Cases::of(problem, buckets))
                .add(&case);
        }
        digest.causes.sort_unstable();
        for same in digest.causes.chunk_by(PartialEq::eq) {
            note(&mut self.errors, &same[0], same.len() as u64);
        }
        for (tool, times) in &digest.repeated {
            note(&mut self.loops, tool, (*times).into());
        }
        for (table, parts) in self.tables.iter_mut().zip([digest.agents, digest.models, digest.tools]) {
            for mut part in parts {
                let row = table.entry(std::mem::take(&mut part.name)).or_default();
                row.turns += 1;
                row.failed_turns += u64::from(part.errors > 0);
                row.sum.add(&part);
            }
        }
    }

    /// At the first real cost, all that has been added up so far is simulated, and is dropped.
    fn keep_real_money_apart(&mut self, digest: &mut Digest) {
        self.has_simulated_cost |= digest.simulated;
        if digest.simulated && self.has_real_cost {
            digest.forget_costs();
        } else if !digest.simulated && !self.has_real_cost && digest.total.cost_usd > Some(0.0) {
            self.has_real_cost = true;
            if self.has_simulated_cost {
                self.forget_costs();
            }
        }
    }

    fn forget_costs(&mut self) {
        let sums = self.buckets.iter_mut().chain(self.groups.values_mut()).chain([&mut self.total]);
        let costs = sums
            .map(|sums| &mut sums.period.cost_usd)
            .chain(self.tables.iter_mut().flat_map(HashMap::values_mut).map(|row| &mut row.sum.cost_usd))
            .chain(self.problems.values_mut().map(|cases| &mut cases.problem.cost_usd))
            .chain(self.samples.values_mut().flatten().map(|sample| &mut sample.cost_usd));
        costs.for_each(|cost| *cost = None);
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

    fn add_scores(&mut self, digest: &Digest) {
        let mut scores: Vec<&(String, String)> = digest.scores.iter().collect();
        scores.sort();
        scores.dedup();
        for same_name in scores.chunk_by(|one, other| one.0 == other.0) {
            let row = self.scores.entry(same_name[0].0.clone()).or_default();
            row.turns += 1;
            for (_, value) in same_name {
                if row.values.len() <= MOST_SCORE_VALUES {
                    *row.values.entry(value.clone()).or_default() += 1;
                }
            }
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
        problems.extend(self.problems.into_values().map(Cases::finish));
        let mut warnings = Vec::new();
        let [agents, models, tools] = self.tables.map(|table| {
            let rows = table.into_iter().map(|(name, row)| Row { sum: Part { name, ..row.sum }, ..row });
            largest(rows.collect(), |row| (row.sum.api_calls, &row.sum.name), "names", &mut warnings)
        });
        let [errors, loops] = [self.errors, self.loops].map(|findings| {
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
            scores: self.scores.into_iter().take(MOST_ROWS).map(score).collect(),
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
