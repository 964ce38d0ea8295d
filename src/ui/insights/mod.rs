//! The Insights page: where time, tokens, money and failures go. Every figure links to its turns.

mod chart;

use std::sync::Arc;

use chart::{Chart, Series};
use leptos::prelude::*;
use trace::{
    format,
    insights::{Finding, Insights, Period, Row},
};

use super::{
    api, clock,
    filters::{self, FilterBar},
    query::{Pairs, Query, href},
    shared::use_shared,
    widgets::{Loaded, NoTurnsYet, Notice, Table, set_title},
};

/// Makes links to the Traces page that keep this page's filters.
#[derive(Clone)]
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

#[component]
fn Tiles(total: Period, is_simulated: bool, links: Links) -> impl IntoView {
    let tile = |name: &'static str, figure: String, note: String, more: &[(&str, &str)]| {
        view! {
            <a class="tile" href=links.to(more)>
                <span class="label">{name}</span>
                <span class="figure">{figure}</span>
                <span class="muted small">{note}</span>
            </a>
        }
    };
    let unpriced = (total.unpriced_calls > 0)
        .then(|| format!("leaves out {}", format::count(total.unpriced_calls, "unpriced call")));
    let cost_notes = [
        total.credits.map(|credits| format!("and {}", format::credits(credits))),
        unpriced,
        is_simulated.then(|| "includes simulated costs".into()),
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
    view! { <div class="tiles">{tiles}</div> }
}

#[component]
fn Charts(buckets: Arc<[Period]>, links: Links) -> impl IntoView {
    let draw = |title, series: &[Series], show: fn(Option<f64>) -> String, more: (&'static str, &'static str)| {
        let links = links.clone();
        let link = move |bucket: &Period| {
            links.to(&[("from", &bucket.from.to_string()), ("to", &bucket.to.to_string()), ("range", ""), more])
        };
        view! { <Chart title buckets=buckets.clone() series=series.to_vec() show link=Box::new(link) /> }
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
        draw("Turns", &[series("turns", "blue", |it| Some(it.turns as f64))], count, ("sort", "")),
        draw("Errors", &errors, count, ("failed", "true")),
        draw("Cost", &[series("cost", "green", |it| it.cost_usd)], format::usd, ("sort", "cost")),
        draw("Tokens", &tokens, count, ("sort", "cost")),
        draw("Latency", &latency, format::duration, ("sort", "duration")),
        draw("Time to first token", &first_token, format::duration, ("sort", "duration")),
    ];
    view! { <div class="charts">{charts}</div> }
}

/// `key` is the filter that a row's name is a value of.
#[component]
fn UsageTable(caption: &'static str, key: &'static str, rows: Vec<Row>, links: Links) -> impl IntoView {
    const COLUMNS: [&str; 8] = ["Name", "Turns", "Calls", "Failed", "Time", "Time in a turn", "Tokens", "Cost"];
    // Most tools cost nothing.
    let has_spend = key != "tool" || rows.iter().any(|row| row.sum.cost_usd.or(row.sum.credits).is_some());
    let columns: &[&str] = if has_spend { &COLUMNS } else { &COLUMNS[..6] };
    let row = |Row { turns, sum, .. }: &Row| {
        let figure = |text: String, more: (&str, &str)| view! { <a class="figure-link" href=links.to(&[(key, &sum.name), more])>{text}</a> };
        let has_unpriced = sum.unpriced_calls > 0;
        let unpriced = has_unpriced.then(|| view! { <span class="muted small">{format!(" {} unpriced", format::number(Some(sum.unpriced_calls)))}</span> });
        let spend = view! {
            <td>{figure(format::tokens(sum.input_tokens, sum.output_tokens), ("sort", "cost"))}</td>
            <td>{figure(format::spend(sum.cost_usd, has_unpriced, sum.credits), ("sort", "cost"))} {unpriced}</td>
        };
        view! {
            <tr>
                <td><a href=links.to(&[(key, &sum.name)])>{sum.name.clone()}</a></td>
                <td>{figure(format::number(Some(*turns)), ("sort", ""))}</td>
                <td>{figure(format::number(Some(sum.api_calls)), ("sort", ""))}</td>
                <td>{figure(format::number(Some(sum.errors)), ("failed", "true"))}</td>
                <td>{figure(format::duration(Some(sum.runtime_ms)), ("sort", "duration"))}</td>
                <td>{figure(format::duration(Some(sum.runtime_ms / *turns as f64)), ("sort", "duration"))}</td>
                {has_spend.then_some(spend)}
            </tr>
        }
    };
    let rows: Vec<_> = rows.iter().map(row).collect();
    (!rows.is_empty()).then(|| view! { <Table caption columns>{rows}</Table> })
}

