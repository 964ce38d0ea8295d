//! Two groups or periods against each other, as rates, since they seldom have as many turns.

use std::collections::BTreeSet;

use super::{period::Period, problems::ProblemKind, tally::Insights};
use crate::format;

const MOST_PROBLEMS: usize = 20;

#[derive(Clone, Debug, PartialEq)]
pub struct Contrast {
    pub measure: String,
    pub sides: [String; 2],
    /// Added to a side's own, these list the turns that its figure counts.
    pub filters: Option<Vec<(String, String)>>,
    pub counts: [u64; 2],
}

pub fn side_by_side(sides: [&Insights; 2]) -> Vec<Contrast> {
    let totals = sides.map(|side| &side.total);
    let figure = |measure: &str, show: &dyn Fn(&Period) -> String| Contrast {
        measure: measure.into(),
        sides: totals.map(show),
        filters: None,
        counts: [0; 2],
    };
    let share = |measure: &str, counts: [u64; 2], filters: Vec<(String, String)>| Contrast {
        measure: measure.into(),
        sides: [0, 1].map(|at| {
            format!("{} ({})", format::number(Some(counts[at])), format::percent(counts[at], totals[at].turns))
        }),
        filters: Some(filters),
        counts,
    };
    let each_turn = |sum: Option<f64>, total: &Period| sum.map(|sum| sum / total.turns as f64);
    let mut rows = vec![
        Contrast {
            filters: Some(Vec::new()),
            counts: totals.map(|it| it.turns),
            ..figure("Turns", &|it| format::number(Some(it.turns)))
        },
        figure("Users", &|it| format::number(Some(it.users))),
        share("Failed turns", totals.map(|it| it.failed_turns), vec![("status".into(), "error".into())]),
        share("Flagged turns", totals.map(|it| it.flagged_turns), vec![("has".into(), "flag".into())]),
        figure("Cost of a turn", &|it| format::spend(each_turn(it.cost_usd, it), it.unpriced_calls > 0, None)),
        figure("Input tokens of a turn", &|it| {
            format::number(each_turn(it.input_tokens.map(|n| n as f64), it).map(|n| n.round() as u64))
        }),
        figure("Latency, p50", &|it| format::duration(it.latency_ms.p50)),
        figure("Latency, p95", &|it| format::duration(it.latency_ms.p95)),
    ];
    let scores: BTreeSet<&String> = totals.iter().flat_map(|it| &it.scores).map(|score| &score.name).collect();
    for name in scores {
        rows.push(figure(&format!("Mean of {name}"), &|it| {
            it.mean_of(name).map_or(format::UNKNOWN.into(), |mean| format!("{mean:.2}"))
        }));
    }

    rows.retain(|row| row.sides.iter().any(|side| side != format::UNKNOWN));
    let mut problems: Vec<Contrast> = Vec::new();
    for problem in sides.iter().flat_map(|side| &side.problems).filter(|it| it.kind != ProblemKind::Jump) {
        if problems.iter().all(|known| known.filters.as_ref() != Some(&problem.filters)) {
            let count = |side: &Insights| {
                side.problems.iter().find(|it| it.filters == problem.filters).map_or(0, |it| it.turns)
            };
            problems.push(share(&problem.title, sides.map(count), problem.filters.clone()));
        }
    }
    let gap = |row: &Contrast| {
        let [first, second] = [0, 1].map(|at| row.counts[at] as f64 / totals[at].turns.max(1) as f64);
        (second - first).abs()
    };
    problems.sort_by(|one, other| gap(other).total_cmp(&gap(one)));
    rows.extend(problems.into_iter().take(MOST_PROBLEMS));
    rows
}
