//! What all the cards of one turn share.

use std::sync::Arc;

use leptos::{html, prelude::*};
use trace::{
    Span, Status,
    outline::{Item, Outline},
};
use web_sys::ScrollLogicalPosition;

use super::{
    panel::{Panel, Selection, Showing},
    team::Team,
};
use crate::ui::{
    live_turn::LiveTurn,
    widgets::{focus_within, scroll_to},
};

/// A turn with more spans than this is windowed.
const LONG_TURN: usize = 150;
const SETTLING_FRAMES: u32 = 10;

#[derive(Clone, Copy)]
pub struct Tree {
    pub panel: Panel,
    pub outline: Memo<Outline>,
    pub is_long: Memo<bool>,
    /// The position of the selected span, if it is in this turn.
    pub selected: Memo<Option<usize>>,
    /// The items from the top down to the selected span.
    pub path: Memo<Vec<Item>>,
    /// A span to go to without selecting it.
    pub(super) sought: RwSignal<Option<usize>>,
    /// What is built however far from the screen it is.
    pub pinned: Memo<Vec<Item>>,
    pub(super) team: Memo<Option<Team>>,
    live: StoredValue<LiveTurn>,
}

impl Tree {
    pub fn of(live: LiveTurn) -> Self {
        let panel = expect_context::<Panel>();
        let live = StoredValue::new(live);
        let build = move |_: Option<&Outline>| {
            let (live, is_raw) = (live.get_value(), panel.is_raw.get());
            let turn = live.turn.get_untracked();
            live.with_shape(|spans| {
                let outline = if is_raw { Outline::raw(&turn, spans) } else { Outline::of(&turn, spans) };
                match panel.showing.get() {
                    Showing::Everything => outline,
                    Showing::NoMembers => outline.without_members(spans),
                    Showing::Content => outline.content_only(spans),
                }
            })
        };
        let outline = Memo::new_with_compare(build, |_, _| true);
        let selected = Memo::new(move |_| {
            let live = live.get_value();
            live.position(&panel.selection.get().filter(|selection| selection.turn_id == live.id)?.span_id)
        });
        let path = Memo::new(move |_| selected.get().map(|at| outline.read().path(at)).unwrap_or_default());
        let is_long = Memo::new(move |_| live.get_value().with_shape(<[_]>::len) > LONG_TURN);
        let sought = RwSignal::new(None);
        let pinned = Memo::new(move |_| {
            [path.get(), sought.get().map(|at| outline.read().path(at)).unwrap_or_default()].concat()
        });
        Self { panel, outline, is_long, selected, path, sought, pinned, team: Team::of(live.get_value()), live }
    }

    pub fn live(self) -> LiveTurn {
        self.live.get_value()
    }

    pub fn select(self, at: usize) {
        let live = self.live();
        let span_id = live.cell(at).span.read_untracked().id.clone();
        self.panel.select(&Selection { turn_id: live.id, span_id });
    }

    /// A team's role or member. Its card sums it up, and its steps start closed unless they need the reader.
    pub(super) fn is_summed_up(self, item: Item) -> bool {
        matches!(item, Item::Span(at) if self.team.read().as_ref().is_some_and(|team| team.cards.contains(&at)))
    }

    pub(super) fn spans_below(self, item: Item) -> Vec<Arc<Span>> {
        let rows = self.outline.read().rows(item);
        let positions =
            rows.into_iter().filter_map(|(item, _)| if let Item::Span(at) = item { Some(at) } else { None });
        self.live().with_spans(|spans| positions.filter_map(|at| spans.get(at).cloned()).collect())
    }

    fn is_open_now(self, item: Item) -> bool {
        let live = self.live();
        let is_stuck = |span: &Span| matches!(span.status, Status::Paused | Status::Error);
        let needs_reader =
            |at| is_stuck(&live.cell(at).span.read()) || self.spans_below(item).iter().any(|span| is_stuck(span));
        let by_default = || !self.is_summed_up(item) || item.position().is_some_and(needs_reader);
        self.panel.is_open(&live.id, item).unwrap_or_else(by_default)
    }

    pub(super) fn is_open(self, item: Item) -> Memo<bool> {
        Memo::new(move |_| self.is_open_now(item))
    }

    pub(super) fn toggle(self, item: Item) {
        self.panel.set_open(&self.live().id, item, !untrack(|| self.is_open_now(item)));
    }

    /// Scrolls to an element when its span becomes the selected one.
    pub fn reveal(self, at: usize, element: NodeRef<html::Div>) -> Memo<bool> {
        let is_selected = Memo::new(move |_| self.selected.get() == Some(at));
        Effect::new(move || {
            if is_selected.get()
                && let Some(element) = element.get()
            {
                keep_in_view(element.into(), SETTLING_FRAMES);
            }
        });
        Effect::new(move || {
            if self.sought.get() == Some(at)
                && let Some(head) = element.get()
            {
                request_animation_frame(move || {
                    scroll_to(&head, ScrollLogicalPosition::Start);
                    focus_within(element, ".stop");
                    self.sought.try_set(None);
                });
            }
        });
        is_selected
    }
}

/// For some frames, since the cards that scrolling brings near are built with other heights than was guessed.
fn keep_in_view(element: web_sys::Element, frames: u32) {
    request_animation_frame(move || {
        let before = element.get_bounding_client_rect();
        scroll_to(&element, ScrollLogicalPosition::Nearest);
        if (element.get_bounding_client_rect().top() - before.top()).abs() > before.height() {
            scroll_to(&element, ScrollLogicalPosition::Center);
        }
        if frames > 1 {
            keep_in_view(element, frames - 1);
        }
    });
}
