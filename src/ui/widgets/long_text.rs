//! The start of a text and its size, with the rest on request.

use leptos::prelude::*;
use trace::format;

const MORE_BYTES: usize = 100_000;

#[component]
pub fn LongText(#[prop(into)] text: String, first_bytes: usize) -> impl IntoView {
    let size = text.len();
    if size <= first_bytes {
        return text.into_any();
    }
    let shown = RwSignal::new(first_bytes);
    view! {
        {move || text[..text.floor_char_boundary(shown.get())].to_owned()}
        <Show when=move || shown.get() < size>
            <button type="button" class="text" on:click=move |_| *shown.write() += MORE_BYTES>
                {format!("… Show more ({} in all)", format::bytes(size))}
            </button>
        </Show>
    }
    .into_any()
}
