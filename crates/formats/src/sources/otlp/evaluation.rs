//! The event `gen_ai.evaluation.result`, as a score. It comes as a log record, or on the span that it is about.

use serde_json::Value;
use trace::Score;

use super::{Raw, time};
use crate::json::Loose;

const EVENT: &str = "gen_ai.evaluation.result";

pub(super) fn is_evaluation(event: &Raw) -> bool {
    event.name == EVENT || event.get(&["event.name"]) == EVENT
}

pub(super) fn score(event: &Raw, span_id: &str) -> Score {
    let text = |name: &str| event.get(&[name]).text();
    let number = event.get(&["gen_ai.evaluation.score.value"]).number().map(Value::from);
    let label = text("gen_ai.evaluation.score.label");
    let failure = text("error.type").map(|kind| format!("The evaluation failed: {kind}."));
    let remarks = [label.clone().filter(|_| number.is_some()), text("gen_ai.evaluation.explanation"), failure];
    Score {
        name: text("gen_ai.evaluation.name").unwrap_or_default(),
        value: number.or(label.map(Value::from)),
        comment: remarks.into_iter().flatten().reduce(|all, next| format!("{all}: {next}")),
        span_id: Some(span_id.to_owned()).filter(|id| id.bytes().any(|digit| digit != b'0')),
        at: time(event.start_ns),
        ..Score::default()
    }
}

pub(super) fn scores_on(span: &Raw) -> Vec<Score> {
    span.events.iter().filter(|event| is_evaluation(event)).map(|event| score(event, &span.span_id)).collect()
}
