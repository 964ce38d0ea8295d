//! Small parts that several pages use.

mod controls;
mod display;
mod dom;
mod highlighted;
mod json_tree;
mod long_text;
mod markdown;
mod requests;
mod scroll;
mod sorted_table;
mod status;
mod url_controls;
mod value;
mod windowed;

pub use controls::{Checkbox, CopyButton, Field, Menu, Select};
pub use display::{Fact, Images, NoTurnsYet, Notice, Table};
pub use dom::{closest, download, focus, focus_within, has_selection, is_narrow, is_shortcut, set_title};
pub use highlighted::Highlighted;
pub use json_tree::{JsonTree, ValueLinks};
pub use long_text::LongText;
pub use markdown::Markdown;
pub use requests::{Loaded, Problem, dispatch_once, error_of, on_success};
pub use scroll::{FollowBottom, scroll_to};
pub use sorted_table::{Entry, SortedTable};
pub use status::{SENT_BACK, StatusMark, Timer, Timing, span_word, status_word};
pub use url_controls::{Choice, Switch, options};
pub use value::{RichView, Section, ValueSection};
pub use windowed::{Windowed, WindowedList};
