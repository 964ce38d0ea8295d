//! What is wrong: since when, how often, and for whom.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::digest::Digest;
use crate::{Time, flags::Flag, stats::plus};

const USERS_NAMED: usize = 5;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub enum ProblemKind {
    #[default]
    Failure,
    Flag,
    Loop,
    Jump,
}

impl ProblemKind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Failure => "failure",
            Self::Flag => "flag",
            Self::Loop => "loop",
            Self::Jump => "jump",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Problem {
    pub kind: ProblemKind,
    pub title: String,
    /// Added to the filters of the request, these list its turns.
    pub filters: Vec<(String, String)>,
    pub turns: u64,
    /// Its turns in each of the buckets.
    pub trend: Vec<u64>,
    pub first_seen: Time,
    pub last_seen: Time,
    /// Of its first turn that has one.
    pub first_release: Option<String>,
    pub users: u64,
    /// Those who met it most often.
    pub top_users: Vec<String>,
    pub cost_usd: Option<f64>,
}

/// The problems that one turn has, as yet without their figures.
pub fn problems_of(digest: &Digest) -> Vec<Problem> {
    let problem = |kind, title: String, key: &str, value: &str| Problem {
        kind,
        title,
        filters: vec![(key.into(), value.into())],
        ..Problem::default()
    };
    let mut causes: Vec<&String> = digest.causes.iter().collect();
    causes.sort();
    causes.dedup();
    let mut problems: Vec<Problem> =
        causes.into_iter().map(|cause| problem(ProblemKind::Failure, cause.clone(), "cause", cause)).collect();
    if digest.stale && problems.is_empty() {
        problems.push(problem(ProblemKind::Failure, "The sender went silent".into(), "status", "stale"));
    }
    for label in &digest.flags {
        let (name, tool) = label.split_once(':').unwrap_or((label, ""));
        let is_told_by_tool =
            tool.is_empty() && digest.flags.iter().any(|other| other != label && other.starts_with(name));
        let Some(flag) = Flag::named(name).filter(|_| !is_told_by_tool) else { continue };
        let kind = if flag == Flag::Loop { ProblemKind::Loop } else { ProblemKind::Flag };
        let title = if tool.is_empty() {
            flag.in_words().into()
        } else {
            format!("{tool}: {}", flag.in_words().to_lowercase())
        };
        problems.push(problem(kind, title, "flag", label));
    }
    problems
}

/// One turn that has a problem.
pub(super) struct Case<'a> {
    pub at: Time,
    pub bucket: Option<usize>,
    pub release: Option<&'a str>,
    pub user: Option<&'a str>,
    pub cost_usd: Option<f64>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Cases {
    pub problem: Problem,
    first_release_at: Time,
    by_user: HashMap<String, u64>,
}

impl Cases {
    pub fn of(problem: Problem, buckets: usize) -> Self {
        Self {
            problem: Problem { trend: vec![0; buckets], ..problem },
            first_release_at: Time::default(),
            by_user: HashMap::new(),
        }
    }

    pub fn add(&mut self, case: &Case<'_>) {
        let problem = &mut self.problem;
        problem.first_seen = if problem.turns == 0 { case.at } else { problem.first_seen.min(case.at) };
        problem.last_seen = problem.last_seen.max(case.at);
        problem.turns += 1;
        plus(&mut problem.cost_usd, case.cost_usd);
        if let Some(count) = case.bucket.and_then(|at| problem.trend.get_mut(at)) {
            *count += 1;
        }
        if let Some(release) =
            case.release.filter(|_| problem.first_release.is_none() || case.at < self.first_release_at)
        {
            problem.first_release = Some(release.into());
            self.first_release_at = case.at;
        }
        if let Some(user) = case.user {
            *self.by_user.entry(user.into()).or_default() += 1;
        }
    }

    /// All of `other`'s turns lie in one bucket.
    pub fn merge(&mut self, other: Self, bucket: Option<usize>) {
        let (problem, more) = (&mut self.problem, other.problem);
        problem.first_seen = if problem.turns == 0 { more.first_seen } else { problem.first_seen.min(more.first_seen) };
        problem.last_seen = problem.last_seen.max(more.last_seen);
        problem.turns += more.turns;
        plus(&mut problem.cost_usd, more.cost_usd);
        if let Some(count) = bucket.and_then(|at| problem.trend.get_mut(at)) {
            *count += more.turns;
        }
        if more.first_release.is_some()
            && (problem.first_release.is_none() || other.first_release_at < self.first_release_at)
        {
            problem.first_release = more.first_release;
            self.first_release_at = other.first_release_at;
        }
        for (user, turns) in other.by_user {
            *self.by_user.entry(user).or_default() += turns;
        }
    }

    /// The same problem, with no turns yet.
    pub fn emptied(&self, buckets: usize) -> Self {
        let Problem { kind, title, filters, .. } = &self.problem;
        Self::of(Problem { kind: *kind, title: title.clone(), filters: filters.clone(), ..Problem::default() }, buckets)
    }

    pub fn finish(self) -> Problem {
        let mut users: Vec<(String, u64)> = self.by_user.into_iter().collect();
        users.sort_by(|one, other| other.1.cmp(&one.1).then_with(|| one.0.cmp(&other.0)));
        Problem {
            users: users.len() as u64,
            top_users: users.into_iter().take(USERS_NAMED).map(|(user, _)| user).collect(),
            ..self.problem
        }
    }
}
