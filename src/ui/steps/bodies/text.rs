//! A text as markdown, cut short until the reader asks for all of it.

use leptos::prelude::*;

use crate::ui::{
    live_turn::Cell,
    steps::output::{CLAMP, whole_output},
    widgets::{Markdown, has_selection},
};

#[component]
pub fn ClampedText(cell: Cell) -> impl IntoView {
    let is_whole = RwSignal::new(false);
    let is_cut = RwSignal::new(false);
    let source = whole_output(&cell, Signal::derive(move || if is_whole.get() { usize::MAX } else { 0 }));
    let limit = Signal::derive(move || if is_whole.get() { None } else { Some(CLAMP) });
    let expand = move |event: web_sys::MouseEvent| {
        if is_cut.get_untracked() && !has_selection() {
            event.stop_propagation();
            is_whole.set(true);
        }
    };
    view! {
        <div on:click=expand><Markdown source limit is_cut /></div>
        <Show when=move || is_cut.get() || is_whole.get()>
            <button type="button" class="text" aria-expanded=move || is_whole.get().to_string() on:click=move |_| is_whole.update(|whole| *whole = !*whole)>
                {move || if is_whole.get() { "Show less" } else { "Show more" }}
            </button>
        </Show>
    }
}
