//! A team role's or a member's task, thought and result.

use std::sync::Arc;

use leptos::prelude::*;
use serde::Deserialize;
use serde_json::Value;
use trace::{Kind, PlanTask, Span, Turn};

use super::{checklist::Checklist, labelled::Labelled};
use crate::ui::steps::output::{compact, json_output};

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

#[component]
pub fn Work(span: Signal<Arc<Span>>, turn: Signal<Arc<Turn>>, has_children: Memo<bool>) -> impl IntoView {
    let output = json_output(span);
    let has_turn_ended = Memo::new(move |_| turn.read().status.is_finished());
    move || {
        let (span, output) = (span.get(), output.get().unwrap_or_default());
        let mut tasks = if span.kind == Kind::Plan { Vec::<PlanTask>::deserialize(&output).ok() } else { None };
        if let Some(tasks) = tasks.as_mut().filter(|_| has_turn_ended.get()) {
            tasks.iter_mut().for_each(|task| task.settle(turn.read_untracked().status));
        }
        // An agent's text is on a message card among its steps.
        let is_text = span.output_preview.as_ref().is_some_and(|output| !output.json);
        let is_shown_below = has_children.get() && span.kind == Kind::Agent && span.credits.is_none() && is_text;
        let as_it_came = span.output_preview.as_ref().filter(|_| tasks.is_none() && !is_shown_below).map(compact);
        view! {
            <Labelled label="Task" text=span.task_preview.clone() />
            <Labelled label="Thought" text=span.thought_preview.clone() />
            <Labelled label="Output" text=in_words(&output).or(as_it_came) />
            {tasks.map(|tasks| view! { <Checklist tasks /> })}
        }
    }
}
