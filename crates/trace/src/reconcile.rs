//! What only shows when a turn's spans are read together: a call that is told twice, and a parent that has come.

use std::collections::{BTreeSet, HashSet};

use serde_json::Value;

use crate::{Kind, Span, SpanUpdate, Status, Time, TurnState, twins::folding};

/// How many calls may begin between two tellings of one.
const MOST_CALLS_BETWEEN: usize = 64;
/// JavaScript's clocks tick in milliseconds, and libraries read them at slightly different moments.
const CLOCK_SLACK_MS: f64 = 5.0;
/// With fewer spans than this, reading them all is as quick as looking for reasons to.
const SMALL_TURN: usize = 200;

fn update_of(span: &Span) -> SpanUpdate {
    SpanUpdate::new(&span.turn_id, &span.id)
}

fn repeating(span: &Span, first: &Span) -> SpanUpdate {
    SpanUpdate { repeats: Some(first.id.clone()), ..update_of(span) }
}

impl TurnState {
    /// Whether changes to these spans can make [`Self::reconciled`] find more. The turn had `earlier_count` spans before.
    pub fn may_need_reconciling(&self, changed: &BTreeSet<usize>, earlier_count: usize) -> bool {
        let matters = |&at: &usize| {
            let span = self.stored(at).0;
            let is_call = span.kind == Kind::Llm || span.kind.is_tool_call() || span.call_id.is_some();
            at >= earlier_count || span.remote_parent || is_call && span.status.is_finished()
        };
        if self.is_proxied() {
            return !changed.is_empty();
        }
        let mut mattering = changed.iter().filter(|at| matters(at));
        mattering.any(|&at| earlier_count < SMALL_TURN || self.may_have_twin_or_children(at))
    }

    /// False only if the span can neither tell of another's call again, nor show that others do.
    pub(crate) fn may_have_twin_or_children(&self, at: usize) -> bool {
        let (span, neighbours) = (self.stored(at).0, self.neighbours());
        if span.remote_parent || neighbours.has_second_tellings || neighbours.may_have_children(span) {
            return true;
        }
        if span.kind != Kind::Llm {
            return self.ancestors(span).any(|ancestor| ancestor.kind.is_tool_call());
        }
        let call = |&(_, at): &(Time, usize)| Some(self.stored(at).0).filter(|call| is_counted_model_call(call));
        let earlier = neighbours.model_calls.range(..(span.started_at, 0)).rev().filter_map(call);
        let last_start = span.ended_at.unwrap_or_default().max(span.started_at);
        let meanwhile = neighbours.model_calls.range((span.started_at, 0)..=(last_start, usize::MAX)).filter_map(call);
        let holds =
            |outer: &Span, inner: &Span| Some(inner.started_at) <= outer.ended_at && is_same_model_call(outer, inner);
        let is_twin = |other: &Span| other.id != span.id && (holds(other, span) || holds(span, other));
        earlier.take(2 * MOST_CALLS_BETWEEN).chain(meanwhile).any(is_twin)
    }

    /// The updates that make one story of the turn's spans.
    pub fn reconciled(&self) -> Vec<SpanUpdate> {
        let spans: Vec<&Span> = (0..self.span_count()).map(|at| self.stored(at).0).collect();
        let adopted = spans.iter().filter(|span| span.remote_parent && self.parent_of(span).is_some());
        let mut updates: Vec<_> =
            adopted.map(|it| SpanUpdate { remote_parent: Some(false), ..update_of(it) }).collect();
        match self.root().map(|at| spans[at]) {
            Some(root) if root.proxied => updates.extend(self.proxied_twins(root)),
            _ if self.head.origin.is_own() => {}
            _ => {
                updates.extend(self.model_twins(&spans));
                updates.extend(self.tool_twins(&spans));
            }
        }
        updates
    }

    /// Two instrumentors record one model call, one within the other or side by side.
    fn model_twins(&self, spans: &[&Span]) -> Vec<SpanUpdate> {
        let mut calls: Vec<&Span> = spans.iter().copied().filter(|span| is_counted_model_call(span)).collect();
        calls.sort_by_key(|span| span.order());
        let mut pairs = Vec::new();
        for (at, &outer) in calls.iter().enumerate() {
            let later = calls[at + 1..].iter().take(MOST_CALLS_BETWEEN);
            let within = later.take_while(|inner| Some(inner.started_at) <= outer.ended_at);
            pairs.extend(within.filter(|inner| is_same_model_call(outer, inner)).map(|&inner| (outer, inner)));
        }
        // A call within another is surer to be its twin than one beside it.
        pairs.sort_by_cached_key(|&(outer, inner)| !self.are_nested(outer, inner));

        // Each instrumentor tells of a call once, so a call has one twin of each name.
        let twin_of = |span: &&Span| Some((span.repeats.clone()?, span.name.clone()));
        let mut paired: HashSet<(String, String)> = spans.iter().filter_map(twin_of).collect();
        let mut gone = HashSet::new();
        let mut updates = Vec::new();
        for (outer, inner) in pairs {
            let (kept, second) = if detail(inner) > detail(outer) { (inner, outer) } else { (outer, inner) };
            if gone.contains(&outer.id) || gone.contains(&inner.id) {
                continue;
            } else if self.are_nested(outer, inner) {
                // Totals already count only the inner one.
                updates.push(folding(second));
            } else if paired.insert((kept.id.clone(), second.name.clone())) {
                updates.push(repeating(second, kept));
            } else {
                continue;
            }
            gone.insert(&second.id);
        }
        updates
    }

