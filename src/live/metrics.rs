//! Counters for Prometheus, and the recent arrivals that the Connect page shows.

use std::{
    collections::{BTreeMap, VecDeque},
    fmt::Write,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use parking_lot::Mutex;
use trace::Arrival;

const ARRIVALS_KEPT: usize = 12;

#[derive(Default)]
pub struct Metrics {
    accepted: AtomicUsize,
    rejected: AtomicUsize,
    commits: AtomicUsize,
    refusals: Mutex<BTreeMap<u16, usize>>,
    arrivals: Mutex<VecDeque<Arrival>>,
}

impl Metrics {
    pub fn count_spans(&self, accepted: usize, rejected: usize) {
        self.accepted.fetch_add(accepted, Relaxed);
        self.rejected.fetch_add(rejected, Relaxed);
    }

    pub(super) fn count_commit(&self) {
        self.commits.fetch_add(1, Relaxed);
    }

    pub fn count_refusal(&self, status: u16) {
        *self.refusals.lock().entry(status).or_default() += 1;
    }

    /// Requests alike in route, project and problem share an entry.
    pub fn note_arrival(&self, mut arrival: Arrival) {
        let mut arrivals = self.arrivals.lock();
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
    pub fn arrivals(&self) -> Vec<Arrival> {
        self.arrivals.lock().iter().cloned().collect()
    }

    pub(super) fn render(&self, queue_depth: usize, subscribers: usize) -> String {
        let plain = |value: usize| vec![(String::new(), value)];
        let refusals =
            self.refusals.lock().iter().map(|(status, &n)| (format!("{{status=\"{status}\"}}"), n)).collect();
        let mut text = String::new();
        for (name, help, samples) in [
            ("spans_accepted_total", "Span updates committed for outside senders.", plain(self.accepted.load(Relaxed))),
            (
                "spans_rejected_total",
                "Span updates refused within accepted requests.",
                plain(self.rejected.load(Relaxed)),
            ),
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
