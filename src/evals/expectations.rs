//! Comparing a turn with what a test expects.

use serde_json::Value;
use trace::{SpanDetail, Status, Turn, format, shorten};

use super::file::{Expect, ExpectedCall};
use crate::{
    journal::{Journal, StepId},
    playback::attribute,
};

/// Each tool call's name and the arguments that the model gave it, before any edit.
pub fn calls(spans: &[SpanDetail], journal: &Journal) -> Vec<(String, Option<Value>)> {
    let call = |SpanDetail { span, payload }: &SpanDetail| {
        let recorded = journal.tool_call(&StepId::of_span(&span.id)).map(|call| &call.arguments);
        let before_decision = payload.decision.as_ref().and_then(|decision| decision.original_input.as_ref());
        let as_asked = payload.attributes.get(attribute::MODEL_ARGUMENTS);
        (span.name.clone(), recorded.or(before_decision).or(as_asked).or(payload.input.as_ref()).cloned())
    };
    spans.iter().filter(|detail| detail.span.kind.is_tool_call()).map(call).collect()
}

fn fits(expected: &Value, actual: &Value) -> bool {
    match (expected, actual) {
        (Value::Object(expected), Value::Object(actual)) => {
            expected.iter().all(|(key, value)| actual.get(key).is_some_and(|it| fits(value, it)))
        }
        (Value::Array(expected), Value::Array(actual)) => {
            expected.len() == actual.len() && expected.iter().zip(actual).all(|(a, b)| fits(a, b))
        }
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => a.as_f64() == b.as_f64(),
        _ => expected == actual,
    }
}

/// In any letter case, but never as part of a longer number.
fn says(answer: &str, words: &str) -> bool {
    fn extends_number(edge: Option<char>, beyond: impl Iterator<Item = char>) -> bool {
        let next: Vec<char> = beyond.take(2).collect();
        edge.is_some_and(|edge| edge.is_ascii_digit()) && matches!(next[..], ['0'..='9', ..] | ['.' | ',', '0'..='9'])
    }
    let (answer, words) = (answer.to_lowercase(), words.to_lowercase());
    answer.match_indices(&words).any(|(at, _)| {
        !extends_number(words.chars().next(), answer[..at].chars().rev())
            && !extends_number(words.chars().next_back(), answer[at + words.len()..].chars())
    })
}

fn line(name: &str, arguments: Option<&Value>) -> String {
    format!("{name} {}", arguments.map(Value::to_string).unwrap_or_default()).trim_end().to_owned()
}

fn tool_diff(expected: &[ExpectedCall], actual: &[(String, Option<Value>)], in_order: bool) -> Option<String> {
    let mut wanted: Vec<String> =
        expected.iter().map(|call| line(&call.name, call.arguments.as_ref().map(|json| &json.0))).collect();
    // A call that fits an expectation is written as that expectation, so that only real differences show.
    let mut unmet: Vec<usize> = (0..expected.len()).collect();
    let mut describe = |(name, arguments): &(String, Option<Value>)| {
        let is_fit = |&at: &usize| {
            let call = &expected[at];
            call.name == *name
                && call.arguments.as_ref().is_none_or(|json| fits(&json.0, arguments.as_ref().unwrap_or(&Value::Null)))
        };
        unmet
            .iter()
            .position(is_fit)
            .map_or_else(|| line(name, arguments.as_ref()), |found| wanted[unmet.remove(found)].clone())
    };
    let mut made: Vec<String> = actual.iter().map(&mut describe).collect();
    if !in_order {
        wanted.sort();
        made.sort();
    }
    let ops = similar::capture_diff_slices(similar::Algorithm::Myers, &wanted, &made);
    let lines = ops
        .iter()
        .flat_map(|op| op.iter_changes(&wanted, &made))
        .map(|change| format!("\n{} {}", change.tag(), change.value()));
    (wanted != made).then(|| format!("tools called:{}", lines.collect::<String>()))
}

pub fn unmet_expectations(expect: &Expect, turn: &Turn, spans: &[SpanDetail], journal: &Journal) -> Vec<String> {
    let mut failures = Vec::new();
    let mut differs =
        |what: &str, expected: String, actual: String| failures.push(format!("{what}:\n- {expected}\n+ {actual}"));
    let status = expect.status.unwrap_or(Status::Ok);
    if turn.status != status {
        let why = turn.error.as_ref().map(|error| format!(" ({error})")).unwrap_or_default();
        differs("status", status.as_str().into(), format!("{}{why}", turn.status.as_str()));
    }
    let error = turn.error.as_deref().unwrap_or_default();
    if let Some(words) = expect.error_contains.as_ref().filter(|words| !says(error, words)) {
        differs("error", format!("contains {words:?}"), format!("{:?}", shorten(error, 600)));
    }
    let answer = turn.final_text.as_deref().unwrap_or_default();
    for (words, is_wanted, verb) in
        [(&expect.answer_contains, true, "contains"), (&expect.answer_lacks, false, "lacks")]
    {
        for word in words.iter().filter(|word| says(answer, word) != is_wanted) {
            differs("answer", format!("{verb} {word:?}"), format!("{:?}", shorten(answer, 600)));
        }
    }
    if let Some(limit) = expect.max_iterations.filter(|&limit| turn.iterations > limit) {
        differs("iterations", format!("at most {limit}"), turn.iterations.to_string());
    }
    // A cost that is not known cannot be shown to be within a limit.
    if let Some(limit) = expect.max_cost_usd.filter(|&limit| turn.cost_incomplete || turn.cost_usd > Some(limit)) {
        let cost =
            if turn.cost_incomplete { "unknown: add the model to [prices]".into() } else { format::usd(turn.cost_usd) };
        differs("cost", format!("at most ${limit}"), cost);
    }
    if let Some(tools) = &expect.tools {
        failures.extend(tool_diff(tools, &calls(spans, journal), expect.tools_in_order.unwrap_or(true)));
    }
    failures
}
