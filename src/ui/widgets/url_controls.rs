//! Controls whose value is a part of the page's URL.

use leptos::prelude::*;

use super::controls::Select;
use crate::ui::query::Query;

/// Values with their labels, as a `Select` takes them.
pub fn options(pairs: &[(&str, &str)]) -> Vec<(String, String)> {
    pairs.iter().map(|&(value, label)| (value.into(), label.into())).collect()
}

#[component]
pub fn Choice(
    query: Query,
    name: &'static str,
    key: &'static str,
    #[prop(into)] options: Signal<Vec<(String, String)>>,
) -> impl IntoView {
    let value = Signal::derive(move || query.get(key).unwrap_or_default());
    view! { <Select name options value choose=Callback::new(move |value: String| query.push(&[(key, &value)])) /> }
}

#[component]
pub fn Switch(query: Query, label: &'static str, key: &'static str) -> impl IntoView {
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
