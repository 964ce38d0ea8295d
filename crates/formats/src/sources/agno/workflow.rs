//! The pauses and failures of a workflow's steps.

use serde_json::Value;
use trace::{Kind, Pause, Status, text_of};

use super::{Reader, Run, event_name};
use crate::json::Loose;

impl Reader {
    /// A step that raises is skipped by default, with no event: only a list of results has its error.
    pub(super) fn fail_steps(&mut self, run: &Run, results: &[Value]) {
        for result in results {
            self.fail_steps(run, result["steps"].items());
            let Some(error) = result["error"].text() else { continue };
            // Inside a Parallel, it has a name alone.
            let (calls, name) = match result["step_id"].text() {
                Some(id) => (self.drafts.repeats(run.span, &id), None),
                None if result["step_name"].is_string() => (run.steps.as_slice(), result["step_name"].text()),
                None => continue,
            };
            let is_it = |&at: &usize| {
                !self.drafts.status(at).is_finished() && (name.is_none() || self.drafts.get(at).name == name)
            };
            if let Some(step) = calls.iter().copied().find(is_it) {
                self.drafts.end(step, Status::Error, Some(error));
            }
        }
    }

    /// With `skip_on_failure`, the failure comes at once but names no step.
    pub(super) fn fail_unnamed_step(&mut self, run: &Run, output: &Value) {
        let error = output["error"].text().filter(|_| output.field(&["step_id", "step_name"]).is_null());
        if let Some((&step, error)) = run.steps.last().zip(error) {
            self.drafts.end(step, Status::Error, Some(error));
        }
    }

    /// Only a server sends `WorkflowPaused`, after the step's own event if there is one.
    pub(super) fn pause_workflow(&mut self, run: &mut Run, event: &Value) {
        if self.drafts.unfinished(run.span).into_iter().any(|at| self.drafts.status(at) == Status::Paused) {
            return;
        }
        let name = event.field(&["step_name", "paused_step_name"]).text().unwrap_or_else(|| "step".into());
        let at = self.drafts.child(run.span, None, Kind::Other, &name);
        let question = event.field(&["confirmation_message", "user_input_message", "output_review_message"]);
        let span = self.drafts.edit(at);
        span.input = question.present().map(|question| text_of(question).into_owned().into());
        span.note = Some(if event_name(event) == "StepOutputReview" { "review" } else { "workflow pause" }.into());
        (span.status, span.pause) = (Some(Status::Paused), Some(Box::new(Pause::default())));
        run.waiting = Some(at);
    }

    /// No event says how a pause was answered: the workflow just goes on.
    pub(super) fn resume_workflow(&mut self, run: &mut Run) {
        run.waiting.take().into_iter().for_each(|pause| self.drafts.end(pause, Status::Ok, None));
    }
}
