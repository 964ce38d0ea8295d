//! The figures over time.

use leptos::prelude::*;
use trace::{
    format,
    insights::{Insights, Period},
};

use super::{
    chart::{Series, Unit, chart},
    links::Links,
};

const MOST_SCORE_CHARTS: usize = 12;
const COUNT: Unit = Unit { show: |amount| format::number(amount.map(|amount| amount as u64)), least_step: 1.0 };
const MONEY: Unit = Unit { show: money, least_step: 0.0001 };
const TIME: Unit = Unit { show: format::duration, least_step: 1.0 };
const MEAN: Unit = Unit { show: mean, least_step: 0.01 };

/// An axis has round amounts, which need no places beyond the cents.
fn money(amount: Option<f64>) -> String {
    let text = format::usd(amount);
    text.strip_suffix("00").unwrap_or(&text).into()
}

pub fn mean(value: Option<f64>) -> String {
    value.map_or(format::UNKNOWN.into(), |value| format!("{value:.2}"))
}

/// A count of none has no bar.
fn counted(count: u64) -> Option<f64> {
    (count > 0).then_some(count as f64)
}

pub fn charts(insights: &Insights, links: &Links) -> impl IntoView + use<> {
    let buckets = &insights.buckets;
    let series = |name: &str, colour, value: &dyn Fn(&Period) -> Option<f64>| Series {
        name: name.into(),
        colour,
        values: buckets.iter().map(value).collect(),
    };
    let draw = |title: &str, series: &[Series], unit, more: &[(&str, &str)]| {
        chart(title.into(), buckets, series, unit, &links.and(more))
    };
    let errors = [
        series("with a failed step", "pale red", &|it| counted(it.turns_with_failed_steps)),
        series("failed", "red", &|it| counted(it.failed_turns)),
    ];
    let tokens = [
        series("input", "pale teal", &|it| counted(it.input_tokens?)),
        series("output", "teal", &|it| counted(it.output_tokens?)),
    ];
    let latency =
        [series("p95", "pale violet", &|it| it.latency_ms.p95), series("p50", "violet", &|it| it.latency_ms.p50)];
    let first_token =
        [series("p95", "pale violet", &|it| it.ttft_ms.p95), series("p50", "violet", &|it| it.ttft_ms.p50)];
    let mut charts = vec![
        draw("Turns", &[series("turns", "blue", &|it| counted(it.turns))], COUNT, &[]),
        draw("Errors", &errors, COUNT, &[("failed", "true")]),
        draw("Cost", &[series("cost", "green", &|it| it.cost_usd)], MONEY, &[("sort", "cost")]),
        draw("Tokens", &tokens, COUNT, &[("sort", "cost")]),
        draw("Latency", &latency, TIME, &[("sort", "duration")]),
        draw("Time to first token", &first_token, TIME, &[("sort", "duration")]),
    ];
    for score in insights.total.scores.iter().take(MOST_SCORE_CHARTS) {
        let means = series("mean", "blue", &|it| it.mean_of(&score.name));
        charts.push(draw(
            &format!("Score: {}", score.name),
            &[means],
            MEAN,
            &[("has", &format!("score.{}", score.name))],
        ));
    }
    view! { <div class="charts">{charts}</div> }
}
