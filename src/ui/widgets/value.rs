//! A payload of any size under a heading, as a tree, as markdown or raw.

use std::sync::Arc;

use leptos::prelude::*;
use serde_json::Value;
use trace::gist_rules::json_in;

use super::{controls::CopyButton, json_tree::JsonTree, long_text::LongText, markdown::Markdown};

const FIRST_BYTES: usize = 8_000;
const LONGEST_MARKDOWN: usize = 50_000;

fn raw(value: &Value) -> String {
    value.as_str().map_or_else(|| format!("{value:#}"), Into::into)
}

/// A better view of a value than its raw text.
#[derive(Clone, Copy)]
pub struct RichView {
    pub name: &'static str,
    pub show: fn(Arc<Value>) -> AnyView,
}

impl RichView {
    fn usual_for(value: &Value) -> Option<Self> {
        let prose = |value: Arc<Value>| view! { <div class="box"><Markdown source=raw(&value) /></div> }.into_any();
        let tree = |value| view! { <div class="box"><JsonTree value open_depth=2 /></div> }.into_any();
        let tree_within = |text: Arc<Value>| {
            view! { <div class="box"><JsonTree value=json_in(&text).map_or(text, Arc::new) open_depth=2 /></div> }
                .into_any()
        };
        match value {
            Value::String(_) if json_in(value).is_some() => Some(Self { name: "Tree", show: tree_within }),
            Value::String(text) if text.len() < LONGEST_MARKDOWN => Some(Self { name: "Text", show: prose }),
            Value::String(_) => None,
            _ => Some(Self { name: "Tree", show: tree }),
        }
    }
}

/// Plain text under a heading.
#[component]
pub fn Section(title: &'static str, text: String, #[prop(optional)] is_failure: bool) -> impl IntoView {
    view! {
        <div class="section">
            <div class="section-head">
                <h3>{title}</h3>
                <CopyButton what=title.to_lowercase() text=text.clone() />
            </div>
            <pre class="box" class:failed=is_failure><LongText text first_bytes=FIRST_BYTES /></pre>
        </div>
    }
}

#[component]
pub fn ValueSection(
    title: &'static str,
    value: Value,
    #[prop(optional_no_strip)] rich: Option<RichView>,
) -> impl IntoView {
    let rich = rich.or_else(|| RichView::usual_for(&value));
    let value = StoredValue::new(Arc::new(value));
    let is_raw = RwSignal::new(false);
    let tab = move |label: &'static str, wants_raw: bool| {
        let is_chosen = move || (is_raw.get() == wants_raw).to_string();
        view! { <button type="button" class="text" aria-pressed=is_chosen on:click=move |_| is_raw.set(wants_raw)>{label}</button> }
    };
    let as_text =
        move || view! { <pre class="box"><LongText text=raw(&value.read_value()) first_bytes=FIRST_BYTES /></pre> };
    view! {
        <div class="section">
            <div class="section-head">
                <h3>{title}</h3>
                {rich.map(|rich| (tab(rich.name, false), tab("Raw", true)))}
                <CopyButton what=title.to_lowercase() text=Signal::derive(move || raw(&value.read_value())) />
            </div>
            <Show when=move || rich.is_some() && !is_raw.get() fallback=as_text>
                {rich.map(|rich| (rich.show)(value.get_value()))}
            </Show>
        </div>
    }
}
