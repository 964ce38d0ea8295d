//! One version of a system prompt: when it was first seen, and how it differs from the one before.

use leptos::prelude::*;
use trace::{PromptVersion, compare::Difference, format, links};

use super::compare::Changes;
use crate::ui::{
    api, clock,
    query::{Query, href},
    widgets::{Fact, Loaded, Section},
};

#[component]
pub fn PromptView(query: Query, version: String) -> impl IntoView {
    let path = format!("/api/v1/prompts/{}", links::encode(&version));
    let resource = LocalResource::new(move || {
        let path = path.clone();
        async move { api::get::<PromptVersion>(&path).await }
    });
    view! {
        <section class="steps" aria-label="Prompt version">
            <div class="bar">
                <h2>"Prompt " <span class="code">{version}</span></h2>
                <button type="button" class="close" aria-label="Close the prompt" on:click=move |_| query.push(&[("version", "")])></button>
            </div>
            <div class="scroll">
                <div class="inner"><Loaded resource waiting="Loading the prompt…" let:prompt><Report prompt /></Loaded></div>
            </div>
        </section>
    }
}

#[component]
fn Report(prompt: PromptVersion) -> impl IntoView {
    let PromptVersion { version, first_seen, first_turn, first_release, turns, text, previous, changes } = prompt;
    let link = |pairs: &[(&str, &str)], text: String| view! { <a href=href("/traces", pairs)>{text}</a> };
    let to_previous = previous.as_ref().map(|previous| {
        let [first, second] = [previous, &version].map(|version| href("", &[("prompt", version)]).split_off(1));
        view! {
            {link(&[("prompt", previous), ("version", previous)], previous.clone())}
            <a class="onward" href=href("/insights", &[("group_by", "prompt"), ("first", &first), ("second", &second)])>"Set their figures side by side"</a>
        }
    });
    let changes = changes.map(|sides| {
        view! {
            <div class="section">
                <h3>"What changed"</h3>
                <Changes difference=Difference { label: String::new(), sides } />
            </div>
        }
    });
    view! {
        <div class="sheet">
            <dl class="facts">
                <Fact name="First seen" value=Some(link(&[("prompt", &version), ("turn", &first_turn)], clock::full(first_seen))) />
                <Fact name="First release" value=first_release.map(|release| link(&[("release", &release)], release.clone())) />
                <Fact name="Used in" value=Some(link(&[("prompt", &version), ("forks", "false")], format::count(turns, "turn"))) />
                <Fact name="The version before" value=to_previous />
            </dl>
            {changes}
            {match text {
                Some(text) => view! { <Section title="Text" text /> }.into_any(),
                None => view! { <p class="muted">"The sender named this version, and left its text out."</p> }.into_any(),
            }}
        </div>
    }
}
