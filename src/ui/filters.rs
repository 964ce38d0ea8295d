//! The filter bar of Traces and Insights. Its state is the URL.

use std::time::Duration;

use leptos::prelude::*;
use trace::{Labels, Status, Time, TurnFilter, shorten};

use super::{
    api::{self, Tasks, settle},
    calls, clock,
    query::{Pairs, Query, href},
    shared::use_shared,
    widgets::{checkbox, dynamic, menu, select},
};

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
const TYPING_PAUSE: Duration = Duration::from_millis(200);

/// The part of the URL that chooses turns.
pub fn chosen(query: Query) -> Memo<Pairs> {
    let is_filter = |key: &str| OTHERS.contains(&key) || NAMED.iter().any(|(name, _)| *name == key);
    Memo::new(move |_| query.pairs().into_iter().filter(|(key, value)| is_filter(key) && !value.is_empty()).collect())
}

/// A range such as the last hour ends `now`.
pub fn to_filter(pairs: &Pairs, now: Time) -> api::Result<TurnFilter> {
    let mut filter = TurnFilter::parse(href("", pairs).trim_start_matches('?'))
        .map_err(|error| format!("This link is broken: {error}."))?;
    let range = RANGES.iter().find(|(name, ..)| pairs.iter().any(|(key, value)| key == "range" && value == name));
    filter.from = filter.from.or(range.map(|(_, _, hours)| now.plus_ms(-hours * 3_600_000.0)));
    Ok(filter)
}

pub fn choice(
    query: Query,
    name: &'static str,
    key: &'static str,
    options: impl IntoIterator<Item = (&'static str, &'static str)>,
) -> AnyView {
    let options: Vec<_> = options.into_iter().map(|(value, label)| (value.to_owned(), label.to_owned())).collect();
    let choose = move |value: String| match key {
        "range" => query.push(&[(key, &value), ("from", ""), ("to", "")]),
        _ => query.push(&[(key, &value)]),
    };
    select(name, options.into(), Signal::derive(move || query.get(key).unwrap_or_default()), Callback::new(choose))
}

pub fn flag(query: Query, label: &'static str, key: &'static str) -> AnyView {
    checkbox(
        label,
        Signal::derive(move || query.get(key).is_some_and(|value| value != "false")),
        Callback::new(move |is_on| query.push(&[(key, if is_on { "true" } else { "" })])),
    )
}

fn more(query: Query) -> AnyView {
    let labels = RwSignal::new(Labels::default());
    Tasks::new().spawn(async move { labels.set(settle(calls::labels().await).unwrap_or_default()) });
    let named = move |(key, label): (&'static str, &'static str)| {
        let suggestions = move || {
            let Labels { project, environment, user, agent, model, tool } = labels.get();
            let all = [
                ("project", project),
                ("environment", environment),
                ("user", user),
                ("agent", agent),
                ("model", model),
                ("tool", tool),
            ];
            all.into_iter()
                .filter(|(name, _)| *name == key)
                .flat_map(|(_, values)| values)
                .take(200)
                .map(|value| view! { <option value=value></option> })
                .collect_view()
        };
        view! {
            <label class="field">
                <span>{label}</span>
                <input type="text" list=format!("known-{key}") prop:value=move || query.get(key).unwrap_or_default()
                    on:change=move |event| query.push(&[(key, event_target_value(&event).trim())]) />
                <datalist id=format!("known-{key}")>{suggestions}</datalist>
            </label>
        }
    };
    let zone = clock::zone(use_shared().now.get_untracked());
    let time = move |(key, label): (&'static str, &str)| {
        let set = move |event| {
            let time = clock::from_field(&event_target_value(&event)).map(|time| time.to_string());
            query.set(&[(key, &time.unwrap_or_default()), ("range", "")]);
        };
        let value = query.get(key).and_then(|text| text.parse().ok()).map(clock::to_field);
        view! { <label class="field"><span>{format!("{label} ({zone})")}</span><input type="datetime-local" value=value on:change=set /></label> }
    };
    view! {
        <div class="filter-form">
            {NAMED.map(named).into_iter().collect_view()}
            <span></span>
            {[("from", "From"), ("to", "Until")].map(time).into_iter().collect_view()}
            {flag(query, "With a failed step", "failed")}
            {flag(query, "Repeating a tool call", "looping")}
        </div>
    }
    .into_any()
}

fn chip(query: Query, key: String, value: &str) -> AnyView {
    let text = match (key.as_str(), value.parse::<Time>()) {
        ("failed", _) if value == "false" => "with no failed step".into(),
        ("looping", _) if value == "false" => "repeating no tool call".into(),
        ("failed", _) => "with a failed step".into(),
        ("looping", _) => "repeating a tool call".into(),
        ("from" | "to", Ok(time)) => {
            format!("{key} {} {} {}", clock::day(time), clock::of_day(time), clock::zone(time))
        }
        _ => format!("{key}: {}", shorten(value, 48)),
    };
    let name = format!("Remove the filter {text}");
    view! { <button type="button" class="chip" aria-label=name on:click=move |_| query.push(&[(&key, "")])>{text}</button> }.into_any()
}

/// `extras` are the page's own controls.
pub fn filter_bar(query: Query, extras: AnyView) -> AnyView {
    let (pairs, typing, words) = (chosen(query), StoredValue::new(None::<TimeoutHandle>), query.memo("q"));
    on_cleanup(move || typing.try_get_value().flatten().into_iter().for_each(|handle| handle.clear()));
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
    // The URL lags behind the keys, so it may set the field only when nobody is typing.
    Effect::new(move |_| {
        input
            .get()
            .zip(Some(words.get()))
            .filter(|_| typing.get_value().is_none())
            .map(|(input, words)| input.set_value(&words.unwrap_or_default()))
    });
    let chips = move || {
        let has_own_control = |key: &str| ["q", "status", "range", "sort"].contains(&key);
        let chips: Vec<_> = pairs
            .get()
            .into_iter()
            .filter(|(key, _)| !has_own_control(key))
            .map(|(key, value)| chip(query, key, &value))
            .collect();
        (!chips.is_empty()).then(|| view! { <div class="chips">{chips}</div> }.into_any())
    };
    view! {
        <div class="filters" role="search">
            <input type="search" node_ref=input aria-label="Search" placeholder="Search inputs, outputs and errors" on:input=on_input />
            {choice(query, "Status", "status", [("", "Any status")].into_iter().chain(Status::ALL.map(|status| (status.as_str(), status.as_str()))))}
            {choice(query, "Time range", "range", [("", "All time")].into_iter().chain(RANGES.map(|(value, label, _)| (value, label))))}
            {menu("Filters", move |_| more(query))}
            {extras}
            {dynamic(chips)}
        </div>
    }
    .into_any()
}
