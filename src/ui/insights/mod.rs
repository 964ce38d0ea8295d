//! The Insights page: where time, tokens, money and failures go. Every figure links to its turns.

mod chart;

use chart::{Series, chart};
use leptos::prelude::*;
use trace::{
    format,
    insights::{Finding, Insights, Period, Row},
};

use super::{
    api::{self, Tasks},
    clock,
    filters::{self, filter_bar},
    query::{Pairs, Query, href},
    shared::use_shared,
    widgets::{button, dynamic, link, notice, set_title, span, table},
};

/// Makes links to the Traces page that keep this page's filters.
struct Links(Pairs);

impl Links {
    fn to(&self, more: &[(&str, &str)]) -> String {
        let kept = self
            .0
            .iter()
            .map(|(key, value)| (key.as_str(), value.as_str()))
            .filter(|(key, _)| more.iter().all(|it| it.0 != *key));
        href("/traces", &kept.chain(more.iter().copied()).collect::<Vec<_>>())
    }
}

fn count(amount: Option<f64>) -> String {
    format::number(amount.map(|amount| amount as u64))
}

fn tiles(it: &Insights, links: &Links) -> AnyView {
    let total = &it.total;
    let tile = |name: &'static str, figure: String, note: String, more: &[(&str, &str)]| {
        view! { <a class="tile" href=links.to(more)>{span("label", name)}{span("figure", figure)}{span("muted small", note)}</a> }
    };
    let unpriced = (total.unpriced_calls > 0)
        .then(|| format!("leaves out {}", format::count(total.unpriced_calls, "unpriced call")));
    let cost_notes = [
        total.credits.map(|credits| format!("and {}", format::credits(credits))),
        unpriced,
        it.simulated.then(|| "includes simulated costs".into()),
    ];
    let tiles = vec![
        tile("Turns", format::number(Some(total.turns)), String::new(), &[]),
        tile(
            "Failed turns",
            format::number(Some(total.failed_turns)),
            format!("{} with a failed step", format::number(Some(total.turns_with_failed_steps))),
            &[("status", "error")],
        ),
        tile(
            "Cost",
            format::spend(total.cost_usd, total.unpriced_calls > 0, None),
            cost_notes.into_iter().flatten().collect::<Vec<_>>().join("; "),
            &[("sort", "cost")],
        ),
        tile(
            "Input tokens",
            format::number(total.input_tokens),
            format!("{} output", format::number(total.output_tokens)),
            &[("sort", "cost")],
        ),
        tile(
            "Latency, p50",
            format::duration(total.latency_ms.p50),
            format!("p95 {}", format::duration(total.latency_ms.p95)),
            &[("sort", "duration")],
        ),
        tile(
            "First token, p50",
            format::duration(total.ttft_ms.p50),
            format!("p95 {}", format::duration(total.ttft_ms.p95)),
            &[("sort", "duration")],
        ),
    ];
    view! { <div class="tiles">{tiles}</div> }.into_any()
}

fn charts(buckets: &[Period], links: &Links) -> AnyView {
    let draw = |title, series: &[Series], show, more: (&str, &str)| {
        chart(title, buckets, series, show, &|bucket| {
            links.to(&[("from", &bucket.from.to_string()), ("to", &bucket.to.to_string()), ("range", ""), more])
        })
    };
    let series = |name, colour, value| Series { name, colour, value };
    let errors = [
        series("with a failed step", "pale red", |it| Some(it.turns_with_failed_steps as f64)),
        series("failed", "red", |it| Some(it.failed_turns as f64)),
    ];
    let tokens = [
        series("input", "pale teal", |it| it.input_tokens.map(|n| n as f64)),
        series("output", "teal", |it| it.output_tokens.map(|n| n as f64)),
    ];
    let latency =
        [series("p95", "pale violet", |it| it.latency_ms.p95), series("p50", "violet", |it| it.latency_ms.p50)];
    let first_token = [series("p95", "pale violet", |it| it.ttft_ms.p95), series("p50", "violet", |it| it.ttft_ms.p50)];
    let charts = vec![
        draw("Turns", &[series("turns", "blue", |it| Some(it.turns as f64))], count as fn(_) -> _, ("sort", "")),
        draw("Errors", &errors, count, ("failed", "true")),
        draw("Cost", &[series("cost", "green", |it| it.cost_usd)], format::usd, ("sort", "cost")),
        draw("Tokens", &tokens, count, ("sort", "cost")),
        draw("Latency", &latency, format::duration, ("sort", "duration")),
        draw("Time to first token", &first_token, format::duration, ("sort", "duration")),
    ];
    view! { <div class="charts">{charts}</div> }.into_any()
}

