//! Finding a step within the open turn.

use std::time::Duration;

use leptos::{html, prelude::*};

use crate::{
    calls,
    ui::{steps::Tree, tasks::latest, widgets::is_narrow},
};

const TYPING_PAUSE: Duration = Duration::from_millis(200);

/// Selects a span, in a view that can show it.
pub fn go_to(tree: Tree, span_id: &str) {
    let query = tree.panel.query;
    untrack(|| {
        let is_hidden = tree.live().position(span_id).is_some_and(|at| tree.outline.read().path(at).is_empty());
        let is_folded = tree.live().position(span_id).is_some_and(|at| tree.live().cell(at).span.read().folded);
        let view = query.get("view").filter(|view| view == "waterfall").unwrap_or_default();
        let mut changes = vec![("span", span_id), ("view", &view)];
        changes.extend(is_hidden.then_some(("show", "")));
        changes.extend((is_hidden && is_folded).then_some(("raw", "true")));
        query.set(&changes);
    });
}

#[component]
pub fn Finder(tree: Tree) -> impl IntoView {
    let (query, hits) = (tree.panel.query, tree.panel.hits);
    let wanted = query.memo("find");
    let found = latest(move || {
        let (turn_id, text) = (tree.live().id.to_string(), wanted.get().filter(|text| !text.trim().is_empty()));
        async move { Some(calls::find_in_turn(turn_id, text?).await) }
    });
    let current =
        Memo::new(move |_| hits.read().iter().position(|hit| Some(&hit.span_id) == query.get("span").as_ref()));
    let step = move |is_back: bool| {
        let count = hits.read_untracked().len();
        let next = current.get_untracked().map_or(0, |at| if is_back { at + count - 1 } else { at + 1 } % count);
        if let Some(hit) = hits.get_untracked().get(next) {
            go_to(tree, &hit.span_id);
        }
    };
    let has_typed = StoredValue::new(false);
    Effect::new(move || {
        hits.set(found.get().flatten().and_then(Result::ok).unwrap_or_default());
        // A link keeps its own step, and details that cover the field wait for Enter.
        let goes_there = if has_typed.get_value() { !is_narrow() } else { untrack(|| query.get("span")).is_none() };
        if let Some(first) = hits.get_untracked().first().filter(|_| goes_there) {
            go_to(tree, &first.span_id);
        }
    });
    on_cleanup(move || _ = hits.try_set(Vec::new()));
    let typing = StoredValue::new(None::<TimeoutHandle>);
    on_cleanup(move || _ = typing.try_get_value().flatten().inspect(TimeoutHandle::clear));
    let on_input = move |event| {
        let text = event_target_value(&event);
        has_typed.set_value(true);
        typing.get_value().inspect(TimeoutHandle::clear);
        let find = move || {
            typing.set_value(None);
            query.set(&[("find", &text)]);
        };
        typing.set_value(set_timeout_with_handle(find, TYPING_PAUSE).ok());
    };
    let input = NodeRef::<html::Input>::new();
    Effect::new(move || {
        let text = wanted.get().unwrap_or_default();
        if let Some(input) = input.get().filter(|_| typing.get_value().is_none()) {
            input.set_value(&text);
        }
    });
    let count = move || {
        Some(match (found.get()??, current.get()) {
            (Ok(hits), _) if hits.is_empty() => "No match".into(),
            (Ok(hits), Some(at)) => format!("{} of {}", at + 1, hits.len()),
            (Ok(hits), None) => format!("In {}", trace::format::count(hits.len() as u64, "step")),
            (Err(error), _) => error.to_string(),
        })
    };
    view! {
        <input
            type="search"
            node_ref=input
            aria-label="Search within the turn"
            placeholder="Find in turn"
            title="Enter goes to the next match, and Shift+Enter to the one before"
            on:input=on_input
            on:keydown=move |event| if event.key() == "Enter" { step(event.shift_key()) }
        />
        <span class="muted small" role="status">{count}</span>
    }
}
