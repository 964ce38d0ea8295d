//! Moving through cards and rows with the keyboard.

use wasm_bindgen::JsCast;
use web_sys::{Element, HtmlElement, KeyboardEvent};

use crate::ui::widgets::{closest, is_shortcut};

/// Up and down (or k and j) go from one `.stop` to the next; left and right close and open it.
pub fn move_by_keys(event: KeyboardEvent) {
    if is_shortcut(&event) && act(&event).is_some() {
        event.prevent_default();
    }
}

fn act(event: &KeyboardEvent) -> Option<()> {
    let (area, key) = (closest(event, "[data-keys]")?, event.key());
    let current = closest(event, ".stop").or_else(|| closest(event, ".head")?.query_selector(".stop").ok()?);
    let stops = area.query_selector_all(".stop").ok()?;
    let at =
        (0..stops.length()).find(|&index| stops.get(index).and_then(|node| node.dyn_into::<Element>().ok()) == current);
    let next = match key.as_str() {
        "ArrowDown" | "j" => at.map_or(0, |at| at + 1),
        "ArrowUp" | "k" => at?.checked_sub(1)?,
        "ArrowLeft" | "ArrowRight" => {
            let selector = format!("[aria-expanded={}]", key == "ArrowLeft");
            current?.closest(".head").ok()??.query_selector(&selector).ok()??.unchecked_into::<HtmlElement>().click();
            return Some(());
        }
        _ => return None,
    };
    stops.get(next)?.unchecked_into::<HtmlElement>().focus().ok()
}
