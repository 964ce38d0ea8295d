//! Questions about where a span lies in its turn.

use std::collections::HashMap;

use trace::{Kind, SpanDetail};

use super::recorded::attribute;

pub struct SpanTree<'a> {
    spans: &'a [SpanDetail],
    by_id: HashMap<&'a str, &'a SpanDetail>,
}

impl<'a> SpanTree<'a> {
    /// `spans` are in start order.
    pub fn of(spans: &'a [SpanDetail]) -> Self {
        Self { spans, by_id: spans.iter().map(|detail| (detail.span.id.as_str(), detail)).collect() }
    }

    /// For a span that only repeats the proxy's, that one.
    pub fn step(&self, id: &str) -> Option<&'a SpanDetail> {
        let named = *self.by_id.get(id)?;
        Some(named.span.repeats.as_deref().and_then(|id| self.by_id.get(id).copied()).unwrap_or(named))
    }

    /// Nearest first.
    pub fn ancestors(&self, detail: &SpanDetail) -> impl Iterator<Item = &'a SpanDetail> {
        const DEEPEST: usize = 64;
        let parent = |detail: &SpanDetail| self.by_id.get(detail.span.parent_id.as_deref()?).copied();
        std::iter::successors(parent(detail), move |detail| parent(detail)).take(DEEPEST)
    }

    pub fn is_within(&self, detail: &SpanDetail, ancestor: &SpanDetail) -> bool {
        self.ancestors(detail).any(|it| it.span.id == ancestor.span.id)
    }

    pub fn is_within_tool(&self, detail: &SpanDetail) -> bool {
        self.ancestors(detail).any(|it| it.span.kind.is_tool_call())
    }

    /// The model call that a step stands for: its own, the one that led to it, or the first that it made.
    pub fn model_call_of(&self, step: &'a SpanDetail) -> Option<&'a SpanDetail> {
        let has_messages = |detail: &&SpanDetail| {
            detail.span.kind == Kind::Llm
                && detail.payload.input.as_ref().is_some_and(|it| !trace::chat::listed(it).is_empty())
        };
        let calls = self.spans.iter().filter(has_messages);
        let mut before = calls.clone().filter(|call| call.span.started_at <= step.span.started_at);
        if step.span.kind == Kind::Llm && has_messages(&step) {
            return Some(step);
        }
        if matches!(step.span.kind, Kind::Tool | Kind::Knowledge | Kind::Message | Kind::Reasoning) {
            return before.clone().rfind(|call| call.span.parent_id == step.span.parent_id).or(before.next_back());
        }
        // A guard or a router may come first, and has no tools.
        let is_apart = |call: &SpanDetail| {
            let mut between = self.ancestors(call).take_while(|it| it.span.id != step.span.id);
            between.any(|it| it.span.is_member() || it.span.kind.is_tool_call())
        };
        let has_tools = |call: &&SpanDetail| call.payload.input.as_ref().is_some_and(|it| it["tools"].get(0).is_some());
        let mut within = calls.clone().filter(|call| step.span.may_be_root() || self.is_within(call, step));
        let mut own = within.clone().filter(|call| !is_apart(call));
        let next = || calls.clone().find(|call| call.span.started_at >= step.span.started_at);
        own.clone().find(has_tools).or_else(|| own.next()).or_else(|| within.next()).or_else(next)
    }
}

/// Whether the span is that of a function wrapped with `tool`.
pub fn is_wrapped(detail: &SpanDetail) -> bool {
    detail.payload.attributes.get(attribute::WRAPPED).is_some_and(|wrapped| *wrapped == true)
}

/// The names of the tools that a playback cannot keep from running.
pub fn unwrapped_tools<'a>(calls: impl Iterator<Item = (&'a SpanDetail, &'a crate::journal::Outcome)>) -> Vec<&'a str> {
    let running = calls.filter(|(detail, outcome)| !is_wrapped(detail) && !outcome.rejected && !outcome.is_given);
    let names: std::collections::BTreeSet<&str> = running.map(|(detail, _)| detail.span.name.as_str()).collect();
    names.into_iter().collect()
}
