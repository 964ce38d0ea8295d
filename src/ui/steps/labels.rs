//! A turn's labels as links to the turns that share them, and the flags and scores on its steps.

use std::sync::Arc;

use leptos::prelude::*;
use trace::{Turn, condition::exactly, shorten};

use super::tree::Tree;
use crate::ui::{query::href, scores::in_brief};

const SHOWN_AT_FIRST: usize = 8;

fn label_link((key, value): (String, String)) -> impl IntoView {
    let version = if key == "prompt" { value.as_str() } else { "" };
    let target = href("/traces", &[(key.as_str(), exactly(&key, &value).as_str()), ("version", version)]);
    let name = key.strip_prefix("meta.").unwrap_or(&key).to_owned();
    view! { <a class="tag" href=target title=format!("The turns with this {key}")><span>{name}</span> " " {shorten(&value, 40)}</a> }
}

#[component]
pub fn TurnLabels(tree: Tree) -> impl IntoView {
    let turn = Signal::<Arc<Turn>>::from(tree.live().turn);
    let labels = Memo::new(move |_| {
        let mut labels = turn.read().labels();
        labels.retain(|(key, _)| key != "project" && key != "environment");
        labels
    });
    let run = Memo::new(move |_| turn.read().test_run.clone());
    let flagged = Memo::new(move |_| {
        let mut steps = turn.read().flagged_steps.clone();
        steps.sort_by_key(|step| step.flag);
        steps.dedup_by_key(|step| step.flag);
        steps
    });
    let flags = move || {
        let to_step = move |span_id: &str| tree.live().position(span_id).into_iter().for_each(|at| tree.select(at));
        let button = |step: trace::flags::FlaggedStep| {
            view! { <button type="button" class="flag" title="Show the step" on:click=move |_| to_step(&step.span_id)>{step.flag.in_words()}</button> }
        };
        flagged.get().into_iter().map(button).collect_view()
    };
    let shown = RwSignal::new(SHOWN_AT_FIRST);
    let hidden = move || labels.read().len().saturating_sub(shown.get());
    view! {
        <div class="labels" role="group" aria-label="Labels">
            {flags}
            {move || run.get().map(|label| view! { <a class="tag" href=href("/evals", &[("run", &label)])><span>"test run"</span> " " {label.clone()}</a> })}
            {move || labels.get().into_iter().take(shown.get()).map(label_link).collect_view()}
            <Show when=move || hidden() != 0>
                <button type="button" class="text" on:click=move |_| shown.set(usize::MAX)>{move || format!("{} more", hidden())}</button>
            </Show>
        </div>
    }
}

#[component]
pub fn StepSigns(turn: Signal<Arc<Turn>>, span_id: String) -> impl IntoView {
    // Each with its class.
    let signs = Memo::new(move |_| {
        let turn = turn.read();
        let flags = turn
            .flagged_steps
            .iter()
            .filter(|step| step.span_id == span_id)
            .map(|step| ("flag", step.flag.in_words().to_owned()));
        let scores = turn.scores.iter().filter(|score| score.span_id.as_ref() == Some(&span_id));
        flags.chain(scores.map(|score| ("pill", shorten(&in_brief(score), 40)))).collect::<Vec<_>>()
    });
    move || {
        let signs: Vec<_> =
            signs.get().into_iter().map(|(class, text)| view! { <span class=class>{text}</span> }).collect();
        (!signs.is_empty()).then(|| view! { <p class="signs">{signs}</p> })
    }
}
