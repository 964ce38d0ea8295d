//! Two groups or two periods side by side. In the URL, each side is a query of filters.

use leptos::prelude::*;
use trace::{
    Time,
    insights::{Contrast, Insights, side_by_side},
    page::RANGES,
};

use super::links::{Links, group_filter};
use crate::ui::{
    api, filters,
    query::{Pairs, Query, href},
    shared::use_shared,
    widgets::{Choice, Entry, Loaded},
};

/// Like `range`, for the period of that length before it.
const EARLIER: &str = "earlier";
const MOST_GROUPS: usize = 200;

fn written(pairs: &[(String, String)]) -> String {
    href("", pairs).trim_start_matches('?').into()
}

fn read(side: &str) -> Pairs {
    serde_urlencoded::from_str(side).unwrap_or_default()
}

fn in_words(side: &str) -> String {
    let words = |(key, value): (String, String)| match RANGES.iter().find(|(name, ..)| *name == value) {
        Some((_, label, _)) if key == "range" => (*label).into(),
        Some((_, label, _)) if key == EARLIER => format!("The {} before", label.trim_start_matches("Last ")),
        _ => filters::in_words(&key, &value),
    };
    read(side).into_iter().map(words).collect::<Vec<_>>().join(", ")
}

/// A period takes the place of the page's own.
fn narrowed(page: &Links, side: &str, now: Time) -> Links {
    let mut own = Pairs::new();
    for (key, value) in read(side) {
        let Some((.., hours)) =
            RANGES.iter().find(|(name, ..)| *name == value && ["range", EARLIER].contains(&key.as_str()))
        else {
            own.push((key, value));
            continue;
        };
        let back = |lengths: f64| now.plus_ms(-lengths * hours * 3_600_000.0).to_string();
        let skipped = if key == EARLIER { 1.0 } else { 0.0 };
        own.extend([("from".into(), back(skipped + 1.0)), ("to".into(), back(skipped))]);
    }
    page.and(&own)
}

/// The groups, the usual periods, and the times before and since each of the largest problems began.
pub fn choices(insights: &Insights, group_by: Option<&str>) -> Vec<String> {
    let pair = |key: &str, value: &str| (key.to_owned(), value.to_owned());
    let groups = group_by
        .into_iter()
        .flat_map(|key| insights.groups.iter().map(move |group| group_filter(key, group.name.as_deref())));
    let periods = RANGES.iter().flat_map(|(name, ..)| [pair(EARLIER, name), pair("range", name)]);
    let onsets =
        insights.problems.iter().take(3).flat_map(|it| ["to", "from"].map(|key| pair(key, &it.first_seen.to_string())));
    groups.take(MOST_GROUPS).chain(periods).chain(onsets).map(|filter| written(&[filter])).collect()
}

#[component]
pub fn SideBySide(query: Query, links: Links, choices: Vec<String>) -> impl IntoView {
    let now = use_shared().now.get_untracked();
    let choices = StoredValue::new(choices);
    let options = move |key: &'static str, prompt: &'static str| {
        Signal::derive(move || {
            let mut sides = choices.get_value();
            sides.extend(query.get(key).filter(|chosen| !choices.read_value().contains(chosen)));
            let named = sides.into_iter().map(|side| (side.clone(), in_words(&side)));
            [(String::new(), prompt.to_owned())].into_iter().chain(named).collect::<Vec<_>>()
        })
    };
    let sides = Memo::new(move |_| Some([query.get("first")?, query.get("second")?]));
    let contrast = move |sides: [String; 2]| view! { <Contrasts names=sides.each_ref().map(|side| in_words(side)) links=sides.map(|side| narrowed(&links, &side, now)) now /> };
    view! {
        <section class="sheet sides-of" aria-label="Side by side">
            <div class="actions">
                <h2>"Side by side"</h2>
                <Choice query name="First side" key="first" options=options("first", "A group or a period") />
                <span class="muted">"against"</span>
                <Choice query name="Second side" key="second" options=options("second", "Another") />
            </div>
            <For each=move || sides.get() key=Clone::clone children=contrast />
        </section>
    }
}

#[component]
fn Contrasts(names: [String; 2], links: [Links; 2], now: Time) -> impl IntoView {
    let requests = links.each_ref().map(|side| side.request(now, None));
    let resource = LocalResource::new(move || {
        let [first, second] = requests.clone();
        async move { Ok(side_by_side([&api::get(&first?).await?, &api::get(&second?).await?])) }
    });
    let table = move |rows: Vec<Contrast>| {
        let row = |contrast: Contrast| {
            let side = |at: usize| {
                let entry = Entry::name(&contrast.sides[at]).sorted_by(Some(contrast.counts[at] as f64));
                contrast.filters.as_ref().map_or(entry.clone(), |filters| entry.to(links[at].to(filters))).view()
            };
            view! { <tr><td>{contrast.measure.clone()}</td>{side(0)}{side(1)}</tr> }
        };
        view! {
            <div class="table" tabindex="0" role="group" aria-label="Both sides">
                <table>
                    <thead><tr><th scope="col">"Measure"</th>{names.iter().map(|name| view! { <th scope="col">{name.clone()}</th> }).collect_view()}</tr></thead>
                    <tbody>{rows.into_iter().map(row).collect_view()}</tbody>
                </table>
            </div>
        }
    };
    view! { <Loaded resource waiting="Adding up both sides…" children=table /> }
}
