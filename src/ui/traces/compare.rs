//! Two turns side by side.

use std::time::Duration;

use leptos::prelude::*;
use trace::{
    Turn,
    compare::{Comparison, Difference, Pair, Step},
    diff::Piece,
    format, links, shorten,
};

use crate::ui::{
    api, clock,
    query::Query,
    shared::every,
    widgets::{Loaded, StatusMark, Table},
};

const PAGE: usize = 200;

#[component]
pub fn Compare(query: Query, first: String, second: String) -> impl IntoView {
    let resource = LocalResource::new(move || {
        let path = format!("{}/compare/{}", links::turn(&first), links::encode(&second));
        async move { api::get::<Comparison>(&path).await }
    });
    every(Duration::from_secs(1), move || {
        let is_running = |it: &Comparison| it.turns.iter().any(|turn| !turn.status.is_finished());
        if matches!(&*resource.read_untracked(), Some(Ok(comparison)) if is_running(comparison)) {
            resource.refetch();
        }
    });
    let shown = RwSignal::new(PAGE);
    view! {
        <section class="steps" aria-label="Comparison">
            <div class="bar">
                <h2>"Comparison"</h2>
                <button type="button" class="close" aria-label="Close the comparison" on:click=move |_| query.push(&[("compare", "")])></button>
            </div>
            <div class="scroll">
                <div class="inner">
                    <Loaded resource waiting="Comparing…" let:comparison><Report query comparison shown /></Loaded>
                </div>
            </div>
        </section>
    }
}

#[component]
fn Report(query: Query, comparison: Comparison, shown: RwSignal<usize>) -> impl IntoView {
    let Comparison { turns, history, message, answer, error, pairs, first_divergence } = comparison;
    let verdict = match (first_divergence, &answer) {
        (None, None) => "The steps and the answer are the same.",
        (None, Some(_)) => "The steps are the same, but the answer differs.",
        _ => "",
    };
    let reuses = pairs.iter().flat_map(|pair| &pair.steps).flatten().any(|step| step.reused);
    // The first divergence is always on the page.
    let end = move || shown.get() + first_divergence.unwrap_or(0);
    let skipped = first_divergence.unwrap_or(0).saturating_sub(PAGE / 4);
    let count = pairs.len();
    let turn_ids = turns.each_ref().map(|turn| turn.id.clone());
    let pair = move |at: usize| view! { <StepPair query turn_ids=turn_ids.clone() pair=pairs[at].clone() is_first_divergence=Some(at) == first_divergence /> };
    let shows_errors = error.is_none();
    view! {
        <div class="sheet comparison">
            <div class="both">{turns.iter().map(|turn| view! { <Heading query turn=turn.clone() shows_errors /> }).collect_view()}</div>
            <Totals turns />
            {reuses.then(|| view! { <span class="muted small">"Reused steps did not run again, so they add no tokens, cost or time."</span> })}
            {[history, message, answer, error].into_iter().flatten().map(|difference| view! { <Changes difference /> }).collect_view()}
            <h3>"Steps"</h3>
            <p class="muted">{verdict} {(skipped != 0).then(|| format!("The first {skipped} steps are the same."))}</p>
            <For each=move || skipped..end().min(count) key=|at| *at children=pair />
            <Show when=move || end() < count>
                <button type="button" class="wide" on:click=move |_| *shown.write() += PAGE>"Show more"</button>
            </Show>
        </div>
    }
}

/// Errors that differ have a row of their own, and then `shows_errors` is false.
#[component]
fn Heading(query: Query, turn: Turn, shows_errors: bool) -> impl IntoView {
    let error = turn.error.as_deref().filter(|_| shows_errors).map(|error| shorten(error, 300));
    view! {
        <div>
            <p class="step">
                <StatusMark word=turn.status.as_str() />
                <a class="name" href=query.with(&[("turn", &turn.id), ("compare", "")])>{turn.title().to_owned()}</a>
                {turn.forked_from.is_some().then(|| view! { <span class="pill">"fork"</span> })}
                <span class="muted">{clock::of_day(turn.started_at)}</span>
            </p>
            {error.map(|error| view! { <p class="error-text">{error}</p> })}
        </div>
    }
}

