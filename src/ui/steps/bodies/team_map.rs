//! The plan as the team's map: who has each task, how it stands, what was sent back and why, and what it cost.

use leptos::prelude::*;
use trace::{
    Status, format,
    outline::Item,
    shorten,
    team::{Ruling, Try},
};

use super::checklist::{Brief, status_word};
use crate::ui::{
    steps::{output::CLAMP, panel::Showing, spend::spend_within, tree::Tree},
    widgets::StatusMark,
};

#[component]
pub fn TeamMap(tree: Tree) -> impl IntoView {
    let count = Memo::new(move |_| tree.team.read().as_ref().map_or(0, |team| team.tasks.len()));
    view! {
        <ol class="checklist" aria-label="Tasks">
            <For each=move || 0..count.get() key=|at| *at let:at><Task tree at /></For>
        </ol>
        <p class="muted small team-total">{move || format::known(["Whole team".into(), format::totals(&tree.live().turn.read(), " · ")], ": ")}</p>
    }
}

#[component]
fn Task(tree: Tree, at: usize) -> impl IntoView {
    let task =
        Memo::new(move |_| tree.team.read().as_ref().and_then(|team| team.tasks.get(at).cloned()).unwrap_or_default());
    let tries =
        Memo::new(move |_| tree.team.read().as_ref().and_then(|team| team.tries.get(at).cloned()).unwrap_or_default());
    let word = Memo::new(move |_| status_word(&task.read()));
    let cost = move || {
        let steps: Vec<usize> =
            tries.read().iter().flat_map(|it| it.reviews.iter().copied().chain([it.member])).collect();
        spend_within(tree, &steps).map(|[_, cost]| format::known([cost], ""))
    };
    let open_steps = move |_| {
        if tree.panel.showing.get_untracked() != Showing::Everything {
            tree.panel.query.set(&[("show", "")]);
        }
        for attempt in tries.get_untracked() {
            tree.panel.set_open(&tree.live().id, Item::Span(attempt.member), true);
        }
        tree.sought.set(tries.read_untracked().first().map(|first| first.member));
    };
    let outcomes = move || {
        tries
            .get()
            .into_iter()
            .zip(1..)
            .map(|(attempt, number)| view! { <Outcome tree attempt number /> })
            .collect_view()
    };
    view! {
        <li data-task=word>
            <StatusMark word />
            <div>
                <div class="task-head">
                    <button type="button" title="Open its steps" disabled=move || tries.read().is_empty() on:click=open_steps>
                        {move || format!("{}. {}", at + 1, shorten(&task.read().task, CLAMP))}
                    </button>
                    <span class="muted small">{cost}</span>
                </div>
                {move || view! { <Brief task=task.get() /> }}
                {outcomes}
            </div>
        </li>
    }
}

/// What came of one try, once there is something to say.
#[component]
fn Outcome(tree: Tree, attempt: Try, number: usize) -> impl IntoView {
    let member = tree.live().cell(attempt.member).span;
    move || {
        let member = member.get();
        let reasons = shorten(&attempt.reasons.join(" "), CLAMP);
        let (mark, verdict, why) = match attempt.ruling {
            Some(Ruling::SentBack) => ("sent back", "sent back", reasons),
            Some(Ruling::Approved) => ("ok", "approved", String::new()),
            None if member.status == Status::Error => {
                ("error", "failed", member.error_preview.clone().unwrap_or_default())
            }
            None if member.status == Status::Paused => ("paused", "waits for a decision", String::new()),
            None if !reasons.is_empty() => ("reviewed", "reviewed", reasons),
            None => return None,
        };
        let colon = if why.is_empty() { "" } else { ": " };
        Some(view! {
            <p class="outcome" data-mark=mark>
                <strong>{format!("Try {number} by {} {verdict}{colon}", member.name)}</strong>
                {why}
            </p>
        })
    }
}
