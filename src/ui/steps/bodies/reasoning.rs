//! A step of reasoning with its fields, or a model's thinking as text.

use std::sync::Arc;

use leptos::prelude::*;
use serde_json::Value;
use trace::{Span, text_of};

use super::{labelled::Labelled, text::ClampedText};
use crate::ui::{live_turn::Cell, steps::output::json_output};

#[component]
pub fn Reasoning(cell: Cell) -> impl IntoView {
    let span = Signal::<Arc<Span>>::from(cell.span.clone());
    let step = json_output(span);
    let is_text = move || span.read().output_preview.as_ref().is_none_or(|output| !output.json);
    view! {
        {move || step.get().filter(Value::is_object).map(|step| view! { <Step step /> })}
        <Show when=is_text><ClampedText cell=cell.clone() /></Show>
    }
}

#[component]
fn Step(step: Value) -> impl IntoView {
    let text = |key: &str| step.get(key).map(|value| text_of(value).into_owned());
    let confidence = step["confidence"].as_f64().map(|confidence| {
        view! {
            <p class="labelled">
                <span class="label">"Confidence"</span>
                <span><meter aria-label="Confidence" value=confidence></meter>{format!(" {confidence:.2}")}</span>
            </p>
        }
    });
    view! {
        <p>{text("reasoning")}</p>
        <Labelled label="Result" text=text("result") />
        <Labelled label="Action" text=text("action") />
        <Labelled label="Next" text=text("next_action") />
        {confidence}
    }
}
