//! A payload of any size under a heading, as a tree, as markdown or raw.

use std::sync::Arc;

use leptos::prelude::*;
use serde_json::Value;
use trace::format;

use super::{button, copy_button, dynamic, json_tree, markdown, when};

const FIRST_BYTES: usize = 8_000;
const MORE_BYTES: usize = 100_000;
const LONGEST_MARKDOWN: usize = 50_000;

/// The start of a text and its size, with the rest on request.
pub fn long_text(text: Arc<str>, first_bytes: usize) -> AnyView {
    if text.len() <= first_bytes {
        return text.to_string().into_any();
    }
    let (shown, size) = (RwSignal::new(first_bytes), text.len());
    let label = format!("… Show more ({} in all)", format::bytes(size));
    view! {
        {move || text[..text.floor_char_boundary(shown.get())].to_owned()}
        {when(move || shown.get() < size, move || button("text", label.clone(), move || *shown.write() += MORE_BYTES))}
    }
    .into_any()
}

fn raw(value: &Value) -> String {
    value.as_str().map_or_else(|| serde_json::to_string_pretty(value).unwrap_or_default(), Into::into)
}

type Render = fn(&Value) -> AnyView;

/// `rich` is a better view of the value than its tree, with its name.
pub fn value_section(title: &'static str, value: Value, rich: Option<(&'static str, Render)>) -> AnyView {
    let (value, is_raw) = (Arc::new(value), RwSignal::new(false));
    let prose: Render =
        |value| view! { <div class="box">{markdown(raw(value).into(), None.into()).0}</div> }.into_any();
    let is_prose = value.as_str().is_some_and(|text| text.len() < LONGEST_MARKDOWN);
    let rich = rich.or(is_prose.then_some(("Text", prose)));
    let name = rich.map(|(name, _)| name).or((!value.is_string()).then_some("Tree"));
    let tab = move |label: &'static str, wants_raw: bool| {
        let is_chosen = move || (is_raw.get() == wants_raw).to_string();
        view! { <button type="button" class="text" aria-pressed=is_chosen on:click=move |_| is_raw.set(wants_raw)>{label}</button> }
    };
    let copied = value.clone();
    let body = move || {
        Some(match rich {
            _ if is_raw.get() || name.is_none() => {
                view! { <pre class="box">{long_text(raw(&value).into(), FIRST_BYTES)}</pre> }.into_any()
            }
            Some((_, show)) => untrack(|| show(&value)),
            None => view! { <div class="box">{json_tree(value.clone(), 2)}</div> }.into_any(),
        })
    };
    view! {
        <div class="section">
            <div class="section-head">
                <h3>{title}</h3>
                {name.map(|name| (tab(name, false), tab("Raw", true)))}
                {copy_button(&title.to_lowercase(), move || raw(&copied))}
            </div>
            {dynamic(body)}
        </div>
    }
    .into_any()
}
