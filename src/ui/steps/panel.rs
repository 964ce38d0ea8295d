//! What the reader has selected and opened. It outlives the cards, which come and go as they scroll.

use std::{collections::HashMap, sync::Arc};

use leptos::prelude::*;
use trace::{commands::Hit, outline::Item};

use crate::ui::{
    query::Query,
    widgets::{Choice, is_narrow, options},
};

#[derive(Clone, Debug, PartialEq)]
pub struct Selection {
    pub turn_id: Arc<str>,
    pub span_id: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Showing {
    Everything,
    NoMembers,
    Content,
}

#[derive(Default)]
struct Folding {
    /// Turns whose cards are all open or all closed, except where the reader has chosen since.
    whole_turns: HashMap<Arc<str>, bool>,
    chosen: HashMap<(Arc<str>, Item), bool>,
}

#[derive(Clone, Copy)]
pub struct Panel {
    pub query: Query,
    pub selection: Memo<Option<Selection>>,
    /// The turn whose answer was clicked.
    pub marked_turn: RwSignal<Option<Arc<str>>>,
    /// Shows every span as it came.
    pub is_raw: Memo<bool>,
    pub showing: Memo<Showing>,
    /// From 1, cards show what was sent and what came back.
    pub debug_level: Signal<u8>,
    /// Of the search within the turn.
    pub hits: RwSignal<Vec<Hit>>,
    /// The URL names the turn only for the sake of the selection.
    forgets_turn: Signal<bool>,
    folding: RwSignal<Folding>,
}

impl Panel {
    pub fn provide(query: Query, debug_level: Signal<u8>, forgets_turn: Signal<bool>) -> Self {
        let panel = Self {
            query,
            selection: Memo::new(move |_| {
                Some(Selection { turn_id: query.get("turn")?.into(), span_id: query.get("span")? })
            }),
            marked_turn: RwSignal::new(None),
            is_raw: Memo::new(move |_| query.get("raw").is_some_and(|value| value != "false")),
            showing: Memo::new(move |_| match query.get("show").as_deref() {
                Some("no_members") => Showing::NoMembers,
                Some("content") => Showing::Content,
                _ => Showing::Everything,
            }),
            debug_level,
            hits: RwSignal::default(),
            forgets_turn,
            folding: RwSignal::default(),
        };
        provide_context(panel);
        panel
    }

    /// Where the details cover the page, Back closes them.
    pub fn select(self, selection: &Selection) {
        let changes = [("turn", &*selection.turn_id), ("span", &selection.span_id), ("replay", "")];
        if is_narrow() && self.selection.read_untracked().is_none() {
            self.query.push(&changes)
        } else {
            self.query.set(&changes)
        }
    }

    pub fn deselect(self) {
        let changes = [("span", ""), ("replay", ""), ("turn", "")];
        self.query.set(&changes[..if self.forgets_turn.get_untracked() { 3 } else { 2 }]);
    }

    /// `None` while the reader has left it as it came.
    pub(super) fn is_open(self, turn_id: &Arc<str>, item: Item) -> Option<bool> {
        let folding = self.folding.read();
        folding.chosen.get(&(turn_id.clone(), item)).or(folding.whole_turns.get(turn_id)).copied()
    }

    pub fn set_open(self, turn_id: &Arc<str>, item: Item, is_open: bool) {
        if untrack(|| self.is_open(turn_id, item)) != Some(is_open) {
            let mut folding = self.folding.write();
            folding.chosen.insert((turn_id.clone(), item), is_open);
            // A turn that is opened shows its steps, not a second layer to open.
            if is_open && item == Item::Top {
                folding.whole_turns.retain(|id, is_all_open| id != turn_id || *is_all_open);
            }
        }
    }
}

/// Turns that come later start as usual.
#[component]
pub fn FoldButtons(turn_ids: Signal<Vec<Arc<str>>>) -> impl IntoView {
    let folding = expect_context::<Panel>().folding;
    let set_all = move |is_open: bool| {
        let whole_turns = turn_ids.get_untracked().into_iter().map(|id| (id, is_open)).collect();
        folding.set(Folding { whole_turns, chosen: HashMap::new() });
    };
    view! {
        <button type="button" on:click=move |_| set_all(false)>"Collapse All"</button>
        <button type="button" on:click=move |_| set_all(true)>"Expand All"</button>
    }
}

#[component]
pub fn ShowChoice(query: Query) -> impl IntoView {
    let options = options(&[("", "All steps"), ("no_members", "Hide members"), ("content", "Content only")]);
    view! { <Choice query name="Show" key="show" options /> }
}
