//! A change of state, as Before and After.

use std::sync::Arc;

use leptos::prelude::*;
use serde_json::Value;
use trace::{
    Preview, Span,
    diff::{KeyChange, state_keys},
    format, shorten,
};

use crate::ui::{
    steps::output::{LARGEST_LOADED, payload_if_cut},
    widgets::JsonTree,
};

const MOST_KEYS: usize = 100;

#[component]
pub fn StateChange(span: Signal<Arc<Span>>) -> impl IntoView {
    let payload = payload_if_cut(span, LARGEST_LOADED.into());
    let is_full = RwSignal::new(false);
    let keys = Memo::new(move |_| {
        let span = span.read();
        let previews = [&span.input_preview, &span.output_preview];
        let [before, after] = match payload.read().as_ref() {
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
        let left_out = keys.len().saturating_sub(MOST_KEYS);
        keys.truncate(MOST_KEYS);
        Some(view! {
            <div class="sides">
                <Column title="Before" keys=keys.clone() side=|key| key.before />
                <Column title="After" keys side=|key| key.after />
            </div>
            {(left_out > 0).then(|| view! { <p class="muted">{format!("{left_out} more in the details")}</p> })}
        })
    };
    view! {
        <p class="state-bar">
            <span class="muted">{summary}</span>
            <button type="button" class="text" on:click=move |_| is_full.update(|full| *full = !*full)>
                {move || if is_full.get() { "Changed keys" } else { "Full state" }}
            </button>
        </p>
        {columns}
    }
}

#[component]
fn Column(title: &'static str, keys: Vec<KeyChange>, side: fn(KeyChange) -> Option<Value>) -> impl IntoView {
    let entry = |change: KeyChange| {
        view! {
            <div class="entry" class:same=!change.is_changed()>
                <span class="code">{shorten(&change.key, 100)} ": "</span>
                <JsonTree value=Arc::new(side(change.clone()).unwrap_or_default()) open_depth=1 />
            </div>
        }
    };
    view! {
        <div class=title.to_lowercase()>
            <p class="label">{title}</p>
            {keys.into_iter().map(entry).collect_view()}
        </div>
    }
}
