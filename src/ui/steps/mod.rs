//! The Agent Steps panel: turns as trees of cards.

mod bodies;
mod breakpoint;
mod card;
mod decision;
mod iteration;
mod keys;
mod labels;
mod output;
mod panel;
mod revision;
mod rows;
mod spend;
mod stats;
mod team;
mod tree;
mod turn;

pub use decision::Decision;
pub use keys::move_by_keys;
pub use output::{LARGEST_LOADED, whole_output};
pub use panel::{FoldButtons, Panel, ShowChoice};
pub use revision::paced_revision;
pub use stats::{ConversationStats, TurnStats};
pub use tree::Tree;
pub use turn::TurnCard;
