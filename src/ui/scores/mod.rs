//! What people, programs and judges think of a turn or a step.

mod form;
mod list;
mod thumbs;

pub use form::AddScore;
pub use list::{ScoreList, in_brief};
pub use thumbs::{Thumbs, thumb};
