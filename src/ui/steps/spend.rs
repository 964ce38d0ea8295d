//! What some steps spent, with all that lies below them.

use leptos::prelude::*;
use trace::{format, ledger::Ledger, outline::Item};

use super::tree::Tree;

/// The sum is redone at every update, so more steps have it in Stats alone.
const MOST_SUMMED: usize = 1_000;

/// The tokens and the cost, each in words. `tops` are positions in the turn's list of spans.
pub fn spend_within(tree: Tree, tops: &[usize]) -> Option<[String; 2]> {
    let below = tops.iter().flat_map(|&at| tree.outline.read().rows(Item::Span(at)));
    let below = below.filter_map(|(item, _)| if let Item::Span(at) = item { Some(at) } else { None });
    let all = Some(tops.iter().copied().chain(below).collect::<Vec<_>>()).filter(|all| all.len() <= MOST_SUMMED)?;
    let totals = tree.live().with_spans(|spans| *Ledger::new(all.iter().filter_map(|&at| spans.get(at))).totals());
    Some([
        format::tokens(totals.input_tokens.count(), totals.output_tokens.count()),
        format::spend(totals.cost.money(), totals.unpriced > 0, totals.credits.money()),
    ])
}
