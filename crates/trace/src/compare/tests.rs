use serde_json::{Value, json};

use super::*;
use crate::Time;

/// Each span is `[id, parent, kind, name, input, output]`, in the order of starting.
fn turn(spans: Value) -> Vec<SpanDetail> {
    let detail = |(span, order): (&Value, i64)| {
        let fields = json!({
            "id": span[0], "parent_id": span[1], "kind": span[2], "name": span[3], "input": span[4], "output": span[5],
            "started_at": Time::from_micros(order),
        });
        SpanDetail::from_json(&fields.to_string()).unwrap()
    };
    spans.as_array().unwrap().iter().zip(0..).map(detail).collect()
}

fn compared(left: Value, right: Value) -> Comparison {
    compare([Turn::default(), Turn::default()], [&turn(left), &turn(right)])
}

fn cause(comparison: &Comparison) -> Option<&str> {
    let pair = &comparison.pairs[comparison.first_divergence?];
    pair.steps.iter().flatten().next().map(|step| step.span_id.as_str())
}

#[test]
fn the_mark_is_on_the_step_that_differed_and_not_on_the_agent_around_it() {
    let run = |found: &str| {
        json!([
            ["team", null, "agent", "team", "Go", found],
            ["member", "team", "agent", "finder", "Find", found],
            ["call", "member", "tool", "find", {}, found],
        ])
    };
    assert_eq!(cause(&compared(run("three"), run("none"))), Some("call"));
}

#[test]
fn an_agent_that_was_given_another_task_is_itself_the_cause() {
    let run = |task: &str| {
        json!([["member", null, "agent", "finder", task, task], ["call", "member", "tool", "find", task, 1]])
    };
    assert_eq!(cause(&compared(run("cats"), run("dogs"))), Some("member"));
}

#[test]
fn parallel_work_that_ended_in_another_order_is_no_difference() {
    let review = |id: &str| {
        [json!([id, null, "review", "inspector", id, "fine"]), json!([format!("{id}.llm"), id, "llm", "m", "?", id])]
    };
    let comparison = compared(json!([review("a"), review("b")].concat()), json!([review("b"), review("a")].concat()));
    assert_eq!((comparison.pairs.len(), cause(&comparison)), (4, None));
}

#[test]
fn one_agent_that_acts_in_another_order_is_a_difference() {
    let run = |first: &str, second: &str| {
        json!([["1", null, "llm", "m", "Go", first], ["2", null, "llm", "m", "Go", second]])
    };
    assert_eq!(cause(&compared(run("pay", "check"), run("check", "pay"))), Some("1"));
}

#[test]
fn ids_that_a_framework_makes_up_are_no_difference() {
    let run = |id: &str| {
        let printed = format!("HumanMessage(content='Hi', id='{id}')");
        json!([["prompt", null, "other", "template", {"messages": [{"content": "Hi", "id": &id[..8]}]}, printed]])
    };
    let comparison = compared(run("0b9f6c1e-52d4-4a5e-9d0e-0c1b2a3d4e5f"), run("7c1d2e3f-0a1b-4c2d-8e3f-9a8b7c6d5e4f"));
    assert_eq!(cause(&comparison), None);
}

#[test]
fn another_history_is_named() {
    let run = |earlier: &str| {
        let sent = json!([{"role": "user", "content": earlier}, {"role": "assistant", "content": "OK"}, "Go on"]);
        json!([["call", null, "llm", "m", sent, "Done"]])
    };
    assert!(compared(run("Be brief"), run("Be brief")).history.is_none());
    let history = compared(run("Be brief"), run("Be wordy")).history.unwrap();
    assert!(history.sides[1].iter().any(|piece| piece.differs && piece.text.contains("wordy")));
}

#[test]
fn a_step_that_one_turn_lacks_keeps_its_place_and_a_cycle_of_parents_loses_none() {
    let short = json!([["a", "c", "tool", "a", 1, 1], ["c", "a", "tool", "c", 1, 1]]);
    let long = json!([["a", null, "tool", "a", 1, 1], ["b", null, "tool", "b", 1, 1], ["c", null, "tool", "c", 1, 1]]);
    let comparison = compared(short, long);
    assert_eq!((comparison.pairs.len(), comparison.first_divergence), (3, Some(1)));
}
