//! Finds the spans around one that changed, so that an update to a large turn need not read all the others.

use std::collections::{BTreeSet, HashSet};

use crate::{Kind, Span, Status, Time, hash};

/// Spans by their start, and then by their position.
pub(crate) type ByStart = BTreeSet<(Time, usize)>;

#[derive(Clone, Debug, Default)]
pub(crate) struct Neighbours {
    pub model_calls: ByStart,
    pub lacking_arguments: ByStart,
    /// The hashes of the ids that some span has named as its parent.
    parents: HashSet<u64>,
    /// Whether some call has been told twice, or has been inferred from messages.
    pub has_second_tellings: bool,
}

pub(crate) fn lacks_arguments(span: &Span) -> bool {
    let may_be_tool = span.kind == Kind::Other && span.status == Status::Running && !span.may_be_root();
    match &span.input_preview {
        _ if span.proxied || span.waited_ms.is_some() || span.status == Status::Paused => false,
        Some(input) => span.kind == Kind::Tool && !input.json,
        None => span.kind == Kind::Tool || may_be_tool,
    }
}

impl Neighbours {
    /// `old` is the span that was at this position before.
    pub fn note(&mut self, at: usize, span: &Span, old: Option<&Span>) {
        if let Some(old) = old {
            self.model_calls.remove(&(old.started_at, at));
            self.lacking_arguments.remove(&(old.started_at, at));
        }
        if span.kind == Kind::Llm {
            self.model_calls.insert((span.started_at, at));
        } else if lacks_arguments(span) {
            self.lacking_arguments.insert((span.started_at, at));
        }
        self.parents.extend(span.parent_id.as_deref().map(|id| hash::of([id])));
        self.has_second_tellings |= span.inferred || span.repeats.is_some();
    }

    pub fn may_have_children(&self, span: &Span) -> bool {
        self.parents.contains(&hash::of([span.id.as_str()]))
    }
}
