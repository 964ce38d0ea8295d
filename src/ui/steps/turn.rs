//! One turn: its heading, its tree of cards, and its total line.

use std::sync::Arc;

use leptos::{html, prelude::*};
use trace::{
    Kind, Status, format,
    outline::{Item, Outline},
};
use web_sys::ScrollLogicalPosition;

use super::{Panel, Selection, card, iteration};
use crate::ui::{
    clock,
    live_turn::LiveTurn,
    query::href,
    shared::use_shared,
    widgets::{Windowed, dynamic, link, scroll_to, span, status_mark, status_word, timer, when, windowed},
};

/// A turn with more spans than this is windowed.
const LONG_TURN: usize = 150;
const CARD_HEIGHT: usize = 52;
const SETTLING_FRAMES: u32 = 10;

/// What all the cards of one turn share.
#[derive(Clone, Copy)]
pub struct Tree {
    pub panel: Panel,
    pub outline: Memo<Outline>,
    pub is_long: Memo<bool>,
    /// The position of the selected span, if it is in this turn.
    pub selected: Memo<Option<usize>>,
    /// The items from the top down to the selected span.
    pub path: Memo<Vec<Item>>,
    live: StoredValue<LiveTurn>,
}

impl Tree {
    pub fn of(live: LiveTurn) -> Self {
        let (panel, live) = (expect_context::<Panel>(), StoredValue::new(live));
        let build = move |_: Option<&Outline>| {
            let (live, is_raw) = (live.get_value(), panel.is_raw.get());
            let turn = live.turn.get_untracked();
            live.with_shape(|spans| if is_raw { Outline::raw(&turn, spans) } else { Outline::of(&turn, spans) })
        };
        let outline = Memo::new_with_compare(build, |_, _| true);
        let selected = Memo::new(move |_| {
            let live = live.get_value();
            live.position(&panel.selection.get().filter(|selection| selection.turn_id == live.id)?.span_id)
        });
        let path = Memo::new(move |_| selected.get().map(|at| outline.read().path(at)).unwrap_or_default());
        let is_long = Memo::new(move |_| live.get_value().with_shape(<[_]>::len) > LONG_TURN);
        Self { panel, outline, is_long, selected, path, live }
    }

    pub fn live(self) -> LiveTurn {
        self.live.get_value()
    }

    pub fn select(self, at: usize) {
        let live = self.live();
        let span_id = live.cell(at).span.read_untracked().id.clone();
        self.panel.select.run(Some(Selection { turn_id: live.id, span_id }));
    }

    pub(super) fn is_open(self, item: Item) -> Memo<bool> {
        let id = self.live().id;
        Memo::new(move |_| self.panel.is_open(&id, item))
    }

    pub(super) fn toggle(self, item: Item) {
        let id = self.live().id;
        self.panel.set_open(&id, item, !untrack(|| self.panel.is_open(&id, item)));
    }

    /// Scrolls to an element when its span becomes the selected one.
    pub fn reveal(self, at: usize, element: NodeRef<html::Div>) -> Memo<bool> {
        let is_selected = Memo::new(move |_| self.selected.get() == Some(at));
        Effect::new(move || {
            if let Some(element) = is_selected.get().then(|| element.get()).flatten() {
                keep_in_view(element.into(), SETTLING_FRAMES);
            }
        });
        is_selected
    }

    pub(super) fn children(self, holder: Item) -> AnyView {
        windowed(Windowed {
            items: Memo::new(move |_| self.outline.read().children(holder).to_vec()),
            is_long: self.is_long,
            pinned: self.path,
            guess_height: Arc::new(move |items| {
                items.iter().map(|&item| 1 + self.outline.read().rows(item).len()).sum::<usize>() * CARD_HEIGHT
            }),
            row: Arc::new(move |item| self.row(item)),
        })
    }

