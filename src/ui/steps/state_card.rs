//! A change of state, as Before and After.

use std::sync::Arc;

use leptos::prelude::*;
use serde_json::Value;
use trace::{
    Preview, Span,
    diff::{KeyChange, state_keys},
    format, shorten,
};

use super::bodies::payload_if_cut;
use crate::ui::widgets::{dynamic, json_tree};

const MOST_KEYS: usize = 100;

fn column(title: &'static str, keys: &[KeyChange], side: fn(&KeyChange) -> &Option<Value>) -> AnyView {
    let entry = |change: &KeyChange| {
        let value = json_tree(Arc::new(side(change).clone().unwrap_or_default()), 1);
        view! { <div class="entry" class:same=!change.is_changed()><span class="code">{shorten(&change.key, 100)}": "</span>{value}</div> }
    };
    view! { <div class=title.to_lowercase()><p class="label">{title}</p>{keys.iter().take(MOST_KEYS).map(entry).collect_view()}</div> }.into_any()
}

pub fn state_body(it: Signal<Arc<Span>>) -> AnyView {
    let (payload, is_full) = (payload_if_cut(it, true.into()), RwSignal::new(false));
    let keys = Memo::new(move |_| {
        let (it, payload) = (it.read(), payload.read());
        let previews = [&it.input_preview, &it.output_preview];
        let [before, after] = match payload.as_ref() {
            Some(payload) => [payload.input.clone(), payload.output.clone()],
            None if previews.iter().copied().flatten().any(Preview::is_cut) => return None,
            None => previews.map(|preview| preview.as_ref().and_then(Preview::value)),
        };
        Some(state_keys(before.as_ref(), after.as_ref()))
    });
    let summary = move || match keys.read().as_ref() {
        Some(keys) => {
            format!("{} changed", format::count(keys.iter().filter(|key| key.is_changed()).count() as u64, "key"))
        }
        None => "A large state: open its details to read it".into(),
    };
    let columns = move || {
        let mut keys = keys.get()?;
        keys.retain(|key| is_full.get() || key.is_changed());
        let more = keys
            .len()
            .checked_sub(MOST_KEYS + 1)
            .map(|more| view! { <p class="muted">{format!("{} more in the details", more + 1)}</p> });
        Some(view! { <div class="sides">{column("Before", &keys, |key| &key.before)}{column("After", &keys, |key| &key.after)}</div>{more} }.into_any())
    };
    view! {
        <p class="state-bar">
            <span class="muted">{summary}</span>
            <button type="button" class="text" on:click=move |_| is_full.update(|full| *full = !*full)>
                {move || if is_full.get() { "Changed keys" } else { "Full state" }}
            </button>
        </p>
        {dynamic(columns)}
    }
    .into_any()
}
