//! What some steps spent, with all that lies below them.

use leptos::prelude::*;
use trace::{format, ledger::Ledger, outline::Item};

use super::tree::Tree;

/// The sum is redone at every update, so more steps have it in Stats alone.
const MOST_SUMMED: usize = 1_000;

/// The tokens and the cost, each in words. `tops` are positions in the turn's list of spans.
pub fn spend_within(tree: Tree, tops: &[usize]) -> Option<[String; 2]> {
    let with_below =
        |&at: &usize| [tree.live().cell(at).span.get()].into_iter().chain(tree.spans_below(Item::Span(at)));
    let spans =
        Some(tops.iter().flat_map(with_below).collect::<Vec<_>>()).filter(|spans| spans.len() <= MOST_SUMMED)?;
    let totals = Ledger::new(&spans).totals();
    Some([
        format::tokens(totals.input_tokens.count(), totals.output_tokens.count()),
        format::spend(totals.cost.money(), totals.unpriced > 0, totals.credits.money()),
    ])
}
