//! The cards directly below one item of a turn, each of which holds its own.

use std::sync::Arc;

use leptos::prelude::*;
use trace::{Kind, outline::Item};

use super::{card::Card, iteration::Iteration, tree::Tree};
use crate::ui::widgets::{Windowed, WindowedList};

const CARD_HEIGHT: usize = 52;

#[component]
pub fn Rows(tree: Tree, holder: Item) -> impl IntoView {
    let card_count =
        move |items: &[Item]| items.iter().map(|&item| 1 + tree.outline.read().rows(item).len()).sum::<usize>();
    let list = Windowed {
        items: Memo::new(move |_| tree.outline.read().children(holder).to_vec()),
        is_long: tree.is_long,
        pinned: tree.pinned,
        guess_height: Arc::new(move |items| card_count(items) * CARD_HEIGHT),
        row: Arc::new(move |item| view! { <Row tree item /> }.into_any()),
    };
    view! { <div class="children"><WindowedList list /></div> }.into_any()
}

#[component]
fn Row(tree: Tree, item: Item) -> impl IntoView {
    let Some(at) = item.position() else {
        return view! {
            <div class="card gap" data-kind="other" data-status="incomplete">
                <p class="muted">"The parent of these steps never arrived."</p>
                <Rows tree holder=item />
            </div>
        }
        .into_any();
    };
    let span = tree.live().cell(at).span;
    let kind = Memo::new(move |_| match item {
        Item::Reply(_) => Kind::Message,
        Item::Iteration(_) => Kind::Iteration,
        _ => span.read().kind,
    });
    let card = move |kind| match kind {
        Kind::Iteration => view! { <Iteration tree item at><Rows tree holder=item /></Iteration> }.into_any(),
        _ => view! { <Card tree item at kind><Rows tree holder=item /></Card> }.into_any(),
    };
    // A later update may say what a span is, and it then gets a new card.
    view! { <For each=move || [kind.get()] key=|kind| *kind children=card /> }.into_any()
}
