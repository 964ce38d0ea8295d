//! Asking a model, over any provider's API. It knows no agent, run or store.

mod call;
mod error;
mod exchange;

pub use call::{Script, Server};
pub use error::ModelError;
pub use exchange::{Answer, Progress, answer, ask};
