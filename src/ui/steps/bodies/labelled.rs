//! A line with its label.

use leptos::prelude::*;

/// Left out if there is no text.
#[component]
pub fn Labelled(label: &'static str, text: Option<String>) -> impl IntoView {
    let text = text.filter(|text| !text.is_empty());
    text.map(|text| view! { <p class="labelled"><span class="label">{label}</span><span>{text}</span></p> })
}
