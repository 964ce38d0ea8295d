//! Counters for Prometheus, and the recent arrivals that the Connect page shows.

use std::{
    collections::{BTreeMap, VecDeque},
    fmt::Write,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use parking_lot::Mutex;
use trace::{Arrival, Origin, Status, Turn};

const ARRIVALS_KEPT: usize = 12;
/// Any sender can name a project, and each is a series to whoever scrapes these. Later ones count under no name.
const MOST_PROJECTS: usize = 100;

#[derive(Default)]
struct ProjectCounts {
    /// By how they ended.
    turns: BTreeMap<&'static str, usize>,
    failures: usize,
    cost_usd: f64,
}

fn ending(turn: &Turn) -> Option<&'static str> {
    if turn.stale { Some("stale") } else { Some(turn.status.as_str()).filter(|_| turn.status.is_finished()) }
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}

#[derive(Default)]
pub struct Metrics {
    accepted: AtomicUsize,
    rejected: AtomicUsize,
    commits: AtomicUsize,
    refusals: Mutex<BTreeMap<u16, usize>>,
    /// By the project of the key that sent them.
    arrivals: Mutex<BTreeMap<Option<String>, VecDeque<Arrival>>>,
    projects: Mutex<BTreeMap<String, ProjectCounts>>,
}

impl Metrics {
    pub fn count_spans(&self, accepted: usize, rejected: usize) {
        self.accepted.fetch_add(accepted, Relaxed);
        self.rejected.fetch_add(rejected, Relaxed);
    }

    pub(super) fn count_commit(&self) {
        self.commits.fetch_add(1, Relaxed);
    }

    /// Counts what one commit has made of a turn.
    pub(super) fn count_turn(&self, before: Option<&Turn>, after: &Turn) {
        let real_cost = |turn: &Turn| turn.cost_usd.filter(|_| !turn.simulated).unwrap_or(0.0);
        let new_cost = (real_cost(after) - before.map_or(0.0, real_cost)).max(0.0);
        let new_ending = ending(after).filter(|&word| before.and_then(ending) != Some(word));
        if after.origin == Origin::File || after.test_run.is_some() || new_cost == 0.0 && new_ending.is_none() {
            return;
        }
        let mut projects = self.projects.lock();
        let name = after.project.clone().filter(|name| projects.len() < MOST_PROJECTS || projects.contains_key(name));
        let counts = projects.entry(name.unwrap_or_default()).or_default();
        counts.cost_usd += new_cost;
        if let Some(word) = new_ending {
            *counts.turns.entry(word).or_default() += 1;
            counts.failures += usize::from(after.status == Status::Error);
        }
    }

    pub fn count_refusal(&self, status: u16) {
        *self.refusals.lock().entry(status).or_default() += 1;
    }

    /// Requests alike in route, project and problem share an entry.
    pub(super) fn note_arrival(&self, key_project: Option<String>, mut arrival: Arrival) {
        let mut all = self.arrivals.lock();
        let arrivals = all.entry(key_project).or_default();
        let alike = |old: &Arrival| {
            // Often only a turn's first span names its project.
            let is_same_sender =
                old.project == arrival.project || arrival.project.is_none() && old.turn_id == arrival.turn_id;
            is_same_sender && (&old.route, &old.problem) == (&arrival.route, &arrival.problem)
        };
        if let Some(old) = arrivals.iter().position(alike).and_then(|at| arrivals.remove(at)) {
            arrival.spans += old.spans;
            arrival.project = old.project;
        }
        arrivals.push_front(arrival);
        arrivals.truncate(ARRIVALS_KEPT);
    }

    /// Newest first.
    pub(super) fn arrivals(&self, key_project: Option<&str>) -> Vec<Arrival> {
        let all = self.arrivals.lock();
        let reached = all.iter().filter(|(project, _)| key_project.is_none() || project.as_deref() == key_project);
        let mut arrivals: Vec<Arrival> = reached.flat_map(|(_, arrivals)| arrivals).cloned().collect();
        arrivals.sort_by_key(|arrival| std::cmp::Reverse(arrival.at));
        arrivals.truncate(ARRIVALS_KEPT);
        arrivals
    }

    pub(super) fn render(&self, queue_depth: usize, subscribers: usize) -> String {
        let plain = |value: usize| vec![(String::new(), value as f64)];
        let (mut turns, mut failures, mut costs) = (Vec::new(), Vec::new(), Vec::new());
        for (name, counts) in self.projects.lock().iter() {
            let project = quoted(name);
            turns.extend(
                counts.turns.iter().map(|(word, &n)| (format!("{{project={project},status=\"{word}\"}}"), n as f64)),
            );
            failures.push((format!("{{project={project}}}"), counts.failures as f64));
            costs.push((format!("{{project={project}}}"), (counts.cost_usd * 1e9).round() / 1e9));
        }
        let refusals =
            self.refusals.lock().iter().map(|(status, &n)| (format!("{{status=\"{status}\"}}"), n as f64)).collect();
        let mut text = String::new();
        for (name, help, samples) in [
            ("spans_accepted_total", "Span updates committed for outside senders.", plain(self.accepted.load(Relaxed))),
            (
                "spans_rejected_total",
                "Span updates refused within accepted requests.",
                plain(self.rejected.load(Relaxed)),
            ),
            ("turns_total", "Turns that have ended, by project and status.", turns),
            ("turn_failures_total", "Turns that have ended in an error, by project.", failures),
            ("cost_usd_total", "What turns have cost in US dollars, where that is known, by project.", costs),
            ("commits_total", "Write transactions of span updates.", plain(self.commits.load(Relaxed))),
            ("requests_refused_total", "Requests answered with an error, by HTTP status.", refusals),
            ("queue_depth", "Requests waiting for the writer.", plain(queue_depth)),
            ("subscribers", "Open event streams.", plain(subscribers)),
        ] {
            let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
            writeln!(text, "# HELP agent_steps_{name} {help}\n# TYPE agent_steps_{name} {kind}").ok();
            for (labels, value) in samples {
                writeln!(text, "agent_steps_{name}{labels} {value}").ok();
            }
        }
        text
    }
}
