//! Taking turns out of the store as files, and files into it.
//!
//! Invariant: an import runs nothing. What it brings back may go on only after a person here has decided.

mod export;
mod fitting;
mod import;
mod restore;
mod turn_records;

pub use export::{DAMAGE_TRAILER, Format, OnDamage, export};
pub use import::Import;
