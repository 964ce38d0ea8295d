//! What a tool gave.

use std::sync::Arc;

use leptos::prelude::*;
use trace::{Preview, Span, format};

use super::labelled::Labelled;
use crate::ui::{
    steps::output::{compact, own_output},
    widgets::Images,
};

/// A result says its size from this many bytes.
const LARGE: usize = 10_000;

#[component]
pub fn ToolResult(span: Signal<Arc<Span>>) -> impl IntoView {
    let result = |output: &Preview| {
        let size = output
            .bytes
            .filter(|&bytes| bytes > LARGE)
            .map(|bytes| view! { <span class="pill">{format::bytes(bytes)}</span> });
        view! { <p class="result"><span class="code">{compact(output)}</span>{size}</p> }
    };
    move || {
        let span = span.get();
        view! {
            <Labelled label="Thought" text=span.thought_preview.clone() />
            {own_output(&span).map(result)}
            <Images span />
        }
    }
}
