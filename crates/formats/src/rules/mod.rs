//! What is masked, and what tokens cost.

mod prices;
mod redact;

pub use prices::{Price, Prices};
pub use redact::{MASK, Redactor};
