//! A turn kept as a TOML file, and running that file against today's configuration.

mod file;
mod judge;
mod model_calls;
mod results;
mod run;
mod save;
mod toml_json;

pub use file::SavedTest;
pub use run::{Mode, Verdict, run};
pub use save::save;
