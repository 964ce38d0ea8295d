//! What other programs write and read: model APIs and trace formats, and the rules for masking and pricing them.
//!
//! Invariant: nothing here does I/O or reads a clock or the environment.

mod json;
mod python_literal;
pub mod questions;
pub mod rules;
pub mod sheet;
pub mod sources;
pub mod text;
pub mod traffic;
pub mod weight;
pub mod wire;

pub use json::parse as parse_json;
