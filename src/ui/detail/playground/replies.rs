//! The new reply beside the original.

use std::sync::Arc;

use leptos::prelude::*;
use trace::{
    commands::{ModelAnswer, Replayed},
    format,
};

use crate::ui::detail::messages::Reply;

#[component]
pub fn Replies(replayed: Replayed) -> impl IntoView {
    view! {
        {replayed.notes.into_iter().map(|note| view! { <p class="why small">{note}</p> }).collect_view()}
        <div class="both">
            <Answer title="Original reply" answer=replayed.original />
            <Answer title="New reply" answer=replayed.replay />
        </div>
    }
}

#[component]
fn Answer(title: &'static str, answer: ModelAnswer) -> impl IntoView {
    let usage = answer.usage.unwrap_or_default();
    let figures = [
        answer.model.unwrap_or_default(),
        format::tokens(usage.input_tokens, usage.output_tokens),
        format::usd(answer.cost_usd),
        format::duration(answer.duration_ms),
    ];
    let reply = match answer.output {
        Some(output) => view! { <Reply output=Arc::new(output) /> }.into_any(),
        None => "The source did not record it.".into_any(),
    };
    view! {
        <div role="group" aria-label=title>
            <h3>{title}</h3>
            <p class="muted small">{format::known(figures, " · ")}</p>
            {reply}
        </div>
    }
}
