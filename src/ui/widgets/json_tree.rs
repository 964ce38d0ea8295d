//! JSON as a tree. Only open branches are built, a page at a time, so size does not matter.

use std::sync::Arc;

use leptos::prelude::*;
use serde_json::Value;
use trace::{format, shorten};

use super::{button, long_text, span, when};

const PAGE: usize = 100;
/// Larger branches start closed.
const SMALL: usize = 30;

/// Branches start open down to `open_depth`.
pub fn json_tree(value: Arc<Value>, open_depth: usize) -> AnyView {
    view! { <div class="json">{node(value, String::new(), None, open_depth)}</div> }.into_any()
}

fn children(value: &Value) -> Box<dyn ExactSizeIterator<Item = (Option<&str>, &Value)> + '_> {
    match value {
        Value::Object(fields) => Box::new(fields.iter().map(|(key, field)| (Some(key.as_str()), field))),
        Value::Array(items) => Box::new(items.iter().map(|item| (None, item))),
        _ => Box::new(std::iter::empty()),
    }
}

/// What a closed branch shows of itself.
fn hint(value: &Value) -> String {
    match children(value).next() {
        Some((Some(key), Value::String(text))) => format!(" {}: {:?}, … ", shorten(key, 20), shorten(text, 24)),
        _ => {
            format!(" {} ", format::count(children(value).len() as u64, if value.is_array() { "item" } else { "key" }))
        }
    }
}

fn node(root: Arc<Value>, pointer: String, key: Option<&str>, open_depth: usize) -> AnyView {
    let value = root.pointer(&pointer).unwrap_or(&Value::Null);
    let (label, count) = (key.map(|key| span("key", format!("{}: ", shorten(key, 200)))), children(value).len());
    if count == 0 {
        let leaf = match value {
            Value::String(text) => {
                view! { <span class="string">"\""{long_text(text.as_str().into(), 600)}"\""</span> }.into_any()
            }
            Value::Number(number) => span("number", shorten(number.as_str(), 2_000)),
            other => span("literal", other.to_string()),
        };
        return view! { <div class="line">{label}{leaf}</div> }.into_any();
    }
    let (is_open, pages) = (RwSignal::new(open_depth > 0 && (count <= SMALL || pointer.is_empty())), RwSignal::new(1));
    let ((opening, closing), hint) = (if value.is_array() { ("[", "]") } else { ("{", "}") }, hint(value));
    let place = StoredValue::new((root, pointer));
    let page = move |page: usize| {
        let (root, pointer) = place.get_value();
        let child = |(index, (key, _)): (usize, (Option<&str>, _))| {
            let step = key.map_or_else(|| index.to_string(), |key| key.replace('~', "~0").replace('/', "~1"));
            node(root.clone(), format!("{pointer}/{step}"), key, open_depth.saturating_sub(1))
        };
        children(root.pointer(&pointer).unwrap_or(&Value::Null))
            .enumerate()
            .skip(page * PAGE)
            .take(PAGE)
            .map(child)
            .collect_view()
    };
    let more = move || {
        let label = Signal::derive(move || format!("Show more ({} left)", count.saturating_sub(pages.get() * PAGE)));
        button("text", label, move || *pages.write() += 1)
    };
    let branch = move || {
        view! {
            <div class="branch">
                <For each=move || 0..pages.get() key=|page| *page children=page />
                {when(move || pages.get() * PAGE < count, more)}
            </div>
            <div class="line">{closing}</div>
        }
        .into_any()
    };
    view! {
        <button type="button" class="line fold" aria-expanded=move || is_open.get().to_string() on:click=move |_| is_open.update(|open| *open = !*open)>
            {label}{opening}{move || (!is_open.get()).then(|| format!("{hint}{closing}"))}
        </button>
        {when(move || is_open.get(), branch)}
    }
    .into_any()
}
