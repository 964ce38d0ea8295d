//! A team's tasks, and how each stands. Tasks are numbered from 1, as the roles know them.

use serde_json::{Value, json};
use trace::{PlanTask, TaskStatus};

use super::roles::{Assignment, Plan, PlannedTask};

#[derive(Clone, Default)]
pub struct Task {
    pub shown: PlanTask,
    result: Option<String>,
    feedback: Option<String>,
}

pub struct Board {
    tasks: Vec<Task>,
    max_attempts: u32,
}

impl Board {
    pub fn new(max_attempts: u32) -> Self {
        Self { tasks: Vec::new(), max_attempts }
    }

    pub fn adopt(&mut self, plan: Plan) {
        for PlannedTask { task, worker, expected_outcome, depends_on } in plan.tasks {
            let shown = PlanTask { task, worker, expected_outcome, depends_on, ..PlanTask::default() };
            self.tasks.push(Task { shown, ..Task::default() });
        }
    }

    pub fn task(&self, number: usize) -> &Task {
        &self.tasks[number - 1]
    }

    /// A task can start once those it depends on have been tried.
    pub fn is_ready(&self, number: usize) -> bool {
        let Some(task) = number.checked_sub(1).and_then(|index| self.tasks.get(index)) else { return false };
        let can_try = task.shown.status != TaskStatus::Done && task.shown.attempts < self.max_attempts;
        can_try && task.shown.depends_on.iter().all(|&other| self.task(other).shown.attempts > 0)
    }

    pub fn has_ready_task(&self) -> bool {
        (1..=self.tasks.len()).any(|number| self.is_ready(number))
    }

    /// A task waits for the next round if one that it depends on is being tried again.
    pub fn startable(&self, mut orders: Vec<Assignment>) -> Vec<Assignment> {
        orders.retain(|order| self.is_ready(order.task));
        orders.sort_by_key(|order| order.task);
        orders.dedup_by_key(|order| order.task);
        let assigned: Vec<usize> = orders.iter().map(|order| order.task).collect();
        orders.retain(|order| !self.task(order.task).shown.depends_on.iter().any(|other| assigned.contains(other)));
        orders
    }

    /// What the worker is told.
    pub fn brief(&self, order: &Assignment, goal: &str) -> String {
        let task = self.task(order.task);
        let instruction = order.instruction.as_ref().filter(|text| !text.trim().is_empty()).unwrap_or(&task.shown.task);
        let aim = format!("Expected outcome: {}\nThe team's goal: {goal}", task.shown.expected_outcome);
        let mut paragraphs = vec![instruction.clone(), aim];
        for &other in &task.shown.depends_on {
            if let Some(result) = &self.task(other).result {
                paragraphs.push(format!("Result of task {other}:\n{result}"));
            }
        }
        if let Some(feedback) = &task.feedback {
            paragraphs.push(format!("Feedback on the last attempt: {feedback}"));
        }
        paragraphs.join("\n\n")
    }

    pub fn begin(&mut self, number: usize, worker: &str) {
        let shown = &mut self.tasks[number - 1].shown;
        shown.worker = worker.into();
        shown.status = TaskStatus::Running;
        shown.attempts += 1;
    }

    /// With feedback, the task has failed. With no result, it keeps that of its last attempt.
    pub fn end(&mut self, number: usize, result: Option<String>, feedback: Option<String>) {
        let task = &mut self.tasks[number - 1];
        task.shown.status = if feedback.is_some() { TaskStatus::Failed } else { TaskStatus::Done };
        task.result = result.or(task.result.take());
        task.feedback = feedback;
    }

    pub fn skip_untried(&mut self) {
        for task in self.tasks.iter_mut().filter(|task| task.shown.attempts == 0) {
            task.shown.status = TaskStatus::Skipped;
        }
    }

    /// For the plan's card.
    pub fn checklist(&self) -> Value {
        self.tasks.iter().map(|task| json!(task.shown)).collect()
    }

    /// For the roles.
    pub fn progress(&self) -> Value {
        let describe = |(task, number): (&Task, usize)| {
            json!({
                "number": number,
                "task": task.shown.task,
                "worker": task.shown.worker,
                "depends_on": task.shown.depends_on,
                "status": task.shown.status,
                "ready": self.is_ready(number),
                "attempts_left": self.max_attempts - task.shown.attempts,
                "result": task.result,
                "feedback": task.feedback,
            })
        };
        self.tasks.iter().zip(1..).map(describe).collect()
    }
}