/// Each row comes with the address of its turns.
#[component]
fn Findings(caption: &'static str, columns: &'static [&'static str], rows: Vec<(String, Finding)>) -> impl IntoView {
    if rows.is_empty() {
        return view! { <div class="table"><h3>{caption}</h3><p class="muted">"None in this range."</p></div> }
            .into_any();
    }
    let row = |(target, finding): (String, Finding)| {
        let figure =
            |amount| view! { <td><a class="figure-link" href=target.clone()>{format::number(Some(amount))}</a></td> };
        view! { <tr><td><a href=target.clone()>{finding.name}</a></td>{figure(finding.turns)}{figure(finding.times)}</tr> }
    };
    view! { <Table caption columns>{rows.into_iter().map(row).collect_view()}</Table> }.into_any()
}

#[component]
fn Report(insights: Insights, links: Links) -> impl IntoView {
    let errors = insights.errors.into_iter().map(|it| (links.to(&[("cause", &it.name)]), it)).collect();
    let loops =
        insights.loops.into_iter().map(|it| (links.to(&[("tool", &it.name), ("looping", "true")]), it)).collect();
    let zone = clock::zone(insights.total.to);
    view! {
        <h2 class="unseen">"Insights"</h2>
        <Tiles total=insights.total is_simulated=insights.simulated links=links.clone() />
        <Charts buckets=insights.buckets.into() links=links.clone() />
        <p class="muted small">{format!("Times are in {zone}.")}</p>
        <div class="findings">
            <Findings caption="Errors by cause" columns=&["Cause", "Turns", "Times"] rows=errors />
            <Findings caption="Loops: one call, 3 times or more in a turn" columns=&["Tool", "Turns", "Times"] rows=loops />
        </div>
        <UsageTable caption="Tools" key="tool" rows=insights.tools links=links.clone() />
        <UsageTable caption="Models" key="model" rows=insights.models links=links.clone() />
        <UsageTable caption="Agents" key="agent" rows=insights.agents links />
    }
}

#[component]
pub fn InsightsPage() -> impl IntoView {
    set_title("Insights");
    let query = Query::of_page("/insights");
    let now = use_shared().now;
    let pairs = filters::chosen(query);
    // With the filters that the figures are for, which their links must keep.
    let resource = LocalResource::new(move || {
        let (pairs, now) = (pairs.get(), now.get_untracked());
        async move {
            let filter = filters::to_filter(&pairs, now)?.to_query();
            let path = format!("/api/v1/insights?utc_offset_minutes={}&{filter}", clock::utc_offset_minutes(now));
            Ok((api::get::<Insights>(&path).await?, pairs))
        }
    });
    let content = |(insights, pairs): (Insights, Pairs)| {
        match insights.total.turns {
        0 if pairs.is_empty() => view! { <NoTurnsYet /> }.into_any(),
        0 => view! {
            <Notice title="No turn matches">"Widen the time range, or " <a href="/insights">"clear the filters"</a> "."</Notice>
        }
        .into_any(),
        _ => view! { <Report insights links=Links(pairs) /> }.into_any(),
    }
    };
    let clear_filters = || view! { <a href="/insights">"Clear the filters"</a> };
    view! {
        <main class="insights-page">
            <FilterBar query><button type="button" on:click=move |_| resource.refetch()>"Refresh"</button></FilterBar>
            <div class="scroll">
                <div class="page"><Loaded resource waiting="Adding up the turns…" escape=clear_filters children=content /></div>
            </div>
        </main>
    }
}
