//! The Agent Steps panel: turns as trees of cards.

mod bodies;
mod breakpoint;
mod card;
mod decision;
mod iteration;
mod keys;
mod output;
mod panel;
mod rows;
mod tree;
mod turn;

pub use bodies::Checklist;
pub use decision::Decision;
pub use keys::move_by_keys;
pub use output::whole_output;
pub use panel::{FoldButtons, Panel, Selection};
pub use tree::Tree;
pub use turn::TurnCard;
