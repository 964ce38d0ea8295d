//! JSON as a tree. Only open branches are built, a page at a time, so size does not matter.

use std::sync::Arc;

use leptos::prelude::*;
use serde_json::Value;
use trace::{MASK, condition::exactly, format, shorten, text_of};

use super::long_text::LongText;
use crate::ui::query::href;

const PAGE: usize = 100;
/// Larger branches start closed.
const SMALL: usize = 30;
const LONGEST_LINKED: usize = 200;

/// In a tree below a provider of this, a value links to the turns in which the tool had it too.
#[derive(Clone)]
pub struct ValueLinks {
    pub tool: String,
    /// `input` or `output`.
    pub side: &'static str,
}

impl ValueLinks {
    /// `path` is empty, or has a dot before each key.
    pub fn to(&self, path: &str, value: &Value) -> Option<String> {
        let text = text_of(value);
        let key = format!("{}{path}", self.side);
        let is_findable =
            !value.is_array() && !value.is_object() && text.len() <= LONGEST_LINKED && !text.contains(MASK);
        is_findable.then(|| href("/traces", &[("tool", &self.tool), (key.as_str(), &exactly(&key, &text))]))
    }
}

/// Branches start open down to `open_depth`.
#[component]
pub fn JsonTree(value: Arc<Value>, open_depth: usize) -> impl IntoView {
    view! { <div class="json"><Node root=value pointer=String::new() path=String::new() name=None open_depth /></div> }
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

/// The value that `pointer` leads to. `path` has only the keys on the way, and `name` is its own.
#[component]
fn Node(root: Arc<Value>, pointer: String, path: String, name: Option<String>, open_depth: usize) -> impl IntoView {
    let value = root.pointer(&pointer).unwrap_or(&Value::Null);
    let label = name.map(|name| view! { <span class="key">{format!("{name}: ")}</span> });
    let count = children(value).len();
    if count == 0 {
        let leaf = match value {
            Value::String(text) => {
                view! { <span class="string">"\"" <LongText text=text.clone() first_bytes=600 /> "\""</span> }
                    .into_any()
            }
            Value::Number(number) => view! { <span class="number">{shorten(number.as_str(), 2_000)}</span> }.into_any(),
            other => view! { <span class="literal">{other.to_string()}</span> }.into_any(),
        };
        let leaf = match use_context::<ValueLinks>().and_then(|links| links.to(&path, value)) {
            Some(target) => {
                view! { <a href=target title="Find the turns with this value" draggable="false">{leaf}</a> }.into_any()
            }
            None => leaf,
        };
        return view! { <div class="line">{label}{leaf}</div> }.into_any();
    }
    let is_open = RwSignal::new(open_depth > 0 && (count <= SMALL || pointer.is_empty()));
    let pages = RwSignal::new(1);
    let (opening, closing) = if value.is_array() { ("[", "]") } else { ("{", "}") };
    let closed_text = format!("{}{closing}", hint(value));
    let place = StoredValue::new((root, pointer, path));
    let page = move |page: usize| {
        let (root, pointer, path) = place.get_value();
        let child = |(index, (key, _)): (usize, (Option<&str>, _))| {
            let step = key.map_or_else(|| index.to_string(), |key| key.replace('~', "~0").replace('/', "~1"));
            let name = key.map(|key| shorten(key, 200));
            let path = key.map_or_else(|| path.clone(), |key| format!("{path}.{key}"));
            view! { <Node root=root.clone() pointer=format!("{pointer}/{step}") path name open_depth=open_depth.saturating_sub(1) /> }.into_any()
        };
        let all = children(root.pointer(&pointer).unwrap_or(&Value::Null)).enumerate();
        all.skip(page * PAGE).take(PAGE).map(child).collect_view()
    };
    let left = move || count.saturating_sub(pages.get() * PAGE);
    view! {
        <button type="button" class="line fold" aria-expanded=move || is_open.get().to_string() on:click=move |_| is_open.update(|open| *open = !*open)>
            {label}
            {opening}
            {move || (!is_open.get()).then(|| closed_text.clone())}
        </button>
        <Show when=move || is_open.get()>
            <div class="branch">
                <For each=move || 0..pages.get() key=|page| *page children=page />
                <Show when=move || left() != 0>
                    <button type="button" class="text" on:click=move |_| *pages.write() += 1>{move || format!("Show more ({} left)", left())}</button>
                </Show>
            </div>
            <div class="line">{closing}</div>
        </Show>
    }
    .into_any()
}
