//! A team's plan as a list of numbered tasks.

use leptos::prelude::*;
use trace::{PlanTask, TaskStatus, format, shorten};

use crate::ui::{steps::output::CLAMP, widgets::StatusMark};

pub(super) fn status_word(task: &PlanTask) -> &'static str {
    match task.status {
        TaskStatus::Pending => "pending",
        TaskStatus::Running => "running",
        TaskStatus::Done => "ok",
        TaskStatus::Failed => "error",
        TaskStatus::Skipped => "skipped",
        TaskStatus::Cancelled => "cancelled",
    }
}

/// Who has the task, what comes before it, and what it should give.
#[component]
pub(super) fn Brief(task: PlanTask) -> impl IntoView {
    let earlier: Vec<String> = task.depends_on.iter().map(usize::to_string).collect();
    let about = [
        match earlier.len() {
            0 => String::new(),
            1 => format!("after task {}", earlier[0]),
            _ => format!("after tasks {}", earlier.join(", ")),
        },
        if task.attempts > 1 { format!("{} tries", task.attempts) } else { String::new() },
    ];
    let about = format::known(about, " · ");
    let dot = if about.is_empty() || task.expected_outcome.is_empty() { "" } else { " · " };
    view! { <p class="muted"><span class="worker">{task.worker}</span> " " {about} <span class="expected">{dot}{shorten(&task.expected_outcome, CLAMP)}</span></p> }
}

/// For a plan whose steps are not at hand.
#[component]
pub fn Checklist(tasks: Vec<PlanTask>) -> impl IntoView {
    let row = |(task, number): (PlanTask, usize)| {
        view! {
            <li data-task=status_word(&task)>
                <StatusMark word=status_word(&task) />
                <div>{format!("{number}. {}", shorten(&task.task, CLAMP))} <Brief task=task.clone() /></div>
            </li>
        }
    };
    view! { <ol class="checklist">{tasks.into_iter().zip(1..).map(row).collect_view()}</ol> }
}
