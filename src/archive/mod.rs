//! Taking turns out of the store as files, and files into it.
//!
//! Invariant: an import runs nothing. What it brings back may go on only after a person here has decided.

mod export;
mod fitting;
mod import;
mod restore;

pub use export::{Format, export};
pub use import::{Import, import};
