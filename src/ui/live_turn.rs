//! One turn in the browser, kept current by snapshots and events in any order: the higher revision wins.

use std::sync::Arc;

use foldhash::HashMap;
use leptos::prelude::*;
use trace::{Delta, Event, Kind, Span, Status, Turn};

/// What one card listens to.
#[derive(Clone)]
pub struct Cell {
    pub span: ArcRwSignal<Arc<Span>>,
    /// The text so far, while it streams.
    pub draft: ArcRwSignal<String>,
    /// While it is paused: what the reader is deciding, and what they have typed.
    pub form: ArcRwSignal<Form>,
    pub typed: ArcRwSignal<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Form {
    #[default]
    Closed,
    Arguments,
    Result,
    Reason,
}

#[derive(Default)]
struct Spans {
    list: Vec<Arc<Span>>,
    positions: HashMap<String, usize>,
    cells: HashMap<usize, Cell>,
    drafts: HashMap<String, ArcRwSignal<String>>,
}

/// Spans keep the position they arrived in.
#[derive(Clone)]
pub struct LiveTurn {
    pub id: Arc<str>,
    pub turn: ArcRwSignal<Arc<Turn>>,
    pub forks: ArcRwSignal<Vec<String>>,
    spans: ArcStoredValue<Spans>,
    /// Fires when the tree of cards may have changed.
    shape: ArcTrigger,
    /// Fires when any span has changed.
    content: ArcTrigger,
}

impl PartialEq for LiveTurn {
    fn eq(&self, other: &Self) -> bool {
        self.turn == other.turn
    }
}

fn shape_of(span: &Span) -> impl PartialEq {
    let status_matters = span.folded || !span.kind.is_tool_call() || span.status == Status::Error;
    let has_reply = span.kind == Kind::Llm && span.output_preview.is_some();
    (
        &span.parent_id,
        span.kind,
        span.started_at,
        span.folded,
        &span.exit_reason,
        status_matters.then_some(span.status),
        has_reply,
        span.is_member(),
    )
}

impl LiveTurn {
    pub fn new(id: &str) -> Self {
        let turn = ArcRwSignal::new(Arc::new(Turn { id: id.into(), ..Turn::default() }));
        Self {
            id: id.into(),
            turn,
            forks: ArcRwSignal::default(),
            spans: ArcStoredValue::default(),
            shape: ArcTrigger::new(),
            content: ArcTrigger::new(),
        }
    }

    pub fn apply(&self, event: Event) {
        match event {
            Event::Turn(turn) => self.set_turn(turn),
            Event::Span(span) => self.set_span(span),
            Event::Delta(delta) => self.add_text(&delta),
            Event::Reset => {}
        }
    }

    /// Whether events alone have left something out: spans, or the end of a long text.
    pub fn needs_loading(&self) -> bool {
        let turn = self.turn.read_untracked();
        self.spans.read_value().list.len() < turn.span_count || turn.shortened && turn.status != Status::Running
    }

    fn set_turn(&self, turn: Arc<Turn>) {
        let old = self.turn.get_untracked();
        if turn.revision > old.revision || turn.revision == old.revision && old.shortened {
            if turn.status != old.status || turn.origin != old.origin {
                self.shape.notify();
            }
            self.turn.set(turn);
        }
    }

    fn set_span(&self, span: Arc<Span>) {
        let mut spans = self.spans.write_value();
        let Some(&at) = spans.positions.get(&span.id) else {
            let at = spans.list.len();
            spans.positions.insert(span.id.clone(), at);
            spans.list.push(span);
            drop(spans);
            self.content.notify();
            return self.shape.notify();
        };
        let old = spans.list[at].clone();
        if span.revision < old.revision || span == old {
            return;
        }
        spans.list[at] = span.clone();
        let cell = spans.cells.get(&at).cloned();
        drop(spans);
        if shape_of(&span) != shape_of(&old) {
            self.shape.notify();
        }
        self.content.notify();
        if let Some(cell) = cell {
            cell.span.set(span);
        }
    }

    fn add_text(&self, delta: &Delta) {
        let draft = self.spans.write_value().drafts.entry(delta.span_id.clone()).or_default().clone();
        draft.update(|text| delta.apply_to(text));
    }

    pub fn cell(&self, at: usize) -> Cell {
        let spans = &mut *self.spans.write_value();
        let span = spans.list.get(at).cloned().unwrap_or_default();
        let new = || Cell {
            draft: spans.drafts.entry(span.id.clone()).or_default().clone(),
            span: ArcRwSignal::new(span),
            form: ArcRwSignal::default(),
            typed: ArcRwSignal::default(),
        };
        spans.cells.entry(at).or_insert_with(new).clone()
    }

    /// Reacts to the span's arrival.
    pub fn position(&self, span_id: &str) -> Option<usize> {
        self.shape.track();
        self.spans.read_value().positions.get(span_id).copied()
    }

    /// Reacts to changes in the tree only.
    pub fn with_shape<T>(&self, read: impl FnOnce(&[Arc<Span>]) -> T) -> T {
        self.shape.track();
        read(&self.spans.read_value().list)
    }

    /// Reacts to every change.
    pub fn with_spans<T>(&self, read: impl FnOnce(&[Arc<Span>]) -> T) -> T {
        self.content.track();
        read(&self.spans.read_value().list)
    }

    /// Whether a span is part of what a team member did, as opposed to what the user was told.
    pub fn is_in_member(&self, span: &Span) -> bool {
        let spans = self.spans.read_value();
        let parent = |span: &&Span| Some(spans.list[*spans.positions.get(span.parent_id.as_ref()?)?].as_ref());
        std::iter::successors(Some(span), parent).take(16).any(Span::is_member)
    }
}
