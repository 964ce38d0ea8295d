//! What is masked, and what tokens cost.

mod credentials;
mod prices;
mod pseudonyms;
mod redact;
#[cfg(test)]
mod redact_tests;
mod secret_names;
pub mod unmask;

pub use prices::{Price, Prices};
pub use pseudonyms::{Identity, PseudonymKey, Pseudonyms};
pub use redact::Redactor;
