//! A span's payload, part by part.

use std::sync::Arc;

use leptos::{context::Provider, prelude::*};
use serde_json::Value;
use trace::{Decision, Kind, Object, Payload, Span, Verdict, chat, gist_rules::json_in, text_of};

use super::messages::{Reply, Sent};
use crate::ui::{
    clock,
    widgets::{Fact, Images, RichView, Section, ValueLinks, ValueSection},
};

const SENT: RichView = RichView { name: "Chat", show: |input| view! { <Sent input /> }.into_any() };
const REPLY: RichView = RichView { name: "Chat", show: |output| view! { <Reply output /> }.into_any() };

fn stack_trace(attributes: &Object) -> Option<String> {
    let events = attributes.get("otel.events")?.as_array()?;
    events.iter().rev().find_map(|event| event["attributes"]["exception.stacktrace"].as_str()).map(Into::into)
}

#[component]
pub fn Sections(span: Arc<Span>, payload: Arc<Payload>) -> impl IntoView {
    let Payload { input, output, error, thought, task, mut attributes, decision, .. } = Payload::clone(&payload);
    let section = |(title, value, rich): (&'static str, Option<Value>, Option<RichView>)| {
        value.map(|value| {
            let rich = rich.filter(|_| !chat::listed(&value).is_empty());
            view! { <ValueSection title value rich /> }
        })
    };
    let searchable = |(title, value, _): (&'static str, Option<Value>, _), side| {
        let (value, links) = (value?, ValueLinks { tool: span.name.clone(), side });
        let to_same = links.to("", &value).filter(|_| value.is_string() && json_in(&value).is_none());
        Some(view! {
            <Provider value=links><ValueSection title value /></Provider>
            {to_same.map(|target| view! { <a class="small" href=target>{format!("Find the turns with this {side}")}</a> })}
        })
    };
    let exchange = match span.kind {
        // The reply would otherwise lie below the whole history.
        Kind::Llm => [("Reply", output, Some(REPLY)), ("Sent", input, Some(SENT))],
        Kind::State => [("Before", input, None), ("After", output, None)],
        _ => [("Input", input, None), ("Output", output, None)],
    };
    let exchange = match span.kind.is_tool_call() {
        true => exchange
            .into_iter()
            .zip(["input", "output"])
            .filter_map(|(part, side)| searchable(part, side))
            .collect_view()
            .into_any(),
        false => exchange.into_iter().filter_map(section).collect_view().into_any(),
    };
    let stderr = attributes.remove("stderr").map(|text| text_of(&text).into_owned());
    let prose = [("Task", task.map(Value::from), None), ("Thought", thought.map(Value::from), None)];
    view! {
        {error.map(|text| view! { <Section title="Error" text is_failure=true /> })}
        {stack_trace(&attributes).map(|text| view! { <Section title="Stack trace" text /> })}
        {decision.map(|decision| view! { <Decided decision=*decision /> })}
        {prose.into_iter().filter_map(section).collect_view()}
        {exchange}
        {stderr.map(|text| view! { <Section title="Standard error" text /> })}
        <Images span />
        {(!attributes.is_empty()).then(|| view! { <ValueSection title="Attributes" value=attributes.into() /> })}
    }
}

#[component]
fn Decided(decision: Decision) -> impl IntoView {
    let verdict = match decision.decision {
        Verdict::Approve => "Approved",
        Verdict::Reject => "Rejected",
        Verdict::Answer => "Answered",
    };
    let before_edit = decision.original_input.filter(|_| decision.input.is_some());
    view! {
        <dl class="facts">
            <Fact name=verdict value=Some(clock::full(decision.at)) />
            <Fact name="Reason" value=decision.reason />
        </dl>
        {before_edit.map(|value| view! { <ValueSection title="Arguments before the edit" value /> })}
    }
}