#[component]
fn Totals(turns: [Turn; 2]) -> impl IntoView {
    let count: fn(Option<f64>) -> String = |amount| format::number(amount.map(|amount| amount as u64));
    let row = |name: &'static str, of: fn(&Turn) -> Option<f64>, show: fn(Option<f64>) -> String| {
        let [first, second] = turns.each_ref().map(of);
        let change = match first.zip(second).map(|(first, second)| second - first) {
            None => format::UNKNOWN.into(),
            Some(0.0) => "none".into(),
            Some(change) if show(Some(change.abs())).starts_with('<') => "next to none".into(),
            Some(change) => format!("{}{}", if change > 0.0 { "+" } else { "−" }, show(Some(change.abs()))),
        };
        view! { <tr><td>{name}</td><td>{show(first)}</td><td>{show(second)}</td><td>{change}</td></tr> }
    };
    let cost = if turns.iter().any(|turn| turn.cost_incomplete) { "Cost, less calls with no price" } else { "Cost" };
    let mut rows = vec![
        row("Input tokens", |turn| turn.input_tokens.map(|tokens| tokens as f64), count),
        row("Output tokens", |turn| turn.output_tokens.map(|tokens| tokens as f64), count),
        row(cost, |turn| turn.cost_usd, format::usd),
        row("Time", |turn| turn.duration_ms, format::duration),
    ];
    if turns.iter().any(|turn| turn.credits.is_some()) {
        rows.push(row("Credits", |turn| turn.credits, |credits| format::spend(None, false, credits)));
    }
    view! { <Table caption="Totals" columns=&["Measure", "First", "Second", "Change"]>{rows}</Table> }
}

#[component]
fn StepPair(query: Query, turn_ids: [String; 2], pair: Pair, is_first_divergence: bool) -> impl IntoView {
    let line = |(step, turn_id): (Option<Step>, String)| {
        let target = step
            .as_ref()
            .map(|step| untrack(|| query.with(&[("turn", &turn_id), ("span", &step.span_id), ("compare", "")])));
        view! { <StepLine step target /> }
    };
    let differs = pair.diverges();
    view! {
        <div class="pair" class:differs=differs class:first=is_first_divergence>
            {is_first_divergence.then(|| view! { <span class="pill">"First divergence"</span> })}
            <div class="both">{pair.steps.into_iter().zip(turn_ids).map(line).collect_view()}</div>
            {pair.differences.into_iter().map(|difference| view! { <Changes difference /> }).collect_view()}
        </div>
    }
}

#[component]
fn StepLine(step: Option<Step>, target: Option<String>) -> impl IntoView {
    let Some(step) = step else { return view! { <p class="muted">"No such step"</p> }.into_any() };
    view! {
        <p class="step">
            <StatusMark word=step.status.as_str() />
            <span class="kind" data-of=step.kind.as_str()>{step.kind.label()}</span>
            <a class="name" href=target>{if step.name.is_empty() { step.span_id } else { step.name }}</a>
            <span class="muted">{if step.reused { "reused".into() } else { format::known([format::duration(step.duration_ms)], "") }}</span>
        </p>
    }
    .into_any()
}

#[component]
pub fn Changes(difference: Difference) -> impl IntoView {
    let Difference { label, sides: [first, second] } = difference;
    let side = |pieces: Vec<Piece>, marked: fn(String) -> AnyView| {
        let pieces =
            pieces.into_iter().map(|Piece { text, differs }| if differs { marked(text) } else { text.into_any() });
        view! { <div><p class="label">{label.clone()}</p><pre>{pieces.collect_view()}</pre></div> }
    };
    view! {
        <div class="both">
            {side(first, |text| view! { <del>{text}</del> }.into_any())}
            {side(second, |text| view! { <ins>{text}</ins> }.into_any())}
        </div>
    }
}