    /// An MCP server tells of its caller's call again, and a model's next request tells of a call that failed.
    fn tool_twins(&self, spans: &[&Span]) -> Vec<SpanUpdate> {
        // Claude Code tells of a failure only in a step within the call.
        let is_failed_part =
            |span: &Span| span.call_id.is_some() && span.kind == Kind::Other && span.status == Status::Error;
        let is_call = |span: &&Span| span.repeats.is_none() && (span.kind.is_tool_call() || is_failed_part(span));
        let calls = || spans.iter().copied().filter(is_call).filter(|span| span.status.is_finished());
        let mut updates = Vec::new();
        for call in calls() {
            let twin = if call.inferred {
                calls()
                    .filter(|sent| is_inferred_from(sent, call))
                    .max_by_key(|sent| (sent.call_id == call.call_id, sent.order()))
            } else {
                let mut callers =
                    self.ancestors(call).filter(|span| span.kind != Kind::Other && span.kind != Kind::Handler);
                callers.next().filter(|caller| is_same_tool_call(caller, call))
            };
            if let Some(twin) = twin {
                // The card on which a person decided is the one to keep.
                let (call, twin) = if call.waited_ms.is_some() { (twin, call) } else { (call, twin) };
                let unkinded = SpanUpdate { kind: Some(Kind::Other), ..folding(call) };
                updates.push(if call.inferred { repeating(call, twin) } else { unkinded });
                updates.extend(contents_known_only_to(call, twin));
                updates.extend(self.failure_known_only_to(call, &twin.id));
            }
        }
        updates
    }
}

fn is_counted_model_call(span: &Span) -> bool {
    span.kind == Kind::Llm && span.status.is_finished() && !span.folded
}

fn detail(call: &Span) -> (bool, bool, bool) {
    (call.usage.is_some(), call.output_preview.is_some(), call.input_preview.is_some())
}

fn agree<T: PartialEq>(one: Option<T>, other: Option<T>) -> bool {
    one.zip(other).is_none_or(|(one, other)| one == other)
}

fn is_same_model_call(outer: &Span, inner: &Span) -> bool {
    let ends_within = inner.ended_at <= outer.ended_at.map(|end| end.plus_ms(CLOCK_SLACK_MS));
    let tokens = |span: &Span| span.usage.map(|usage| (usage.input_tokens, usage.output_tokens));
    if !ends_within || !agree(tokens(outer), tokens(inner)) {
        return false;
    }
    let has_same_reply = agree(outer.output_preview.as_ref(), inner.output_preview.as_ref());
    if let Some((one, other)) = outer.call_id.as_ref().zip(inner.call_id.as_ref()) {
        return one == other && (has_same_reply || outer.name != inner.name);
    }
    // With no id to go by, like calls from one library are parallel calls.
    let is_same_model =
        outer.model.as_ref().zip(inner.model.as_ref()).is_some_and(|(a, b)| a.contains(b) || b.contains(a));
    let has_both_counts = outer.usage.is_some() && inner.usage.is_some();
    let is_direct_child = inner.parent_id.as_ref() == Some(&outer.id);
    let has_same_question = agree(outer.input_preview.as_ref(), inner.input_preview.as_ref());
    let is_told_by_another = outer.name != inner.name
        && has_both_counts
        && has_same_question
        && agree(outer.agent.as_ref(), inner.agent.as_ref());
    is_same_model && has_same_reply && (is_direct_child || is_told_by_another)
}

fn arguments(call: &Span) -> Option<Value> {
    call.input_preview.as_ref()?.value()
}

/// A tool that calls itself has other arguments. A client may put its server's name before a tool's.
fn is_same_tool_call(caller: &Span, served: &Span) -> bool {
    let prefix = caller.name.strip_suffix(&served.name);
    let is_same_tool = prefix.is_some_and(|prefix| prefix.is_empty() || prefix.ends_with(['_', '.', ':', '/']));
    let is_same_call = has_same_id(caller, served) || is_same_tool && agree(arguments(caller), arguments(served));
    caller.kind.is_tool_call() && caller.status.is_finished() && is_same_call
}

fn has_same_id(one: &Span, other: &Span) -> bool {
    one.call_id.is_some() && one.call_id == other.call_id
}

/// Some frameworks give a call one id in its span and another in the messages.
fn is_inferred_from(sent: &Span, inferred: &Span) -> bool {
    if sent.inferred || !sent.kind.is_tool_call() {
        return false;
    }
    let came_before = sent.started_at <= inferred.started_at.plus_ms(CLOCK_SLACK_MS);
    let has_failed = sent.status == Status::Error;
    let is_alike = match sent.call_id {
        Some(_) => has_failed && agree(arguments(sent), arguments(inferred)),
        None => has_failed || agree(arguments(sent), arguments(inferred)),
    };
    has_same_id(sent, inferred) || sent.name == inferred.name && came_before && is_alike
}

/// A preview holds a short value whole. A longer one stays in the folded span.
fn contents_known_only_to(span: &Span, twin: &Span) -> Option<SpanUpdate> {
    let key_count = |input: &Value| input.as_object().map_or(0, |fields| fields.len());
    let says_more = |input: &Value| arguments(twin).is_some_and(|known| key_count(input) > key_count(&known));
    let input = arguments(span)
        .filter(|it| twin.input_preview.is_none() || span.inferred && twin.waited_ms.is_none() && says_more(it));
    let output = span.output_preview.as_ref().filter(|_| twin.output_preview.is_none()).and_then(|it| it.value());
    (input.is_some() || output.is_some()).then(|| SpanUpdate {
        input,
        output,
        status: Some(twin.status),
        ..update_of(twin)
    })
}
