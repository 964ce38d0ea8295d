//! Finding a step within the open turn.

use std::time::Duration;

use leptos::prelude::*;

use crate::{
    calls,
    ui::{query::Query, steps::Tree},
};

const TYPING_PAUSE: Duration = Duration::from_millis(200);

/// Selects a span, in a view that can show it.
pub fn go_to(query: Query, tree: Tree, span_id: &str) {
    untrack(|| {
        let is_folded = tree.live().position(span_id).is_some_and(|at| tree.outline.read().path(at).is_empty());
        if is_folded {
            tree.panel.is_raw.set(true);
        }
        let view = query.get("view").filter(|view| view == "waterfall").unwrap_or_default();
        query.set(&[("span", span_id), ("view", &view)]);
    });
}

#[component]
pub fn Finder(query: Query, tree: Tree) -> impl IntoView {
    let wanted = RwSignal::new(String::new());
    let found = LocalResource::new(move || {
        let (turn_id, text) = (tree.live().id.to_string(), wanted.get());
        async move { if text.trim().is_empty() { None } else { Some(calls::find_in_turn(turn_id, text).await) } }
    });
    let current = RwSignal::new(0);
    let go_to_match = move |number: usize| {
        if let Some(Some(Ok(ids))) = found.get_untracked()
            && !ids.is_empty()
        {
            current.set(number % ids.len());
            go_to(query, tree, &ids[number % ids.len()].span_id);
        }
    };
    Effect::new(move || {
        found.with(|_| {});
        go_to_match(0);
    });
    let typing = StoredValue::new(None::<TimeoutHandle>);
    let on_input = move |event| {
        let text = event_target_value(&event);
        typing.get_value().inspect(TimeoutHandle::clear);
        typing.set_value(set_timeout_with_handle(move || _ = wanted.try_set(text), TYPING_PAUSE).ok());
    };
    let count = move || {
        Some(match found.get()?? {
            Ok(ids) if ids.is_empty() => "No match".into(),
            Ok(ids) => format!("{} of {}", current.get() + 1, ids.len()),
            Err(error) => error.to_string(),
        })
    };
    view! {
        <input
            type="search"
            aria-label="Search within the turn"
            placeholder="Find in turn"
            title="Enter goes to the next match"
            on:input=on_input
            on:keydown=move |event| if event.key() == "Enter" { go_to_match(current.get_untracked() + 1) }
        />
        <span class="muted small" role="status">{count}</span>
    }
}
