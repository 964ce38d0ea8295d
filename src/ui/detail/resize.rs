//! The detail panel's edge, which the reader drags or moves with the arrow keys.

use leptos::prelude::*;

const NARROWEST: f64 = 280.0;
const WIDEST: f64 = 1_200.0;
const KEY_STEP: f64 = 32.0;

#[component]
pub fn ResizeHandle(width: RwSignal<f64>) -> impl IntoView {
    let resize = move |pixels: f64| width.set(pixels.clamp(NARROWEST, WIDEST));
    // Set while the reader drags.
    let right_edge = StoredValue::new(None::<f64>);
    let start = move |event: web_sys::PointerEvent| {
        event.prevent_default();
        event_target::<web_sys::Element>(&event).set_pointer_capture(event.pointer_id()).ok();
        right_edge.set_value(Some(width.get_untracked() + f64::from(event.client_x())));
    };
    let drag = move |event: web_sys::PointerEvent| {
        if let Some(edge) = right_edge.get_value() {
            resize(edge - f64::from(event.client_x()));
        }
    };
    let on_key = move |event: web_sys::KeyboardEvent| match event.key().as_str() {
        "ArrowLeft" => resize(width.get_untracked() + KEY_STEP),
        "ArrowRight" => resize(width.get_untracked() - KEY_STEP),
        _ => {}
    };
    view! {
        <div
            class="resize"
            role="separator"
            tabindex="0"
            aria-label="Resize details"
            aria-orientation="vertical"
            aria-valuemin=NARROWEST
            aria-valuemax=WIDEST
            aria-valuenow=move || width.get()
            on:pointerdown=start
            on:pointermove=drag
            on:pointerup=move |_| right_edge.set_value(None)
            on:pointercancel=move |_| right_edge.set_value(None)
            on:keydown=on_key
        ></div>
    }
}
