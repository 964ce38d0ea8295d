//! One intent is one click. The first click of a double click may put another control under the pointer, such as the
//! next call's Approve, or Stop in the place of Send.

use std::cell::RefCell;

use leptos::prelude::window;
use wasm_bindgen::{JsCast, closure::Closure};
use web_sys::{Element, MouseEvent};

use super::widgets::closest;

/// A second click counts only on the control that got the first, and never on one that starts something.
pub fn guard_page() {
    let first_control = RefCell::new(None::<Element>);
    let on_click = Closure::<dyn Fn(MouseEvent)>::new(move |event: MouseEvent| {
        let control = closest(&event, "button, a");
        if event.detail() <= 1 {
            first_control.replace(control);
        } else if let Some(control) = control {
            let starts_something = control.matches(".primary, .danger, .prompt").unwrap_or(true);
            if starts_something || first_control.borrow().as_ref() != Some(&control) {
                event.prevent_default();
                event.stop_immediate_propagation();
            }
        }
    });
    window().add_event_listener_with_callback_and_bool("click", on_click.as_ref().unchecked_ref(), true).ok();
    on_click.forget();
}
