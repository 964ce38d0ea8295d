//! Following new content, but only while the reader is at the bottom.

use leptos::{html, prelude::*};
use wasm_bindgen::{JsCast, closure::Closure};
use web_sys::ResizeObserver;

use super::dom::{closest, has_selection};

const NEAR_BOTTOM: i32 = 24;
const ANCHOR_MARGIN: i32 = 8;

struct Watching(ResizeObserver, #[expect(dead_code, reason = "called by the observer")] Closure<dyn Fn()>);

impl Drop for Watching {
    fn drop(&mut self) {
        self.0.disconnect();
    }
}

/// Where following ends: at the bottom, or at the top of a last child that has `data-anchor` and is read from its start.
fn resting_place(area: &web_sys::Element) -> i32 {
    let anchor = area.query_selector(".inner > [data-anchor]:last-of-type").ok().flatten();
    let anchor_top = anchor.map(|anchor| anchor.unchecked_into::<web_sys::HtmlElement>().offset_top() - ANCHOR_MARGIN);
    anchor_top.filter(|&top| area.scroll_top() <= top + NEAR_BOTTOM).unwrap_or(area.scroll_height())
}

/// A scrolling area around `children`. Setting `is_following` jumps to the bottom.
#[component]
pub fn FollowBottom(label: &'static str, is_following: RwSignal<bool>, children: Children) -> impl IntoView {
    let area = NodeRef::<html::Div>::new();
    let inner = NodeRef::<html::Div>::new();
    let last_top = StoredValue::new(0);
    let has_more_below = RwSignal::new(false);
    let note_position = move || {
        let Some(area) = area.try_get_untracked().flatten() else { return };
        let (top, was_following) = (area.scroll_top(), is_following.get_untracked());
        let is_at_bottom = area.scroll_height() - area.client_height() - top <= NEAR_BOTTOM;
        // Content that grows moves the bottom away too; only the reader moves upwards.
        let follows = if is_at_bottom {
            was_following || top > last_top.get_value() || area.scroll_height() <= area.client_height()
        } else {
            was_following && top >= last_top.get_value()
        };
        last_top.set_value(top);
        has_more_below.set(!is_at_bottom);
        if follows != was_following {
            is_following.set(follows);
        }
    };
    let to_bottom = move || {
        if let Some(area) = area.try_get_untracked().flatten().filter(|_| is_following.get_untracked()) {
            area.set_scroll_top(resting_place(&area));
            last_top.set_value(area.scroll_top());
        }
    };
    Effect::new(move |_| is_following.get().then(to_bottom));
    Effect::new(move |_| {
        let on_resize = Closure::<dyn Fn()>::new(move || {
            note_position();
            if !has_selection() {
                to_bottom();
            }
        });
        let observer = ResizeObserver::new(on_resize.as_ref().unchecked_ref()).ok()?;
        [area.get()?, inner.get()?].iter().for_each(|element| observer.observe(element));
        Some(StoredValue::new_local(Watching(observer, on_resize)))
    });
    // What the reader has just opened must stay under the pointer, unless all of it fits.
    let on_click = move |event: web_sys::MouseEvent| {
        let overflows = area.get_untracked().is_some_and(|area| area.scroll_height() > area.client_height());
        if overflows && closest(&event, "[aria-expanded]").is_some() {
            is_following.set(false);
        }
    };
    view! {
        <div class="follow">
            <div class="scroll" node_ref=area tabindex="0" role="group" aria-label=label on:scroll=move |_| note_position() on:click=on_click>
                <div class="inner" node_ref=inner>{children()}</div>
            </div>
            <button type="button" class="latest" hidden=move || is_following.get() || !has_more_below.get() on:click=move |_| is_following.set(true)>"Jump to latest"</button>
        </div>
    }
}

pub fn scroll_to(element: &web_sys::Element, position: web_sys::ScrollLogicalPosition) {
    let options = web_sys::ScrollIntoViewOptions::new();
    options.set_block(position);
    element.scroll_into_view_with_scroll_into_view_options(&options);
}
