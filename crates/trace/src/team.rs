//! A team's map: each task of its plan, who tried it, and what the inspectors said of each try.

use serde_json::Value;

use crate::{Kind, PlanTask, Preview, Span, Status};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ruling {
    Approved,
    SentBack,
}

/// One member's try at a task. Numbers are positions in the list of spans.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Try {
    pub member: usize,
    pub reviews: Vec<usize>,
    /// `None` while it is being reviewed, and where the sender's reviews are free text.
    pub ruling: Option<Ruling>,
    /// Why it was sent back, or what the reviews say.
    pub reasons: Vec<String>,
}

fn json(output: Option<&Preview>) -> Option<Value> {
    output?.value().filter(Value::is_object)
}

pub fn ruling_of(review: &Span) -> Option<Ruling> {
    let is_approved = json(review.output_preview.as_ref())?["approved"].as_bool()?;
    Some(if is_approved { Ruling::Approved } else { Ruling::SentBack })
}

fn comment_of(review: &Span) -> Option<String> {
    let output = review.output_preview.as_ref();
    let comment = match json(output) {
        Some(verdict) => verdict["feedback"].as_str().map(String::from),
        None => output.filter(|it| it.is_prose() && !it.text.starts_with('[')).map(Preview::with_ellipsis),
    };
    comment.filter(|text| !text.trim().is_empty()).or(review.thought_preview.clone())
}

/// The server's own teams name a try after its task, and a review after its try. Other senders list steps in order.
fn task_of(member: &Span, tasks: &[PlanTask], tries: &[Vec<Try>]) -> Option<usize> {
    let numbered =
        member.id.strip_prefix("task").and_then(|rest| rest.split_once('-')?.0.parse::<usize>().ok()?.checked_sub(1));
    let same_worker = || (0..tasks.len()).filter(|&at| tasks[at].worker.eq_ignore_ascii_case(&member.name));
    let same_text = || same_worker().find(|&at| member.task_preview.as_ref() == Some(&tasks[at].task));
    let untried = || same_worker().find(|&at| tries[at].is_empty());
    numbered.filter(|&at| at < tasks.len()).or_else(same_text).or_else(untried).or_else(|| same_worker().next_back())
}

/// The tries of each task. `plan` is the span that holds the tasks.
pub fn tries_by_task(plan: &Span, tasks: &[PlanTask], spans: &[impl AsRef<Span>]) -> Vec<Vec<Try>> {
    let span = |at: usize| spans[at].as_ref();
    let mut beside: Vec<usize> = (0..spans.len()).filter(|&at| span(at).parent_id == plan.parent_id).collect();
    beside.sort_by_key(|&at| span(at).order());

    let mut tries = vec![Vec::<Try>::new(); tasks.len()];
    let mut places: Vec<(usize, usize)> = Vec::new();
    for at in beside {
        let step = span(at);
        if step.kind == Kind::Agent && step.role != Some(crate::TeamRole::Lead) {
            if let Some(task) = task_of(step, tasks, &tries) {
                places.push((task, tries[task].len()));
                tries[task].push(Try { member: at, ..Try::default() });
            }
        } else if step.kind == Kind::Review {
            let is_named_after = |&&(task, nth): &&(usize, usize)| {
                step.id.starts_with(&format!("{}-", span(tries[task][nth].member).id))
            };
            if let Some(&(task, nth)) = places.iter().find(is_named_after).or(places.last()) {
                tries[task][nth].reviews.push(at);
            }
        }
    }
    for attempt in tries.iter_mut().flatten() {
        let reviews: Vec<&Span> = attempt.reviews.iter().map(|&at| span(at)).collect();
        let against: Vec<&Span> =
            reviews.iter().copied().filter(|it| ruling_of(it) == Some(Ruling::SentBack)).collect();
        let is_over = reviews.iter().all(|review| review.status.is_finished());
        if !against.is_empty() {
            attempt.ruling = Some(Ruling::SentBack);
            attempt.reasons = against.into_iter().filter_map(comment_of).collect();
        } else if is_over && reviews.iter().any(|review| ruling_of(review).is_some()) {
            attempt.ruling = Some(Ruling::Approved);
        } else {
            attempt.reasons = reviews
                .into_iter()
                .filter(|it| it.status == Status::Ok && ruling_of(it).is_none())
                .filter_map(comment_of)
                .collect();
        }
    }
    tries
}
