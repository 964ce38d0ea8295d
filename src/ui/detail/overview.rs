//! A span's figures and ids.

use std::sync::Arc;

use leptos::prelude::*;
use trace::{Span, format, shorten};

use crate::ui::{
    clock,
    widgets::{CopyButton, Fact, Timer, Timing},
};

fn cost(span: &Span) -> Option<String> {
    let why = match span {
        Span { usage: None, cost_usd: None, credits: None, .. } => return None,
        Span { reused: true, .. } => " (billed in the original turn)",
        Span { simulated: true, .. } => " (simulated)",
        Span { cost_usd: None, credits: None, .. } => return Some("This model has no known price".into()),
        _ => "",
    };
    Some(format!("{}{why}", format::spend(span.cost_usd, false, span.credits)))
}

#[component]
pub fn Overview(span: Arc<Span>) -> impl IntoView {
    let timing = Timing::of_span(&span);
    let usage = span.usage.unwrap_or_default();
    let number = |count: Option<u64>| count.map(|_| format::number(count));
    let duration = |ms: Option<f64>| ms.map(|_| format::duration(ms));
    let tokens = |what: &'static str, tokens: Option<u64>, cost: Option<f64>| {
        let cost = cost.map(|_| format!(" · {}", format::usd(cost))).unwrap_or_default();
        tokens.map(
            |count| view! { {format!("{}{cost}", format::number(tokens))} <CopyButton what text=count.to_string() /> },
        )
    };
    let id = |what: &'static str, shown: String, text: String| {
        Some(view! { <span class="code">{shown}</span> <CopyButton what text /> })
    };
    view! {
        <dl class="facts">
            <Fact name="Duration" value=timing.is_known().then(|| view! { <Timer timing /> }) />
            <Fact name="Paused for" value=duration(span.waited_ms) />
            <Fact name="Started" value=Some(clock::full(span.started_at)) />
            <Fact name="Agent" value=span.agent.clone() />
            <Fact name="Model" value=span.model.clone() />
            <Fact name="First token" value=duration(span.ttft_ms) />
            <Fact name="Input tokens" value=tokens("input tokens", usage.input_tokens, span.input_cost_usd) />
            <Fact name="Of those, cached" value=number(usage.cached_tokens) />
            <Fact name="Written to the cache" value=number(usage.cache_write_tokens) />
            <Fact name="Output tokens" value=tokens("output tokens", usage.output_tokens, span.output_cost_usd) />
            <Fact name="Of those, reasoning" value=number(usage.reasoning_tokens) />
            <Fact name="Cost" value=cost(&span) />
            <Fact name="API calls" value=span.api_calls.map(|calls| calls.to_string()) />
            <Fact name="Exit reason" value=span.exit_reason.clone() />
            <Fact name="Span" value=id("span id", span.id.clone(), span.id.clone()) />
            <Fact name="Turn" value=id("turn id", shorten(&span.turn_id, 16), span.turn_id.clone()) />
        </dl>
    }
}
