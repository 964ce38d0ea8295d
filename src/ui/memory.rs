//! What a page leaves behind when the reader goes to another, for as long as the tab is open.

use leptos::prelude::*;
use trace::Image;

#[derive(Clone, Copy, Default)]
pub struct Memory {
    /// The message being written.
    pub draft: RwSignal<String>,
    pub draft_images: RwSignal<Vec<Image>>,
    /// A system prompt on its way from the playground to a run over many turns.
    pub prompt: RwSignal<Option<String>>,
}

pub fn use_memory() -> Memory {
    expect_context()
}
