//! A bar chart over time, in which each bar is a link to its turns.

use leptos::prelude::*;
use trace::{Time, insights::Period};

use super::links::Links;
use crate::ui::clock;

const MOST_STEPS: f64 = 4.0;
const TIME_TICKS: usize = 4;
/// Over more days than this, a tick is a date alone.
const TIME_OF_DAY_DAYS: f64 = 5.0;
const DAY_MS: f64 = 86_400_000.0;

pub struct Series {
    pub name: String,
    pub colour: &'static str,
    /// For each bucket.
    pub values: Vec<Option<f64>>,
}

#[derive(Clone, Copy)]
pub struct Unit {
    pub show: fn(Option<f64>) -> String,
    /// The ticks are at least so far apart, as `show` could not tell closer ones apart.
    pub least_step: f64,
}

/// Round values that take in zero and all of the series, from the lowest up.
fn ticks(series: &[Series], least_step: f64) -> Vec<f64> {
    let values = || series.iter().flat_map(|it| it.values.iter().flatten().copied());
    let (lowest, highest) = (values().fold(0.0, f64::min), values().fold(0.0, f64::max));
    let rough = (highest / MOST_STEPS - lowest / MOST_STEPS).max(least_step);
    let power = 10f64.powf(rough.log10().floor());
    let step =
        [1.0, 2.0, 5.0].into_iter().map(|it| it * power).find(|&step| step >= rough * 0.999).unwrap_or(10.0 * power);
    let (first, last) = ((lowest / step).floor() as i32, (highest / step).ceil() as i32);
    (first..=last.max(first + 1)).map(|count| f64::from(count) * step).collect()
}

fn time_ticks(buckets: &[Period]) -> impl IntoView + use<> {
    let length_ms = buckets.first().zip(buckets.last()).map_or(0.0, |(first, last)| last.to.ms_since(first.from));
    let words = |time: Time| match length_ms / DAY_MS {
        ..1.0 => format!("{:.5}", clock::of_day(time)),
        ..TIME_OF_DAY_DAYS => format!("{} {:.5}", &clock::day(time)[5..], clock::of_day(time)),
        _ => clock::day(time),
    };
    // A date alone marks where its day begins.
    let begins_day = |at: usize| at > 0 && clock::day(buckets[at - 1].from) != clock::day(buckets[at].from);
    let places: Vec<_> =
        buckets.iter().enumerate().filter(|&(at, _)| length_ms / DAY_MS < TIME_OF_DAY_DAYS || begins_day(at)).collect();
    let every = places.len().div_ceil(TIME_TICKS).max(1);
    let tick = |(at, bucket): (usize, &Period)| {
        let left = format!("{:.1}%", 100.0 * (at as f64 + 0.5) / buckets.len() as f64);
        view! { <span style:left=left>{words(bucket.from)}</span> }
    };
    places.into_iter().skip(every / 2).step_by(every).map(tick).collect_view()
}

/// A later series is drawn in front of an earlier one, so the largest comes first. With no values, there is no chart.
pub fn chart(title: String, buckets: &[Period], series: &[Series], unit: Unit, links: &Links) -> impl IntoView + use<> {
    let ticks = ticks(series, unit.least_step);
    let (bottom, top) = (ticks[0], ticks[ticks.len() - 1]);
    let percent = |length: f64| format!("{:.1}%", 100.0 * length / (top - bottom));
    let column = |(at, bucket): (usize, &Period)| {
        if series.iter().all(|it| it.values[at].is_none()) {
            return view! { <span></span> }.into_any();
        }
        let figures: Vec<_> =
            series.iter().filter_map(|it| Some(format!("{} {}", it.name, (unit.show)(Some(it.values[at]?))))).collect();
        let label = format!("{} {:.5}: {}", clock::day(bucket.from), clock::of_day(bucket.from), figures.join(", "));
        let bar = |it: &Series| {
            it.values[at].map(|value| view! { <span class=it.colour style:bottom=percent(value.min(0.0) - bottom) style:height=percent(value.abs())></span> })
        };
        let target = links.to(&[("from", bucket.from.to_string()), ("to", bucket.to.to_string())]);
        view! { <a href=target title=label.clone() aria-label=label>{series.iter().map(bar).collect_view()}</a> }
            .into_any()
    };
    let legend = series
        .iter()
        .map(|it| view! { <span class="legend"><span class=it.colour></span>{it.name.clone()}</span> })
        .collect_view();
    let tick = |&value: &f64| view! { <span>{if value == 0.0 { "0".into() } else { (unit.show)(Some(value)) }}</span> };
    let is_empty = series.iter().all(|it| it.values.iter().all(Option::is_none));
    let plot = view! {
        <div class="plot" style=("--steps", (ticks.len() - 1).to_string())>
            <div class="scale up">{ticks.iter().rev().map(tick).collect_view()}</div>
            <div class="bars">{buckets.iter().enumerate().map(column).collect_view()}</div>
            <div class="scale along">{time_ticks(buckets)}</div>
        </div>
    };
    (!is_empty).then(|| {
        view! {
            <figure class="chart">
                <figcaption><strong>{title}</strong>{(series.len() > 1).then_some(legend)}</figcaption>
                {plot}
            </figure>
        }
    })
}
