//! Every other filter, with the keys and values that exist as suggestions.

use leptos::prelude::*;
use trace::{Labels, TurnFilter, condition::is_label, flags::Flag};

use super::time_range::TimeField;
use crate::{
    calls::{self, CallError},
    ui::{
        query::Query,
        widgets::{Problem, Switch},
    },
};

const NAMED: [(&str, &str); 8] = [
    ("project", "Project"),
    ("environment", "Environment"),
    ("release", "Release"),
    ("conversation", "Conversation"),
    ("user", "User"),
    ("agent", "Agent"),
    ("model", "Model"),
    ("tool", "Tool"),
];
/// The filters that are no labels.
const OTHER_KEYS: [&str; 6] = ["input.", "output.", "duration_ms", "cost_usd", "has", "lacks"];
const MOST_SUGGESTIONS: usize = 200;

#[component]
fn Suggestions(id: String, #[prop(into)] values: Signal<Vec<String>>) -> impl IntoView {
    let option = |value| view! { <option value=value></option> };
    view! { <datalist id=id>{move || values.get().into_iter().take(MOST_SUGGESTIONS).map(option).collect_view()}</datalist> }
}

fn values_of(labels: &Labels, key: &str) -> Vec<String> {
    match key {
        "has" | "lacks" => labels.keys().filter(|name| is_label(name)).cloned().collect(),
        "flag" if !labels.contains_key(key) => Flag::ALL.map(|flag| flag.as_str().into()).into(),
        _ => labels.get(key).into_iter().flatten().cloned().collect(),
    }
}

#[component]
pub fn FilterForm(query: Query) -> impl IntoView {
    let loaded = LocalResource::new(calls::labels);
    let labels = Memo::new(move |_| loaded.get().and_then(Result::ok).unwrap_or_default());
    let named = move |(key, label): (&'static str, &'static str)| {
        view! {
            <label class="field">
                <span>{label}</span>
                <input
                    type="text"
                    list=format!("known-{key}")
                    prop:value=move || query.get(key).unwrap_or_default()
                    on:change=move |event| query.push(&[(key, event_target_value(&event).trim())])
                />
                <Suggestions id=format!("known-{key}") values=Signal::derive(move || values_of(&labels.read(), key)) />
            </label>
        }
    };
    view! {
        <div class="filter-form">
            <AnyFilter query labels />
            {NAMED.map(named).into_iter().collect_view()}
            <TimeField query is_end=false />
            <TimeField query is_end=true />
            <Switch query label="With a failed step" key="failed" />
            <Switch query label="Repeating a tool call" key="looping" />
            <Switch query label="Also the turns of test runs" key="tests" />
        </div>
    }
}

#[component]
fn AnyFilter(query: Query, labels: Memo<Labels>) -> impl IntoView {
    let [key, value] = [(); 2].map(|()| RwSignal::new(String::new()));
    let refusal = RwSignal::new(None::<String>);
    let add = move |event: web_sys::SubmitEvent| {
        event.prevent_default();
        let pair =
            (key.get_untracked().trim().trim_end_matches('.').to_owned(), value.get_untracked().trim().to_owned());
        match TurnFilter::of_pairs(vec![pair.clone()]) {
            Err(error) => refusal.set(Some(CallError::Refused(error.to_string()).to_string())),
            Ok(filter) if !filter.ignored.is_empty() => {
                refusal.set(Some(format!("There is no filter {0}. Try meta.{0}, input.{0} or output.{0}.", pair.0)));
            }
            Ok(filter) => {
                let is_replaced = |its_key: &str, its_value: &str| {
                    its_key == pair.0 && (filter.conditions.is_empty() || its_value == pair.1)
                };
                query.go(query.replacing(&is_replaced, vec![pair.clone()]));
                refusal.set(None);
                [key, value].iter().for_each(|field| field.set(String::new()));
            }
        }
    };
    let keys = Signal::derive(move || labels.read().keys().cloned().chain(OTHER_KEYS.map(Into::into)).collect());
    let field = |label: &'static str, list: &'static str, hint: &'static str, text: RwSignal<String>| {
        view! {
            <label class="field">
                <span>{label}</span>
                <input type="text" required list=list placeholder=hint prop:value=text on:input=move |event| text.set(event_target_value(&event)) />
            </label>
        }
    };
    view! {
        <form class="any-filter" on:submit=add>
            {field("Key", "known-keys", "tag, meta.plan, input.amount", key)}
            {field("Value", "known-values", "a value, or >100", value)}
            <button>"Add filter"</button>
            <Suggestions id="known-keys".into() values=keys />
            <Suggestions id="known-values".into() values=Signal::derive(move || values_of(&labels.read(), key.read().trim())) />
            <Problem error=refusal.into() />
        </form>
    }
}
