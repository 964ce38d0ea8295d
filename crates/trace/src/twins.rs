//! A program that is both proxied and instrumented tells of each call twice. This finds the second telling.

use std::collections::{HashMap, HashSet};

use crate::{Kind, Span, SpanUpdate, Status, TurnState};

/// No real call lies deeper than this within another telling of itself.
const NEAREST_ANCESTORS: usize = 8;

impl TurnState {
    /// The updates that make one story of a proxied turn and the spans that its program sent.
    pub(crate) fn proxied_twins(&self, root: &Span) -> Vec<SpanUpdate> {
        let spans = (0..self.span_count()).map(|at| self.stored(at).0);
        let (proxied, mut sent): (Vec<&Span>, Vec<&Span>) = spans.partition(|span| span.proxied);
        sent.sort_by_key(|span| span.order());
        let mut taken: HashSet<&str> = sent.iter().filter_map(|span| span.repeats.as_deref()).collect();
        let mut pairs: Vec<(&Span, &str)> = sent.iter().filter_map(|&it| Some((it, it.repeats.as_deref()?))).collect();
        let mut updates = Vec::new();

        for &span in sent.iter().filter(|span| span.repeats.is_none()) {
            let update = SpanUpdate::new(&span.turn_id, &span.id);
            if span.parent_id.is_none() || span.remote_parent && self.parent_of(span).is_none() {
                updates.push(SpanUpdate { parent_id: Some(root.id.clone()), ..update.clone() });
            }
            // Two instrumentors nest their tellings of one call.
            let is_free = |other: &Span| {
                let is_nested = |(twin, id): &(&Span, &str)| *id == other.id && self.are_nested(span, twin);
                !taken.contains(other.id.as_str()) || span.inferred || pairs.iter().any(is_nested)
            };
            let alike = proxied.iter().filter(|other| is_same_call(span, other) && is_free(other));
            if let Some(twin) = alike.min_by_key(|other| distance(span, other)) {
                taken.insert(&twin.id);
                pairs.push((span, &twin.id));
                updates.push(SpanUpdate { repeats: Some(twin.id.clone()), ..update });
            }
        }
        // With their calls folded away, the sender's own handlers and agents would be empty cards.
        let holders = pairs.iter().flat_map(|(span, _)| self.ancestors(span));
        let empty = holders.filter(|it| !it.proxied && !it.folded && matches!(it.kind, Kind::Handler | Kind::Agent));
        let empty: HashMap<&str, &Span> = empty.map(|span| (span.id.as_str(), span)).collect();
        updates.extend(empty.into_values().map(folding));
        updates.extend(pairs.into_iter().filter_map(|(span, twin_id)| self.failure_known_only_to(span, twin_id)));
        updates
    }

    pub(crate) fn are_nested(&self, one: &Span, other: &Span) -> bool {
        let is_below = |lower, upper: &Span| self.ancestors(lower).any(|span| span.id == upper.id);
        is_below(one, other) || is_below(other, one)
    }

    pub(crate) fn parent_of(&self, span: &Span) -> Option<&Span> {
        Some(self.stored(self.position(span.parent_id.as_ref()?)?).0)
    }

    pub(crate) fn ancestors(&self, span: &Span) -> impl Iterator<Item = &Span> {
        std::iter::successors(self.parent_of(span), |span| self.parent_of(span)).take(NEAREST_ANCESTORS)
    }

    /// A framework may catch a tool's exception and give the model its text, which the proxy takes for a result.
    pub(crate) fn failure_known_only_to(&self, span: &Span, twin_id: &str) -> Option<SpanUpdate> {
        let twin = self.stored(self.position(twin_id)?).0;
        if span.status != Status::Error || twin.status != Status::Ok || !twin.kind.is_tool_call() {
            return None;
        }
        let error = span.error_preview.clone();
        Some(SpanUpdate { status: Some(Status::Error), error, ..SpanUpdate::new(&twin.turn_id, &twin.id) })
    }
}

/// It repeats the status, since only an ending overrides what the span's own ending settled.
pub(crate) fn folding(span: &Span) -> SpanUpdate {
    SpanUpdate { folded: Some(true), status: Some(span.status), ..SpanUpdate::new(&span.turn_id, &span.id) }
}

/// The two senders' clocks may differ, so it is content that counts.
fn is_same_call(sent: &Span, proxied: &Span) -> bool {
    if sent.kind.is_tool_call() {
        return proxied.kind.is_tool_call() && sent.name == proxied.name && sent.status.is_finished();
    }
    if sent.kind != Kind::Llm || proxied.kind != Kind::Llm || !sent.status.is_finished() {
        return false;
    }
    let input_tokens = |span: &Span| span.usage?.input_tokens.filter(|&count| count > 0);
    let has_same_tokens = input_tokens(sent).is_some() && input_tokens(sent) == input_tokens(proxied);
    let has_failed = |span: &Span| span.status != Status::Ok;
    let has_same_text = sent.output_preview == proxied.output_preview && has_failed(sent) == has_failed(proxied);
    proxied.status.is_finished() && (has_same_tokens || has_same_text)
}

fn distance(sent: &Span, proxied: &Span) -> (bool, bool, u64) {
    let content = |span: &Span| {
        let preview = if span.kind == Kind::Llm { &span.output_preview } else { &span.input_preview };
        preview.as_ref().map(|preview| preview.value().unwrap_or_else(|| preview.text.as_str().into()))
    };
    let apart = sent.started_at.micros().abs_diff(proxied.started_at.micros());
    (sent.usage != proxied.usage, content(sent) != content(proxied), apart)
}
