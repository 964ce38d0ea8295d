//! A bar chart over time, in which each bar is a link to its turns.

use std::sync::Arc;

use leptos::prelude::*;
use trace::insights::Period;

use crate::ui::clock;

#[derive(Clone, Copy)]
pub struct Series {
    pub name: &'static str,
    pub colour: &'static str,
    pub value: fn(&Period) -> Option<f64>,
}

/// A later series is drawn in front of an earlier one, so the largest comes first.
#[component]
pub fn Chart(
    title: &'static str,
    buckets: Arc<[Period]>,
    series: Vec<Series>,
    show: fn(Option<f64>) -> String,
    link: Box<dyn Fn(&Period) -> String>,
) -> impl IntoView {
    let highest =
        buckets.iter().flat_map(|bucket| series.iter().filter_map(|it| (it.value)(bucket))).fold(0.0, f64::max);
    let moment = |time| format!("{} {:.5}", clock::day(time), clock::of_day(time));
    let column = |bucket: &Period| {
        if series.iter().all(|it| (it.value)(bucket).is_none_or(|value| value == 0.0)) {
            return view! { <span></span> }.into_any();
        }
        let figures: Vec<_> = series.iter().map(|it| format!("{} {}", it.name, show((it.value)(bucket)))).collect();
        let label = format!("{}: {}", moment(bucket.from), figures.join(", "));
        let bar = |it: &Series| {
            let height =
                (it.value)(bucket).filter(|&value| value > 0.0).map(|value| format!("{:.1}%", 100.0 * value / highest));
            height.map(|height| view! { <span class=it.colour style:height=height></span> })
        };
        view! { <a href=link(bucket) title=label.clone() aria-label=label>{series.iter().map(bar).collect_view()}</a> }
            .into_any()
    };
    let legend = series
        .iter()
        .map(|it| view! { <span class="legend"><span class=it.colour></span>{it.name}</span> })
        .collect_view();
    view! {
        <figure class="chart">
            <figcaption><strong>{title}</strong>{(series.len() > 1).then_some(legend)}</figcaption>
            <p class="scale">{if highest > 0.0 { show(Some(highest)) } else { "None in this range".into() }}</p>
            <div class="bars">{buckets.iter().map(column).collect_view()}</div>
            <p class="scale ends"><span>{buckets.first().map(|it| moment(it.from))}</span><span>{buckets.last().map(|it| moment(it.to))}</span></p>
        </figure>
    }
}
