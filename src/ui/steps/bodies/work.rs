//! A team role's or a member's task, thought and result.

use std::sync::Arc;

use leptos::prelude::*;
use serde::Deserialize;
use serde_json::Value;
use trace::{Kind, PlanTask, Span, outline::Item, shorten};

use super::{checklist::Checklist, labelled::Labelled, team_map::TeamMap};
use crate::ui::steps::{
    output::{CLAMP, compact, json_output, own_output},
    tree::Tree,
};

/// An inspector's verdict, an orchestrator's orders, or merged feedback.
fn in_words(output: &Value) -> Option<String> {
    let feedback = output["feedback"].as_str();
    if let Some(is_approved) = output["approved"].as_bool() {
        return Some(format!(
            "{} {}",
            if is_approved { "Approved." } else { "Sent back." },
            feedback.unwrap_or_default()
        ));
    }
    let order =
        |order: &Value| format!("task {} to {}", order["task"], order["worker"].as_str().unwrap_or("its worker"));
    match output["assignments"].as_array() {
        Some(orders) if orders.is_empty() => Some("Finish.".into()),
        Some(orders) => Some(format!("Assign {}.", orders.iter().map(order).collect::<Vec<_>>().join(", "))),
        None => feedback.map(Into::into),
    }
}

/// Its first paragraph, since a table or a list makes no sense on one line.
fn opening_of(markdown: &str) -> String {
    let (first, rest) = markdown.trim().split_once("\n\n").unwrap_or((markdown, ""));
    shorten(&format!("{}{}", first.replace("**", ""), if rest.is_empty() { "" } else { " …" }), CLAMP)
}

#[component]
pub fn Work(tree: Tree, at: usize, span: Signal<Arc<Span>>, has_children: Memo<bool>) -> impl IntoView {
    let output = json_output(span);
    let is_map =
        Memo::new(move |_| tree.team.read().as_ref().is_some_and(|team| team.plan == at && !team.tasks.is_empty()));
    let is_open = tree.is_open(Item::Span(at));
    let turn_status = Memo::new(move |_| tree.live().turn.read().status);
    let in_full = move || {
        let (span, output) = (span.get(), output.get().unwrap_or_default());
        let mut tasks = if span.kind == Kind::Plan { Vec::<PlanTask>::deserialize(&output).ok() } else { None };
        tasks.iter_mut().flatten().for_each(|task| task.settle(turn_status.get()));
        // An agent's text is on a message card among its steps.
        let is_text = span.output_preview.as_ref().is_some_and(|output| !output.json);
        let is_shown_below =
            has_children.get() && is_open.get() && span.kind == Kind::Agent && span.credits.is_none() && is_text;
        let as_it_came = own_output(&span).filter(|_| tasks.is_none() && !is_shown_below);
        let as_it_came =
            as_it_came.map(|output| if is_text && !is_open.get() { opening_of(&output.text) } else { compact(output) });
        let outcome = in_words(&output).or(as_it_came);
        // Closed, a card says one thing: what came of it, or else what it is about.
        let shows_brief = is_open.get() || outcome.is_none() && !is_map.get();
        let is_check = output["approved"].is_boolean();
        view! {
            <Labelled label=if is_check { "Check" } else { "Task" } text=span.task_preview.clone().filter(|_| shows_brief || is_check) />
            <Labelled label="Thought" text=span.thought_preview.clone().filter(|_| shows_brief) />
            <Labelled label="Output" text=outcome />
            {tasks.filter(|_| !is_map.get()).map(|tasks| view! { <Checklist tasks /> })}
        }
    };
    view! {
        {in_full}
        <Show when=move || is_map.get()><TeamMap tree /></Show>
    }
}
