//! The filters in force that have no control of their own in the bar.

use leptos::prelude::*;
use trace::{Time, TurnFilter, search_box, shorten};

use super::chosen;
use crate::ui::{
    clock,
    query::{Pairs, Query},
};

pub fn in_words(key: &str, value: &str) -> String {
    let is_so = value != "false";
    match (key, value.parse::<Time>()) {
        ("failed", _) => if is_so { "with a failed step" } else { "with no failed step" }.into(),
        ("looping", _) => if is_so { "repeating a tool call" } else { "repeating no tool call" }.into(),
        ("forks" | "tests", _) => format!("{} {key}", if is_so { "with" } else { "without" }),
        ("has" | "lacks", _) => format!("with {} {}", if key == "has" { "a" } else { "no" }, shorten(value, 48)),
        ("from" | "to", Ok(time)) => {
            format!("{key} {} {} {}", clock::day(time), clock::of_day(time), clock::zone(time))
        }
        _ if key.contains('.') && value.starts_with('=') => format!("{key} is \"{}\"", shorten(&value[1..], 48)),
        _ => format!("{key}: {}", shorten(value, 48)),
    }
}

#[component]
pub fn Chips(query: Query) -> impl IntoView {
    let pairs = chosen(query);
    let shown = Memo::new(move |_| {
        let has_own_control = |key: &str, value: &str| match key {
            "status" | "range" | "sort" => query.get(key).as_deref() == Some(value),
            _ => search_box::KEYS.contains(&key),
        };
        pairs.get().into_iter().filter(|(key, value)| !has_own_control(key, value)).collect::<Pairs>()
    });
    let chip = move |(key, value): (String, String)| {
        let is_ignored =
            TurnFilter::of_pairs(vec![(key.clone(), value.clone())]).is_ok_and(|it| !it.ignored.is_empty());
        let text = format!(
            "{}{}",
            in_words(&key, &value),
            if is_ignored { " (no such filter, so it is ignored)" } else { "" }
        );
        let name = format!("Remove the filter {text}");
        let remove = move |_| {
            query.go(query.replacing(&|its_key, its_value| its_key == key && its_value == value, Pairs::new()))
        };
        view! { <button type="button" class="chip" class:warning=is_ignored aria-label=name on:click=remove>{text}</button> }
    };
    view! {
        <Show when=move || !shown.read().is_empty()>
            <div class="chips">{move || shown.get().into_iter().map(chip).collect_view()}</div>
        </Show>
    }
}
