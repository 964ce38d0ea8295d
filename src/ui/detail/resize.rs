//! The detail panel's width, which the reader sets by dragging or with the arrow keys.

use leptos::prelude::*;
use wasm_bindgen::JsCast;

const KEY: &str = "agent-steps-details-width";
const NARROWEST: f64 = 280.0;
const WIDEST: f64 = 1_200.0;

pub fn stored_width() -> RwSignal<f64> {
    let width = RwSignal::new(360.0);
    Effect::new(move |ran_before: Option<_>| {
        let storage = window().local_storage().ok()??;
        if ran_before.is_none() {
            let stored = storage.get_item(KEY).ok().flatten().and_then(|text| text.parse::<u16>().ok());
            stored.into_iter().for_each(|pixels| width.set(f64::from(pixels).clamp(NARROWEST, WIDEST)));
        }
        storage.set_item(KEY, &(width.get() as u16).to_string()).ok()
    });
    width
}

pub fn handle(width: RwSignal<f64>) -> AnyView {
    let (set, drag) = (move |pixels: f64| width.set(pixels.clamp(NARROWEST, WIDEST)), StoredValue::new(None));
    let start = move |event: web_sys::PointerEvent| {
        event.prevent_default();
        event
            .target()
            .map(|target| target.unchecked_into::<web_sys::Element>().set_pointer_capture(event.pointer_id()));
        drag.set_value(Some(width.get_untracked() + f64::from(event.client_x())));
    };
    let on_key = move |event: web_sys::KeyboardEvent| match event.key().as_str() {
        "ArrowLeft" => set(width.get_untracked() + 32.0),
        "ArrowRight" => set(width.get_untracked() - 32.0),
        _ => {}
    };
    view! {
        <div class="resize" role="separator" tabindex="0" aria-label="Resize details" aria-orientation="vertical"
            aria-valuemin=NARROWEST aria-valuemax=WIDEST aria-valuenow=move || width.get()
            on:pointerdown=start on:pointerup=move |_| drag.set_value(None) on:pointercancel=move |_| drag.set_value(None) on:keydown=on_key
            on:pointermove=move |event| drag.get_value().into_iter().for_each(|edge: f64| set(edge - f64::from(event.client_x())))></div>
    }
    .into_any()
}
