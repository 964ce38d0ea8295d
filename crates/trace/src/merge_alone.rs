//! Merging an update into a new span where it is read, before its turn is at hand.
//!
//! Invariant: a turn is the same whether or not its updates were merged alone first.

use std::mem::take;

use crate::{
    Marks, Payload, Pricer, Span, SpanUpdate, Time,
    merge::{merge, new_span, summarize},
};

impl SpanUpdate {
    /// A span that lacks a time takes that of its commit.
    pub fn can_be_merged_alone(&self) -> bool {
        let has_times = [self.started_at, self.ended_at].iter().all(|time| time.is_some_and(Time::is_plausible));
        has_times && self.message_pieces.is_empty()
    }

    /// Merges it into a new span. Its large values move to the payload, and empty ones keep their places.
    pub fn merge_alone(&mut self, pricer: Pricer<'_>) -> (Span, Marks, Payload) {
        let whole = Self {
            input: self.input.as_mut().map(take),
            output: self.output.as_mut().map(take),
            attributes: self.attributes.as_mut().map(take),
            images: self.images.as_mut().map(take),
            ..self.clone()
        };
        let (mut span, mut marks, mut payload) =
            (new_span(self, Time::default()), Marks::default(), Payload::default());
        merge(&mut span, &mut marks, &mut payload, whole, Time::default(), pricer);
        summarize(&mut span, &payload);
        (span, marks, payload)
    }

    /// Undoes [`Self::merge_alone`], for a span that turns out to be known.
    pub fn take_back(&mut self, payload: Payload) {
        self.input = self.input.take().map(|empty| payload.input.unwrap_or(empty));
        self.output = self.output.take().map(|empty| payload.output.unwrap_or(empty));
        self.attributes = self.attributes.take().and(Some(payload.attributes));
        self.images = self.images.take().and(Some(payload.images));
    }
}
