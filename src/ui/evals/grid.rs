//! Cases down, runs across.

use std::sync::Arc;

use leptos::prelude::*;
use trace::{
    evals::{Attempt, Case, Change, Outcome, Run},
    format,
};

use super::board::Board;
use crate::ui::{clock, query::href, shared::use_shared};

const PAGE: usize = 200;
const MOST_TRIES_SHOWN: usize = 20;

fn outcome_word(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Passed => "passed",
        Outcome::Failed => "failed",
        Outcome::Error => "error",
    }
}

fn change_pill(change: Option<Change>) -> impl IntoView + use<> {
    change.map(|change| view! { <span class="pill" data-change=change.as_str()>{change.as_str()}</span> })
}

/// Tries that could not be run or judged are in no rate.
pub fn pass_rate(run: &Run) -> String {
    let judged = run.runs - run.errors;
    let rate = format!("{} passed ({} of {judged})", format::percent(run.passed.into(), judged.into()), run.passed);
    let errors = if run.errors > 0 { format::count(run.errors.into(), "error") } else { String::new() };
    format::known([if judged > 0 { rate } else { String::new() }, errors], ", ")
}

pub fn spend(run: &Run) -> String {
    let judges = run.judge_cost_usd.map(|cost| format!("judges {}", format::usd(Some(cost))));
    format::known([format::usd(run.cost_usd), judges.unwrap_or_default()], ", ")
}

/// The worse first, then the better, and within each those that pass least. Cases that only the baseline has come last.
fn case_names(board: &Board) -> Vec<String> {
    let Some(run) = board.columns.first() else { return Vec::new() };
    let mut cases: Vec<&Case> = run.cases.iter().collect();
    cases.sort_by_key(|case| {
        (case.change.filter(|_| board.baseline.is_some()), std::cmp::Reverse(case.runs - case.passed))
    });
    let dropped =
        board.baseline.iter().flat_map(|baseline| &baseline.cases).filter(|case| run.case(&case.name).is_none());
    cases.into_iter().chain(dropped).map(|case| case.name.clone()).collect()
}

#[component]
pub fn Grid(board: Memo<Board>) -> impl IntoView {
    let names = Memo::new(move |_| case_names(&board.read()));
    let column_count = Memo::new(move |_| board.read().columns.len());
    let shown = RwSignal::new(PAGE);
    let row = move |name: String| {
        let title = board.read_untracked().titles.get(&name).cloned().unwrap_or(name.clone());
        let name = StoredValue::new(name);
        view! {
            <tr data-case=name.get_value()>
                <th scope="row">{title}</th>
                <For each=move || 0..column_count.get() key=|column| *column let:column><Cell board column name /></For>
            </tr>
        }
    };
    view! {
        <div class="table grid" tabindex="0" role="group" aria-label="Cases by run">
            <table>
                <thead>
                    <tr>
                        <th scope="col">"Case"</th>
                        <For each=move || 0..column_count.get() key=|column| *column let:column><Heading board column /></For>
                    </tr>
                </thead>
                <tbody><For each=move || names.get().into_iter().take(shown.get()) key=Clone::clone children=row /></tbody>
            </table>
            <Show when=move || shown.get() < names.read().len()>
                <button type="button" class="wide" on:click=move |_| *shown.write() += PAGE>"Show more cases"</button>
            </Show>
        </div>
    }
}

fn is_baseline(board: &Board, run: &Run) -> bool {
    board.baseline.as_ref().is_some_and(|baseline| baseline.id == run.id)
}

/// A run's own changes are against another baseline than the page's, unless it was read against that.
fn is_compared(board: &Board, run: &Run) -> bool {
    board.baseline.as_ref().is_some_and(|baseline| Some(&baseline.id) == run.baseline.as_ref())
}

fn changes_in_words(run: &Run) -> String {
    let tell = |change: Change| match run.cases.iter().filter(|case| case.change == Some(change)).count() {
        0 => String::new(),
        count => format!("{} {}", format::count(count as u64, "case"), change.as_str()),
    };
    match (format::known([Change::Worse, Change::Better].map(tell), ", "), run.change) {
        (_, None) => "No case to compare".into(),
        (cases, Some(Change::Same)) if cases.is_empty() => "No difference beyond noise".into(),
        (cases, _) => cases,
    }
}

