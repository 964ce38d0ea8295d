//! A run's results as people read them in a terminal.

use std::io::Write;

use anstyle::{AnsiColor, Style};
use trace::{
    Status,
    evals::{Case, Change, Outcome, Run},
    format,
};

use crate::{
    cli::terminal::{DIM, mark, plain},
    evals::Verdict,
};

/// With fewer on each side, not even a case that goes from always passing to never passing is beyond noise.
const FEWEST_TELLING_REPEATS: u32 = 4;

/// That of the first try which failed, or else could not be judged, or else of the first.
pub fn report_of(verdicts: &[Verdict]) -> String {
    let first = |outcome| verdicts.iter().find(|verdict| verdict.outcome() == outcome);
    let telling = [first(Outcome::Failed), first(Outcome::Error)]
        .into_iter()
        .flatten()
        .map(Verdict::report)
        .reduce(|one, other| format!("{one}\n{other}"));
    plain(&telling.or(verdicts.first().map(Verdict::report)).unwrap_or_default())
}

fn passes(case: &Case) -> String {
    let errors =
        if case.errors > 0 { format!(", {}", format::count(case.errors.into(), "error")) } else { String::new() };
    format!("{} of {} passed{errors}", case.passed, case.runs)
}

pub fn case(title: &str, case: &Case, verdicts: &[Verdict]) -> std::io::Result<()> {
    let mut out = anstream::stdout();
    let status = if case.outcome() == Outcome::Passed { Status::Ok } else { Status::Error };
    let summary = match verdicts {
        [only] => only.turn.as_ref().map(|turn| format::totals(turn, ", ")).unwrap_or_default(),
        _ => passes(case),
    };
    writeln!(out, "{} {title} {DIM}{summary}{DIM:#}", mark(status))?;
    for line in report_of(verdicts).lines() {
        let style = match line.chars().next() {
            Some('-') => AnsiColor::Green.on_default(),
            Some('+') => AnsiColor::Red.on_default(),
            _ => Style::new(),
        };
        writeln!(out, "    {style}{line}{style:#}")?;
    }
    Ok(())
}

pub fn totals(run: &Run) -> std::io::Result<()> {
    let mut out = anstream::stdout();
    let count = |outcome| run.cases.iter().filter(|case| case.outcome() == outcome).count();
    let passed = count(Outcome::Passed);
    let legend = if passed < run.cases.len() { "\n(- expected, + actual)\n" } else { "\n" };
    let errors = Some(count(Outcome::Error))
        .filter(|&errors| errors > 0)
        .map(|errors| format!(" ({errors} with an error, and no verdict)"));
    writeln!(out, "{legend}{passed} passed, {} failed{}", run.cases.len() - passed, errors.unwrap_or_default())?;
    if let Some(usd) = run.judge_cost_usd {
        writeln!(out, "The judges cost {}.", format::usd(Some(usd)))?;
    }
    Ok(())
}

pub fn changes(run: &Run, baseline: &Run) -> std::io::Result<()> {
    let mut out = anstream::stdout();
    writeln!(out, "\nAgainst {}:", plain(baseline.label.as_deref().unwrap_or_default()))?;
    let mut changed: Vec<(Change, &Case)> =
        run.cases.iter().filter_map(|case| Some((case.change.filter(|&it| it != Change::Same)?, case))).collect();
    changed.sort_by_key(|(change, _)| *change);
    for (change, case) in changed {
        let before = baseline.case(&case.name).map(|before| format!(", from {} of {}", before.passed, before.runs));
        writeln!(
            out,
            "  {:<6} {}: {}{}",
            change.as_str(),
            plain(&case.name),
            passes(case),
            before.unwrap_or_default()
        )?;
    }
    let whole = match run.change {
        None => return writeln!(out, "  The two runs share no case that has a verdict, so nothing was compared."),
        Some(Change::Same) => "no difference beyond noise",
        Some(change) => change.as_str(),
    };
    let [now, then] = [run, baseline].map(|it| {
        let shared =
            it.cases.iter().filter(|case| run.case(&case.name).is_some_and(|ours| ours.change != Some(Change::New)));
        let (passed, judged) = shared.fold((0, 0), |sum, case| (sum.0 + case.passed, sum.1 + case.runs - case.errors));
        format::percent(passed.into(), judged.into())
    });
    writeln!(out, "  All cases together: {whole} ({now} passed, from {then})")
}

pub fn caveats(run: &Run, baseline: &Run) -> Vec<String> {
    let mut caveats = Vec::new();
    if run.repeat.min(baseline.repeat) < FEWEST_TELLING_REPEATS {
        caveats.push(
            "with so few repeats, one case alone is hardly ever beyond noise; use --repeat 6 or more for both runs"
                .into(),
        );
    }
    let missing: Vec<&str> =
        baseline.cases.iter().map(|case| case.name.as_str()).filter(|name| run.case(name).is_none()).collect();
    if !missing.is_empty() {
        caveats.push(format!(
            "the baseline has cases that did not run now: {}",
            trace::shorten(&plain(&missing.join(", ")), 300)
        ));
    }
    caveats
}
