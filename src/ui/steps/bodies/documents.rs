//! What a search found: each document with its source and score, or else the text that it returned.

use std::sync::Arc;

use leptos::prelude::*;
use serde_json::Value;
use trace::{Span, shorten, text_of};

use super::text::ClampedText;
use crate::ui::{
    live_turn::Cell,
    steps::output::{CLAMP, json_output},
};

/// The detail panel has them all, and whole.
const MOST_LISTED: usize = 5;

fn document(found: &Value) -> impl IntoView + use<> {
    let field = |name: &str| found.get(name).map(|value| text_of(value).into_owned());
    let score = found["score"].as_f64().map(|score| view! { <span class="pill">{format!("score {score:.2}")}</span> });
    view! {
        <li>
            <p class="muted small">{field("source").or(field("id"))} " " {score}</p>
            <p>{field("text").map(|text| shorten(&text, CLAMP))}</p>
        </li>
    }
}

#[component]
pub fn Found(cell: Cell) -> impl IntoView {
    let output = json_output(Signal::<Arc<Span>>::from(cell.span.clone()));
    let documents = Memo::new(move |_| {
        let is_document = |item: &Value| item["text"].is_string() || item["score"].is_number();
        output.read().as_ref()?.as_array().filter(|items| !items.is_empty() && items.iter().all(is_document)).cloned()
    });
    move || {
        match documents.get() {
        Some(found) => view! {
            <ol class="documents">{found.iter().take(MOST_LISTED).map(document).collect_view()}</ol>
            {(found.len() > MOST_LISTED).then(|| view! { <p class="muted small">{format!("and {} more", found.len() - MOST_LISTED)}</p> })}
        }
        .into_any(),
        None => view! { <ClampedText cell=cell.clone() /> }.into_any(),
    }
    }
}
