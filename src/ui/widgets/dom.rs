//! What the pages ask of the browser directly.

use leptos::{html, prelude::*};
use wasm_bindgen::JsCast;

use crate::ui::shared::use_shared;

pub fn write_clipboard(text: &str) {
    if window().is_secure_context() {
        return drop(window().navigator().clipboard().write_text(text));
    }
    // Over plain HTTP, beyond localhost, only the old way is allowed.
    let Some((field, body)) = document().create_element("textarea").ok().zip(document().body()) else { return };
    field.set_text_content(Some(text));
    body.append_child(&field).ok();
    field.unchecked_ref::<web_sys::HtmlTextAreaElement>().select();
    document().unchecked_ref::<web_sys::HtmlDocument>().exec_command("copy").ok();
    field.remove();
}

pub fn closest(event: &web_sys::Event, selector: &str) -> Option<web_sys::Element> {
    event.target()?.dyn_into::<web_sys::Element>().ok()?.closest(selector).ok()?
}

pub fn has_selection() -> bool {
    window().get_selection().ok().flatten().is_some_and(|selection| !selection.is_collapsed())
}

pub fn set_title(page: &'static str) {
    let waiting = use_shared().waiting;
    Effect::new(move || match waiting.read().len() {
        0 => document().set_title(&format!("{page} · agent-steps")),
        count => document().set_title(&format!("({count}) {page} · agent-steps")),
    });
}

/// The detail panel then lies over the page, as in the stylesheet.
pub fn is_narrow() -> bool {
    window().inner_width().ok().and_then(|width| width.as_f64()).is_some_and(|width| width <= 1_100.0)
}

/// Whether a key was pressed by itself, and not in a field.
pub fn is_shortcut(event: &web_sys::KeyboardEvent) -> bool {
    let is_typing = closest(event, "input:not([type=checkbox]), textarea, select, .arguments").is_some();
    !is_typing && !event.ctrl_key() && !event.meta_key() && !event.alt_key()
}

pub fn focus(element: &web_sys::Element) {
    element.unchecked_ref::<web_sys::HtmlElement>().focus().ok();
}

pub fn focus_within(holder: NodeRef<html::Div>, selector: &str) {
    let holder = holder.try_get_untracked().flatten();
    if let Some(element) = holder.and_then(|holder| holder.query_selector(selector).ok()?) {
        focus(&element);
    }
}

pub fn download(url: &str) {
    if let Ok(link) = document().create_element("a") {
        link.set_attribute("href", url).and(link.set_attribute("download", "")).ok();
        link.unchecked_into::<web_sys::HtmlElement>().click();
    }
}