    fn row(self, item: Item) -> AnyView {
        let Some(at) = item.position() else {
            let advice = "The parent of these steps never arrived.";
            return view! { <div class="card gap" data-kind="other" data-status="incomplete"><p class="muted">{advice}</p><div class="children">{self.children(item)}</div></div> }.into_any();
        };
        let span = self.live().cell(at).span;
        // A later update may say what a span is.
        let kind = Memo::new(move |_| span.read().kind);
        dynamic(move || {
            let kind = kind.get();
            Some(untrack(|| match item {
                Item::Reply(_) => card::card(self, item, at, Kind::Message),
                Item::Iteration(_) => iteration::iteration(self, item, at),
                _ if kind == Kind::Iteration => iteration::iteration(self, item, at),
                _ => card::card(self, item, at, kind),
            }))
        })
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

pub fn turn_card(tree: Tree) -> AnyView {
    let (live, now, element) = (tree.live(), use_shared().now, NodeRef::<html::Div>::new());
    let (turn, forks, is_open) =
        (RwSignal::from(live.turn.clone()), RwSignal::from(live.forks.clone()), tree.is_open(Item::Top));
    let is_marked = Memo::new(move |_| tree.panel.marked_turn.read().as_ref() == Some(&live.id));
    Effect::new(move |_| {
        tree.panel.marked_turn.with(|_| {
            element
                .get()
                .filter(|_| is_marked.get())
                .inspect(|element| scroll_to(element, ScrollLogicalPosition::Nearest))
                .is_some()
        })
    });
    // A selection made elsewhere, as by a search, opens the cards above it.
    Effect::new(move || {
        if tree.selected.get().is_some() {
            let path = tree.path.get_untracked();
            [Item::Top]
                .iter()
                .chain(path.iter().rev().skip(1))
                .for_each(|&item| tree.panel.set_open(&tree.live().id, item, true));
        }
    });

    let word = Memo::new(move |_| status_word(turn.read().status, turn.read().stale));
    let trigger = Memo::new(move |_| turn.read().trigger.clone());
    let failed = move || {
        let turn = turn.read();
        (turn.error_count > 0 && turn.status != Status::Error)
            .then(|| span("failed", format::count(turn.error_count, "failed step")))
    };
    let started = move || {
        view! { <time title=move || clock::full(turn.read().started_at)>{move || clock::brief(turn.read().started_at, now.get_untracked())}</time> }.into_any()
    };
    let elapsed =
        move || timer(Signal::derive(move || turn.with(|turn| (turn.status, turn.started_at, turn.duration_ms))));
    let is_over = Memo::new(move |_| turn.read().status.is_finished());
    let lineage = Memo::new(move |_| (turn.read().forked_from.clone(), forks.get()));
    let links = move || {
        let ((original, forks), id) = (lineage.get(), tree.live().id);
        let to_original = original.into_iter().flat_map(|original| {
            let compare = href("/traces", &[("turn", original.as_str()), ("compare", &id)]);
            [
                link("", href("/", &[("turn", &original)]), "Open the original"),
                link("", compare, "Compare with the original"),
            ]
        });
        let to_forks = forks
            .iter()
            .zip(1..)
            .map(|(fork, number)| link("", href("/", &[("turn", fork)]), format!("Open fork {number}")));
        Some(to_original.chain(to_forks).collect_view().into_any())
    };
    let total = move || {
        let turn = turn.read();
        let unpriced = turn.cost_incomplete.then_some(if turn.cost_usd.is_some() {
            "some calls have no price"
        } else {
            "no known price"
        });
        let notes: Vec<_> =
            turn.simulated.then_some("simulated").into_iter().chain(unpriced).map(|note| span("pill", note)).collect();
        view! { <span>"Total: "{format::totals(&turn, ", ")}</span>{notes} }
    };
    let body = move || {
        view! { <div class="children">{tree.children(Item::Top)}</div><div class="total">{total}{dynamic(links)}</div> }
            .into_any()
    };
    view! {
        <div class="turn" node_ref=element class:trigger=move || trigger.read().is_some() class:marked=is_marked class:long=tree.is_long
            data-turn=tree.live().id.to_string() data-status=move || turn.read().status.as_str()>
            <div class="head">
                <button type="button" class="main stop caret" aria-expanded=move || is_open.get().to_string() on:click=move |_| tree.toggle(Item::Top)>
                    {move || trigger.read().is_some().then(|| span("kind", "Trigger"))}
                    <span class="name">{move || trace::shorten(turn.read().title(), 300)}</span>
                    {move || trigger.get().map(|event| span("code", event))}
                </button>
                <span class="meta">
                    {failed}
                    {when(move || is_over.get() && is_open.get(), started)}
                    {when(move || !(is_over.get() && is_open.get()), elapsed)}
                    {status_mark(word.into())}
                </span>
            </div>
            {when(move || is_open.get(), body)}
        </div>
    }
    .into_any()
}
