//! A turn as a document, for a colleague who has no server.

mod html;
mod markdown;
mod parts;

pub use html::{HTML_END, HTML_START, html};
pub use markdown::markdown;