#[component]
fn Heading(board: Memo<Board>, column: usize) -> impl IntoView {
    let now = use_shared().now;
    let about = Memo::new(move |_| {
        let board = board.read();
        let run: Arc<Run> = board.columns.get(column)?.clone();
        Some((is_baseline(&board, &run), is_compared(&board, &run), run))
    });
    let content = move || {
        let (is_baseline, is_compared, run) = about.get()?;
        let share_done = f64::from(run.runs) / (f64::from(run.repeat) * run.cases.len() as f64);
        let latency = run.latency_ms.map(|ms| format!("p50 {}", format::duration(Some(ms)))).unwrap_or_default();
        Some(view! {
            <p>
                <a class="name" href=href("/evals", &[("run", &run.id)])>{run.label.clone()}</a> " "
                {is_baseline.then(|| view! { <span class="pill">"baseline"</span> })}
                {change_pill(run.change.filter(|&change| is_compared && change != Change::Same))}
            </p>
            {is_compared.then(|| view! { <p>{changes_in_words(&run)}</p> })}
            <p class="rate">{pass_rate(&run)}</p>
            <p>{format::known([spend(&run), latency], " · ")}</p>
            <p>{clock::brief(run.started_at, now.get_untracked())}</p>
            {(!run.finished).then(|| view! { <progress aria-label="Tries done" value=share_done></progress> })}
        })
    };
    view! { <th scope="col">{content}</th> }
}

/// The try that best shows how the case stands, and the turn to set it against.
fn telling_turns(case: &Case, before: Option<&Case>) -> Option<(String, Option<String>)> {
    let with_turn = |case: &Case, passed: bool| -> Option<Attempt> {
        let tries = || case.attempts.iter().filter(|it| it.turn_id.is_some());
        tries()
            .find(|it| it.outcome == if passed { Outcome::Passed } else { Outcome::Failed })
            .or(tries().next())
            .cloned()
    };
    let own = with_turn(case, case.change == Some(Change::Better))?;
    let other = before.and_then(|before| with_turn(before, own.outcome != Outcome::Passed)?.turn_id);
    Some((own.turn_id?, other.or(own.original_turn_id)))
}

#[component]
fn Cell(board: Memo<Board>, column: usize, name: StoredValue<String>) -> impl IntoView {
    let about = Memo::new(move |_| {
        let (board, name) = (board.read(), name.read_value());
        let run = board.columns.get(column)?;
        let mut case = run.case(&name)?.clone();
        case.change = case.change.filter(|_| is_compared(&board, run));
        let before = board.baseline.as_ref().filter(|it| it.id != run.id).and_then(|baseline| baseline.case(&name));
        Some((telling_turns(&case, before), case, run.label.clone().unwrap_or_default()))
    });
    let content = move || {
        let Some((turns, case, label)) = about.get() else {
            return view! { <span class="muted">"not run"</span> }.into_any();
        };
        if case.runs == 0 {
            return view! { <span class="muted">"waiting"</span> }.into_any();
        }
        let to_turn = |id: &str| href("/traces", &[("run", label.as_str()), ("turn", id)]);
        let dot = |attempt: &Attempt| {
            let name = format::known(
                [
                    format!("Try {}: {}", attempt.number, outcome_word(attempt.outcome)),
                    attempt.error.clone().unwrap_or_default(),
                ],
                ". ",
            );
            view! { <a class="try" data-outcome=outcome_word(attempt.outcome) href=attempt.turn_id.as_deref().map(to_turn) title=name.clone()><span class="unseen">{name.clone()}</span></a> }
        };
        let (own, other) = turns.unzip();
        let compare = other.flatten().zip(own.as_ref()).map(|(other, own)| {
            view! { <a class="small" href=href("/traces", &[("run", &label), ("turn", &other), ("compare", own)])>"Compare"</a> }
        });
        let error =
            case.attempts.iter().find_map(|attempt| attempt.error.as_deref()).map(|error| trace::shorten(error, 200));
        view! {
            <p class="verdict">
                <a data-outcome=outcome_word(case.outcome()) href=own.as_deref().map(to_turn)>{format!("{} of {}", case.passed, case.runs)}</a>
                {change_pill(case.change.filter(|&change| change != Change::Same))}
                {compare}
            </p>
            <p class="tries">{case.attempts.iter().take(MOST_TRIES_SHOWN).map(dot).collect_view()}</p>
            {error.map(|error| view! { <p class="why small">{error}</p> })}
        }
        .into_any()
    };
    view! { <td>{content}</td> }
}
