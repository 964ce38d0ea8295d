//! Telling whether an agent does well: turns kept as TOML files and run again, judges, and one prompt over many turns.

mod bulk;
mod expectations;
mod file;
mod judge;
mod model_calls;
mod playground;
mod results;
mod run;
mod sampling;
mod save;
mod toml_json;
mod verdict;

pub use bulk::{TestFile, of_questions, save_all};
pub use file::SavedTest;
pub use playground::{check_label, try_prompt};
pub use run::{Mode, run};
pub use sampling::judge_arrivals;
pub use save::save;
pub use verdict::Verdict;
