//! Two turns side by side.

use leptos::prelude::*;
use trace::{
    Turn,
    compare::{Comparison, Difference, Pair, Step},
    diff::Piece,
    format, links,
};

use crate::ui::{
    api::{self, Tasks},
    clock,
    query::Query,
    steps::kind_label,
    widgets::{button, dynamic, link, notice, span, status_mark, table},
};

const PAGE: usize = 200;

fn difference(it: &Difference) -> AnyView {
    let side = |(pieces, is_second): (&Vec<Piece>, bool)| {
        let piece = |Piece { text, differs }: &Piece| match (differs, is_second) {
            (false, _) => text.clone().into_any(),
            (true, false) => view! { <del>{text.clone()}</del> }.into_any(),
            (true, true) => view! { <ins>{text.clone()}</ins> }.into_any(),
        };
        view! { <div><p class="label">{it.label.clone()}</p><pre>{pieces.iter().map(piece).collect_view()}</pre></div> }
    };
    view! { <div class="both">{it.sides.iter().zip([false, true]).map(side).collect_view()}</div> }.into_any()
}

fn step(it: &Option<Step>) -> AnyView {
    let Some(it) = it else { return view! { <p class="muted">"No such step"</p> }.into_any() };
    view! {
        <p class="step">
            {status_mark(it.status.as_str().into())}
            <span class="kind" data-of=it.kind.as_str()>{kind_label(it.kind)}</span>
            {span("name", it.name.clone())}
            {span("muted", if it.reused { "reused".into() } else { format::duration(it.duration_ms) })}
        </p>
    }
    .into_any()
}

fn pair(it: &Pair, is_first_divergence: bool) -> AnyView {
    view! {
        <div class="pair" class:differs=it.diverges() class:first=is_first_divergence>
            {is_first_divergence.then(|| span("pill", "First divergence"))}
            <div class="both">{step(&it.steps[0])}{step(&it.steps[1])}</div>
            {it.differences.iter().map(difference).collect_view()}
        </div>
    }
    .into_any()
}

fn totals(turns: &[Turn; 2]) -> AnyView {
    let count: fn(Option<f64>) -> String = |amount| format::number(amount.map(|amount| amount as u64));
    let row = |name: &'static str, of: fn(&Turn) -> Option<f64>, show: fn(Option<f64>) -> String| {
        let [first, second] = turns.each_ref().map(of);
        let change = first.zip(second).map(|(first, second)| match second - first {
            0.0 => "none".into(),
            change if show(Some(change.abs())).starts_with('<') => "next to none".into(),
            change => format!("{}{}", if change > 0.0 { "+" } else { "−" }, show(Some(change.abs()))),
        });
        vec![
            name.into_any(),
            show(first).into_any(),
            show(second).into_any(),
            change.unwrap_or(format::UNKNOWN.into()).into_any(),
        ]
    };
    let mut rows = vec![
        row("Input tokens", |turn| turn.input_tokens.map(|tokens| tokens as f64), count),
        row("Output tokens", |turn| turn.output_tokens.map(|tokens| tokens as f64), count),
        row(
            if turns.iter().any(|turn| turn.cost_incomplete) { "Cost, less calls with no price" } else { "Cost" },
            |turn| turn.cost_usd,
            format::usd,
        ),
        row("Time", |turn| turn.duration_ms, format::duration),
    ];
    if turns.iter().any(|turn| turn.credits.is_some()) {
        rows.push(row("Credits", |turn| turn.credits, |credits| format::spend(None, false, credits)));
    }
    table("Totals", &["Measure", "First", "Second", "Change"], rows)
}

fn report(query: Query, it: &Comparison, shown: RwSignal<usize>) -> AnyView {
    let heading = |turn: &Turn| {
        let open = untrack(|| query.with(&[("turn", &turn.id), ("compare", "")]));
        view! { <p class="step">{status_mark(turn.status.as_str().into())}{link("name", open, turn.title())}{span("muted", clock::of_day(turn.started_at))}</p> }
    };
    let verdict = match (it.first_divergence, &it.answer) {
        (None, None) => "The steps and the answer are the same.",
        (None, Some(_)) => "The steps are the same, but the answer differs.",
        _ => "",
    };
    let reuses = it.pairs.iter().flat_map(|pair| &pair.steps).flatten().any(|step| step.reused);
    // The first divergence is always on the page.
    let count = shown.get() + it.first_divergence.unwrap_or(0);
    let skipped = it.first_divergence.unwrap_or(0).saturating_sub(PAGE / 4);
    view! {
        <div class="sheet comparison">
            <div class="both">{heading(&it.turns[0])}{heading(&it.turns[1])}</div>
            {totals(&it.turns)}
            {reuses.then(|| span("muted small", "Reused steps did not run again, so they add no tokens, cost or time."))}
            {[&it.message, &it.answer].into_iter().flatten().map(difference).collect_view()}
            <h3>"Steps"</h3>
            <p class="muted">{verdict}{(skipped > 0).then(|| format!("The first {skipped} steps are the same."))}</p>
            {it.pairs.iter().enumerate().take(count).skip(skipped).map(|(at, steps)| pair(steps, Some(at) == it.first_divergence)).collect_view()}
            {(it.pairs.len() > count).then(|| button("wide", "Show more", move || *shown.write() += PAGE))}
        </div>
    }
    .into_any()
}

pub fn comparison(query: Query, first: &str, second: &str) -> AnyView {
    let (loaded, tasks, shown, retries) =
        (RwSignal::new(None::<api::Result<Comparison>>), Tasks::new(), RwSignal::new(PAGE), Trigger::new());
    let path = StoredValue::new(format!("{}/compare/{}", links::turn(first), links::encode(second)));
    Effect::new(move || {
        retries.track();
        tasks.replace(async move {
            let comparison: api::Result<Comparison> = api::get(&path.get_value()).await;
            if comparison.as_ref().is_ok_and(|it| it.turns.iter().any(|turn| !turn.status.is_finished())) {
                set_timeout(move || retries.notify(), std::time::Duration::from_secs(1));
            }
            loaded.set(Some(comparison));
        });
    });
    let content = move || {
        Some(match loaded.read().as_ref() {
            None => notice("Comparing…", ""),
            Some(Err(error)) => notice(error.clone(), button("", "Try again", move || retries.notify())),
            Some(Ok(comparison)) => report(query, comparison, shown),
        })
    };
    view! {
        <section class="steps" aria-label="Comparison">
            <div class="bar"><h2>"Comparison"</h2><button type="button" class="close" aria-label="Close the comparison" on:click=move |_| query.push(&[("compare", "")])></button></div>
            <div class="scroll"><div class="inner">{dynamic(content)}</div></div>
        </section>
    }
    .into_any()
}
