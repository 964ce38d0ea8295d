//! Small parts that several pages use.

mod control_flow;
mod controls;
mod display;
mod dom;
mod json_tree;
mod markdown;
mod scroll;
mod status;
mod value;
mod windowed;

pub use control_flow::{dynamic, when};
pub use controls::{button, checkbox, copy_button, field, menu, select};
pub use display::{facts, images, link, notice, span, table};
pub use dom::{closest, focus_within, has_selection, set_title};
pub use json_tree::json_tree;
pub use markdown::markdown;
pub use scroll::{follow_bottom, scroll_to};
pub use status::{status_mark, status_word, timer};
pub use value::{long_text, value_section};
pub use windowed::{Windowed, windowed};
