//! When the turns started: in a range that ends now, or between two dates.

use leptos::prelude::*;
use trace::{Time, page::RANGES};

use crate::ui::{
    clock,
    query::Query,
    widgets::{Select, options},
};

const CUSTOM: &str = "custom";
const MIDNIGHT: &str = "00:00";

#[component]
pub fn RangeChoice(query: Query) -> impl IntoView {
    let is_custom = Memo::new(move |_| query.get("from").or(query.get("to")).is_some());
    let options = Signal::derive(move || {
        let custom = is_custom.get().then_some((CUSTOM, "Custom range"));
        let ranges = RANGES.map(|(value, label, _)| (value, label));
        options(&[("", "All time")].into_iter().chain(ranges).chain(custom).collect::<Vec<_>>())
    });
    let value =
        Signal::derive(move || if is_custom.get() { CUSTOM.into() } else { query.get("range").unwrap_or_default() });
    let choose = move |range: String| query.push(&[("range", &range), ("from", ""), ("to", "")]);
    view! { <Select name="Time range" options value choose=Callback::new(choose) /> }
}

/// A date with no time stands for the whole day: from its start, or until its end.
#[component]
pub fn TimeField(query: Query, is_end: bool) -> impl IntoView {
    let (key, label, time_label) = if is_end { ("to", "Until", "End time") } else { ("from", "From", "Start time") };
    let known = untrack(|| query.get(key)).and_then(|text| text.parse::<Time>().ok());
    let known_time = known.map(|time| format!("{:.5}", clock::of_day(time))).filter(|time| time != MIDNIGHT);
    let known_date =
        known.map(|time| clock::day(if is_end && known_time.is_none() { time.plus_ms(-1.0) } else { time }));
    let [date, time] = [&known_date, &known_time].map(|text| StoredValue::new(text.clone().unwrap_or_default()));
    let set = move |field: StoredValue<String>, event: web_sys::Event| {
        field.set_value(event_target_value(&event));
        let time = Some(time.get_value()).filter(|time| !time.is_empty());
        let moment =
            clock::local(&date.read_value(), time.as_deref().unwrap_or(if is_end { "24:00" } else { MIDNIGHT }));
        query.set(&[(key, &moment.map(|moment| moment.to_string()).unwrap_or_default()), ("range", "")]);
    };
    view! {
        <div class="moment">
            <label class="field">
                <span>{format!("{label} ({})", clock::zone(clock::browser_time()))}</span>
                <input type="date" max="9999-12-30" value=known_date on:change=move |event| set(date, event) />
            </label>
            <input type="time" aria-label=time_label value=known_time on:change=move |event| set(time, event) />
        </div>
    }
}
