//! The filter bar of Traces and Insights. Its state is the URL.

use std::time::Duration;

use leptos::prelude::*;
use trace::{Labels, Status, Time, TurnFilter, shorten};

use super::{
    api, clock,
    query::{Pairs, Query, href},
    widgets::{Menu, Select},
};
use crate::calls::{self, CallError};

const NAMED: [(&str, &str); 7] = [
    ("project", "Project"),
    ("environment", "Environment"),
    ("conversation", "Conversation"),
    ("user", "User"),
    ("agent", "Agent"),
    ("model", "Model"),
    ("tool", "Tool"),
];
const OTHERS: [&str; 9] = ["q", "status", "failed", "cause", "looping", "from", "to", "range", "sort"];
const RANGES: [(&str, &str, f64); 4] = [
    ("1h", "Last hour", 1.0),
    ("24h", "Last 24 hours", 24.0),
    ("7d", "Last 7 days", 168.0),
    ("30d", "Last 30 days", 720.0),
];
const MOST_SUGGESTIONS: usize = 200;
const TYPING_PAUSE: Duration = Duration::from_millis(200);

/// The part of the URL that chooses turns.
pub fn chosen(query: Query) -> Memo<Pairs> {
    let is_filter = |key: &str| OTHERS.contains(&key) || NAMED.iter().any(|(name, _)| *name == key);
    Memo::new(move |_| query.pairs().into_iter().filter(|(key, value)| is_filter(key) && !value.is_empty()).collect())
}

/// A range such as the last hour ends `now`.
pub fn to_filter(pairs: &Pairs, now: Time) -> api::Result<TurnFilter> {
    let mut filter = TurnFilter::parse(href("", pairs).trim_start_matches('?'))
        .map_err(|error| CallError::Refused(format!("This link is broken: {error}.")))?;
    let range = RANGES.iter().find(|(name, ..)| pairs.iter().any(|(key, value)| key == "range" && value == name));
    filter.from = filter.from.or(range.map(|(_, _, hours)| now.plus_ms(-hours * 3_600_000.0)));
    Ok(filter)
}

/// `options` are values with their labels.
#[component]
pub fn Choice(
    query: Query,
    name: &'static str,
    key: &'static str,
    options: Vec<(&'static str, &'static str)>,
) -> impl IntoView {
    let options: Vec<_> = options.into_iter().map(|(value, label)| (value.to_owned(), label.to_owned())).collect();
    let choose = move |value: String| match key {
        "range" => query.push(&[(key, &value), ("from", ""), ("to", "")]),
        _ => query.push(&[(key, &value)]),
    };
    view! { <Select name options value=Signal::derive(move || query.get(key).unwrap_or_default()) choose=Callback::new(choose) /> }
}

#[component]
pub fn Flag(query: Query, label: &'static str, key: &'static str) -> impl IntoView {
    view! {
        <label class="check">
            <input
                type="checkbox"
                prop:checked=move || query.get(key).is_some_and(|value| value != "false")
                on:change=move |event| query.push(&[(key, if event_target_checked(&event) { "true" } else { "" })])
            />
            {label}
        </label>
    }
}

fn known_values(labels: Labels, key: &str) -> impl Iterator<Item = String> + use<> {
    let values = labels.get(key).cloned().unwrap_or_default();
    values.into_iter().take(MOST_SUGGESTIONS)
}

#[component]
fn MoreFilters(query: Query) -> impl IntoView {
    let labels = LocalResource::new(calls::labels);
    let named = move |(key, label): (&'static str, &'static str)| {
        let values = move || known_values(labels.get().and_then(Result::ok).unwrap_or_default(), key);
        view! {
            <label class="field">
                <span>{label}</span>
                <input
                    type="text"
                    list=format!("known-{key}")
                    prop:value=move || query.get(key).unwrap_or_default()
                    on:change=move |event| query.push(&[(key, event_target_value(&event).trim())])
                />
                <datalist id=format!("known-{key}")>
                    {move || values().map(|value| view! { <option value=value></option> }).collect_view()}
                </datalist>
            </label>
        }
    };
    view! {
        <div class="filter-form">
            {NAMED.map(named).into_iter().collect_view()}
            <span></span>
            <TimeField query label="From" key="from" />
            <TimeField query label="Until" key="to" />
            <Flag query label="With a failed step" key="failed" />
            <Flag query label="Repeating a tool call" key="looping" />
        </div>
    }
}

