//! Small parts that several pages use.

mod controls;
mod display;
mod dom;
mod json_tree;
mod long_text;
mod markdown;
mod requests;
mod scroll;
mod status;
mod value;
mod windowed;

pub use controls::{Checkbox, CopyButton, Field, Menu, Select};
pub use display::{Fact, Images, NoTurnsYet, Notice, Table};
pub use dom::{closest, download, focus, focus_within, has_selection, set_title};
pub use json_tree::JsonTree;
pub use long_text::LongText;
pub use markdown::Markdown;
pub use requests::{Loaded, Problem, dispatch_once, error_of, on_success};
pub use scroll::{FollowBottom, scroll_to};
pub use status::{StatusMark, Timer, Timing, status_word};
pub use value::{RichView, Section, ValueSection};
pub use windowed::{Windowed, WindowedList};
