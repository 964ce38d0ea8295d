//! A team's plan.

use leptos::prelude::*;
use trace::{PlanTask, TaskStatus, shorten};

use crate::ui::{steps::output::CLAMP, widgets::StatusMark};

#[component]
pub fn Checklist(tasks: Vec<PlanTask>) -> impl IntoView {
    view! { <ol class="checklist">{tasks.into_iter().map(|task| view! { <Task task /> }).collect_view()}</ol> }
}

#[component]
fn Task(task: PlanTask) -> impl IntoView {
    let word = match task.status {
        TaskStatus::Pending => "pending",
        TaskStatus::Running => "running",
        TaskStatus::Done => "ok",
        TaskStatus::Failed => "error",
        TaskStatus::Skipped => "skipped",
        TaskStatus::Cancelled => "cancelled",
    };
    let attempts =
        (task.attempts > 1).then(|| view! { <span class="pill">{format!("attempt {}", task.attempts)}</span> });
    view! {
        <li data-task=word>
            <StatusMark word />
            <div>
                {shorten(&task.task, CLAMP)} " " <span class="pill">{task.worker}</span> " " {attempts}
                <p class="muted">{shorten(&task.expected_outcome, CLAMP)}</p>
            </div>
        </li>
    }
}