#[component]
fn TimeField(query: Query, label: &'static str, key: &'static str) -> impl IntoView {
    let set = move |event| {
        let time = clock::from_field(&event_target_value(&event)).map(|time| time.to_string());
        query.set(&[(key, &time.unwrap_or_default()), ("range", "")]);
    };
    let value = query.get(key).and_then(|text| text.parse().ok()).map(clock::to_field);
    view! {
        <label class="field">
            <span>{format!("{label} ({})", clock::zone(clock::browser_time()))}</span>
            <input type="datetime-local" value=value on:change=set />
        </label>
    }
}

#[component]
fn Chip(query: Query, key: String, value: String) -> impl IntoView {
    let text = match (key.as_str(), value.parse::<Time>()) {
        ("failed", _) if value == "false" => "with no failed step".into(),
        ("looping", _) if value == "false" => "repeating no tool call".into(),
        ("failed", _) => "with a failed step".into(),
        ("looping", _) => "repeating a tool call".into(),
        ("from" | "to", Ok(time)) => {
            format!("{key} {} {} {}", clock::day(time), clock::of_day(time), clock::zone(time))
        }
        _ => format!("{key}: {}", shorten(&value, 48)),
    };
    let name = format!("Remove the filter {text}");
    view! { <button type="button" class="chip" aria-label=name on:click=move |_| query.push(&[(&key, "")])>{text}</button> }
}

#[component]
fn SearchBox(query: Query) -> impl IntoView {
    let typing = StoredValue::new(None::<TimeoutHandle>);
    on_cleanup(move || _ = typing.try_get_value().flatten().inspect(TimeoutHandle::clear));
    let on_input = move |event| {
        typing.get_value().inspect(TimeoutHandle::clear);
        let text = event_target_value(&event);
        let search = move || {
            typing.set_value(None);
            query.set(&[("q", &text)]);
        };
        typing.set_value(set_timeout_with_handle(search, TYPING_PAUSE).ok());
    };
    let input = NodeRef::<leptos::html::Input>::new();
    let words = query.memo("q");
    // The URL lags behind the keys, so it may set the field only when nobody is typing.
    Effect::new(move || {
        let words = words.get().unwrap_or_default();
        if let Some(input) = input.get().filter(|_| typing.get_value().is_none()) {
            input.set_value(&words);
        }
    });
    view! { <input type="search" node_ref=input aria-label="Search" placeholder="Search inputs, outputs and errors" on:input=on_input /> }
}

/// `children` are the page's own controls.
#[component]
pub fn FilterBar(query: Query, children: Children) -> impl IntoView {
    let pairs = chosen(query);
    let has_own_control = |key: &str| ["q", "status", "range", "sort"].contains(&key);
    let chips = move || pairs.get().into_iter().filter(|(key, _)| !has_own_control(key)).collect::<Pairs>();
    let statuses = [("", "Any status")].into_iter().chain(Status::ALL.map(|status| (status.as_str(), status.as_str())));
    let ranges = [("", "All time")].into_iter().chain(RANGES.map(|(value, label, _)| (value, label)));
    view! {
        <div class="filters" role="search">
            <SearchBox query />
            <Choice query name="Status" key="status" options=statuses.collect() />
            <Choice query name="Time range" key="range" options=ranges.collect() />
            <Menu label="Filters"><MoreFilters query /></Menu>
            {children()}
            <Show when=move || !chips().is_empty()>
                <div class="chips">{move || chips().into_iter().map(|(key, value)| view! { <Chip query key value /> }).collect_view()}</div>
            </Show>
        </div>
    }
}
