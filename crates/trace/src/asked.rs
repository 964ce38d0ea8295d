//! Some senders give a tool's span no arguments, or only their one value, or no kind until it ends. The model call that
//! asked for the tool has all three.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::{
    Kind, Span, SpanUpdate, Time, TurnState, chat,
    neighbours::{ByStart, lacks_arguments},
    text_of,
};

/// Parallel agents may have had replies since.
const MODEL_CALLS_TRIED: usize = 4;

impl TurnState {
    /// Each span that lacks its arguments, with the latest model calls before it, if it or one of those has `changed`.
    pub fn askers(&self, changed: &BTreeSet<usize>) -> Vec<(usize, Vec<usize>)> {
        let span = |at: usize| self.stored(at).0;
        let matters = |span: &&Span| span.kind == Kind::Llm || lacks_arguments(span);
        let earliest_change = changed.iter().map(|&at| span(at)).filter(matters).map(|span| span.started_at).min();
        let Some(earliest_change) = earliest_change.filter(|_| !self.head.origin.is_own()) else { return Vec::new() };
        let neighbours = self.neighbours();
        let earliest_asker = neighbours.model_calls.range(..(earliest_change, 0)).nth_back(MODEL_CALLS_TRIED - 1);
        let since = |spans: &ByStart, start: Time| Vec::from_iter(spans.range((start, 0)..).map(|&(_, at)| at));
        let lacking = since(&neighbours.lacking_arguments, earliest_change);
        let mut model_calls =
            since(&neighbours.model_calls, earliest_asker.map(|&(start, _)| start).unwrap_or_default());
        model_calls.sort_by_key(|&at| span(at).order());
        let with_askers = |at: usize| {
            let earlier = model_calls.partition_point(|&call| span(call).started_at <= span(at).started_at);
            let askers: Vec<usize> = model_calls[..earlier].iter().rev().take(MODEL_CALLS_TRIED).copied().collect();
            (changed.contains(&at) || askers.iter().any(|asker| changed.contains(asker))).then_some((at, askers))
        };
        lacking.into_iter().filter_map(with_askers).collect()
    }
}

/// `replies` are the outputs of those model calls, latest first. Where two calls would fit, neither is taken.
pub fn with_asked_arguments<'a>(span: &Span, replies: impl Iterator<Item = &'a Value>) -> Option<SpanUpdate> {
    let calls_in = |reply: &'a Value| chat::listed(reply).iter().filter_map(|it| it["tool_calls"].as_array()).flatten();
    let mut named = replies.map(|reply| calls_in(reply).filter(|call| call["function"]["name"] == span.name).collect());
    let calls: Vec<&Value> = named.find(|calls: &Vec<_>| !calls.is_empty())?;
    let by_id = calls.iter().find(|call| span.call_id.as_deref().is_some_and(|id| call["id"] == id));
    let candidates = by_id.map_or(calls.as_slice(), std::slice::from_ref).iter();
    let parsed = candidates.filter_map(|call| serde_json::from_str(call["function"]["arguments"].as_str()?).ok());
    let mut fitting: Vec<Value> = parsed.filter(|arguments| holds_given_value(arguments, span)).collect();
    fitting.dedup();
    let [arguments] = <[Value; 1]>::try_from(fitting).ok()?;
    // Only an ending overrides what the span's own ending settled.
    let status = Some(span.status);
    Some(SpanUpdate {
        kind: Some(Kind::Tool),
        input: Some(arguments),
        status,
        ..SpanUpdate::new(&span.turn_id, &span.id)
    })
}

fn holds_given_value(arguments: &Value, span: &Span) -> bool {
    let Some(fields) = arguments.as_object() else { return false };
    let Some(given) = &span.input_preview else { return true };
    let is_given = |value: &Value| {
        if given.is_cut() { text_of(value).starts_with(&given.text) } else { text_of(value) == given.text }
    };
    fields.len() == 1 && fields.values().all(is_given)
}