fn usage_table(caption: &'static str, key: &'static str, rows: &[Row], links: &Links) -> Option<AnyView> {
    // Most tools cost nothing.
    let has_spend = key != "tool" || rows.iter().any(|row| row.sum.cost_usd.or(row.sum.credits).is_some());
    let width = if has_spend { 8 } else { 6 };
    let row = |Row { turns, sum }: &Row| {
        let cell = |text: String, more: (&str, &str)| link("figure-link", links.to(&[(key, &sum.name), more]), text);
        let unpriced = (sum.unpriced_calls > 0)
            .then(|| span("muted small", format!(" {} unpriced", format::number(Some(sum.unpriced_calls)))));
        let mut cells = vec![
            link("", links.to(&[(key, &sum.name)]), sum.name.clone()),
            cell(format::number(Some(*turns)), ("sort", "")),
            cell(format::number(Some(sum.api_calls)), ("sort", "")),
            cell(format::number(Some(sum.errors)), ("failed", "true")),
            cell(format::duration(Some(sum.runtime_ms)), ("sort", "duration")),
            cell(format::duration(Some(sum.runtime_ms / *turns as f64)), ("sort", "duration")),
            cell(format::tokens(sum.input_tokens, sum.output_tokens), ("sort", "cost")),
            (cell(format::spend(sum.cost_usd, sum.unpriced_calls > 0, sum.credits), ("sort", "cost")), unpriced)
                .into_any(),
        ];
        cells.truncate(width);
        cells
    };
    let columns = ["Name", "Turns", "Calls", "Failed", "Time", "Time in a turn", "Tokens", "Cost"];
    (!rows.is_empty()).then(|| table(caption, &columns[..width], rows.iter().map(row).collect()))
}

fn findings(caption: &'static str, first: &'static str, rows: &[Finding], target: &dyn Fn(&str) -> String) -> AnyView {
    let row = |it: &Finding| {
        let figure = |amount| link("figure-link", target(&it.name), format::number(Some(amount)));
        vec![link("", target(&it.name), it.name.clone()), figure(it.turns), figure(it.times)]
    };
    match rows {
        [] => {
            view! { <div class="table"><h3>{caption}</h3><p class="muted">"None in this range."</p></div> }.into_any()
        }
        _ => table(caption, &[first, "Turns", "Times"], rows.iter().map(row).collect()),
    }
}

fn report(it: &Insights, links: &Links) -> AnyView {
    let tables = [("Tools", "tool", &it.tools), ("Models", "model", &it.models), ("Agents", "agent", &it.agents)];
    view! {
        <h2 class="unseen">"Insights"</h2>
        {tiles(it, links)}
        {charts(&it.buckets, links)}
        <p class="muted small">{format!("Times are in {}.", clock::zone(it.total.to))}</p>
        <div class="findings">
            {findings("Errors by cause", "Cause", &it.errors, &|cause| links.to(&[("cause", cause)]))}
            {findings("Loops: one call, 3 times or more in a turn", "Tool", &it.loops, &|tool| links.to(&[("tool", tool), ("looping", "true")]))}
        </div>
        {tables.map(|(caption, key, rows)| usage_table(caption, key, rows, links)).into_iter().collect_view()}
    }
    .into_any()
}

#[component]
pub fn InsightsPage() -> impl IntoView {
    set_title("Insights");
    let (query, now, retries) = (Query::of_page("/insights"), use_shared().now, Trigger::new());
    let (pairs, loaded, tasks) = (filters::chosen(query), RwSignal::new(None::<api::Result<Insights>>), Tasks::new());
    Effect::new(move || {
        retries.track();
        let (filter, offset) =
            (filters::to_filter(&pairs.read(), now.get_untracked()), clock::utc_offset_minutes(now.get_untracked()));
        let load = async move {
            api::get(&format!("/api/v1/insights?utc_offset_minutes={offset}&{}", filter?.to_query())).await
        };
        tasks.replace(async move { loaded.set(Some(load.await)) });
    });
    let content = move || {
        let (clear, pairs) = (|label| link("", "/insights".into(), label), pairs.get_untracked());
        Some(match loaded.read().as_ref() {
            None => notice("Adding up the turns…", "If this takes long, check that the server is running."),
            Some(Err(error)) => notice(
                error.clone(),
                (button("", "Try again", move || retries.notify()), " ", clear("Clear the filters")),
            ),
            Some(Ok(it)) if it.total.turns > 0 => report(it, &Links(pairs)),
            Some(Ok(_)) if pairs.is_empty() => notice(
                "No turns yet",
                (
                    link("", "/".into(), "Chat with an agent"),
                    " or ",
                    link("", "/connect".into(), "connect your own"),
                    ".",
                ),
            ),
            Some(Ok(_)) => notice("No turn matches", ("Widen the time range, or ", clear("clear the filters"), ".")),
        })
    };
    view! {
        <main class="insights-page">
            {filter_bar(query, button("", "Refresh", move || retries.notify()))}
            <div class="scroll"><div class="page">{dynamic(content)}</div></div>
        </main>
    }
    .into_any()
}
