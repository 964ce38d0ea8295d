//! What the reader has selected and opened. It outlives the cards, which come and go as they scroll.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use leptos::prelude::*;
use trace::outline::Item;

#[derive(Clone, Debug, PartialEq)]
pub struct Selection {
    pub turn_id: Arc<str>,
    pub span_id: String,
}

#[derive(Default)]
struct Folding {
    /// Turns whose cards are closed unless the reader has opened them.
    closed_turns: HashSet<Arc<str>>,
    chosen: HashMap<(Arc<str>, Item), bool>,
}

#[derive(Clone, Copy)]
pub struct Panel {
    pub selection: Memo<Option<Selection>>,
    pub select: Callback<Option<Selection>>,
    /// The turn whose answer was clicked.
    pub marked_turn: RwSignal<Option<Arc<str>>>,
    /// Shows every span as it came.
    pub is_raw: RwSignal<bool>,
    folding: RwSignal<Folding>,
}

impl Panel {
    pub fn provide(selection: Memo<Option<Selection>>, select: Callback<Option<Selection>>) -> Self {
        let panel = Self {
            selection,
            select,
            marked_turn: RwSignal::new(None),
            is_raw: RwSignal::new(false),
            folding: RwSignal::default(),
        };
        provide_context(panel);
        panel
    }

    pub(super) fn is_open(self, turn_id: &Arc<str>, item: Item) -> bool {
        let folding = self.folding.read();
        folding.chosen.get(&(turn_id.clone(), item)).copied().unwrap_or_else(|| !folding.closed_turns.contains(turn_id))
    }

    pub fn set_open(self, turn_id: &Arc<str>, item: Item, is_open: bool) {
        if untrack(|| self.is_open(turn_id, item)) != is_open {
            let mut folding = self.folding.write();
            folding.chosen.insert((turn_id.clone(), item), is_open);
            // A turn that is opened shows its steps, not a second layer to open.
            if is_open && item == Item::Top {
                folding.closed_turns.remove(turn_id);
            }
        }
    }
}

/// Turns that come later start open.
#[component]
pub fn FoldButtons(turn_ids: Signal<HashSet<Arc<str>>>) -> impl IntoView {
    let folding = expect_context::<Panel>().folding;
    let collapse = move |_| folding.set(Folding { closed_turns: turn_ids.get_untracked(), chosen: HashMap::new() });
    view! {
        <button type="button" on:click=collapse>"Collapse All"</button>
        <button type="button" on:click=move |_| folding.set(Folding::default())>"Expand All"</button>
    }
}
