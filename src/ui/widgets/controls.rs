//! Buttons, fields and menus.

use std::time::Duration;

use leptos::{html, prelude::*};

use super::{closest, dom::write_clipboard, when};

pub fn button(class: &'static str, label: impl Into<Signal<String>>, on_click: impl Fn() + 'static) -> AnyView {
    fn build(class: &'static str, label: Signal<String>, on_click: Box<dyn Fn()>) -> AnyView {
        view! { <button type="button" class=class on:click=move |_| on_click()>{label}</button> }.into_any()
    }
    build(class, label.into(), Box::new(on_click))
}

/// `what` completes its name: "Copy span id".
pub fn copy_button(what: &str, text: impl Fn() -> String + 'static) -> AnyView {
    fn build(name: String, text: Box<dyn Fn() -> String>) -> AnyView {
        let is_done = RwSignal::new(false);
        let copy = move |_| {
            write_clipboard(&text());
            is_done.set(true);
            set_timeout(move || _ = is_done.try_set(false), Duration::from_millis(1_500));
        };
        let label = move || if is_done.get() { "Copied" } else { "Copy" };
        view! { <button type="button" class="text" aria-label=name on:click=copy>{label}</button> }.into_any()
    }
    build(format!("Copy {what}"), Box::new(text))
}

/// A labelled field over a signal. One row makes it a single line.
pub fn field(label: &str, value: RwSignal<String>, rows: usize) -> AnyView {
    let (label, on_input) = (label.to_owned(), move |event| value.set(event_target_value(&event)));
    let control = match rows {
        1 => view! { <input type="text" prop:value=value on:input=on_input /> }.into_any(),
        _ => view! { <textarea rows=rows spellcheck="false" prop:value=value on:input=on_input></textarea> }.into_any(),
    };
    view! { <label class="field"><span>{label}</span>{control}</label> }.into_any()
}

pub fn checkbox(label: &'static str, is_checked: Signal<bool>, set: Callback<bool>) -> AnyView {
    let on_change = move |event| set.run(event_target_checked(&event));
    view! { <label class="check"><input type="checkbox" prop:checked=is_checked on:change=on_change />{label}</label> }
        .into_any()
}

/// `options` are values with their labels.
pub fn select(
    name: &'static str,
    options: Signal<Vec<(String, String)>>,
    value: Signal<String>,
    choose: Callback<String>,
) -> AnyView {
    let option = move |(id, label): (String, String)| {
        let own = id.clone();
        view! { <option value=id prop:selected=move || value.get() == own>{label}</option> }
    };
    view! {
        <select aria-label=name on:change=move |event| choose.run(event_target_value(&event))>
            {move || options.get().into_iter().map(option).collect_view()}
        </select>
    }
    .into_any()
}

/// A button that opens a small panel. Escape, a click outside it, or following a link in it closes it.
pub fn menu(label: &'static str, content: impl Fn(RwSignal<bool>) -> AnyView + Send + Sync + 'static) -> AnyView {
    let (is_open, holder) = (RwSignal::new(false), NodeRef::<html::Div>::new());
    Effect::new(move || {
        if is_open.get() {
            let close_unless_inside = move |event: web_sys::MouseEvent| {
                let is_inside = holder.get_untracked().is_some_and(|holder| event.composed_path().includes(&holder, 0));
                if !is_inside || closest(&event, "a").is_some() {
                    is_open.set(false);
                }
            };
            let handle = window_event_listener(leptos::ev::click, close_unless_inside);
            on_cleanup(move || handle.remove());
        }
    });
    view! {
        <div class="menu" node_ref=holder on:keydown=move |event| if event.key() == "Escape" { is_open.set(false) }>
            <button type="button" aria-expanded=move || is_open.get().to_string() on:click=move |_| is_open.update(|open| *open = !*open)>{label}</button>
            {when(move || is_open.get(), move || view! { <div class="popover">{content(is_open)}</div> }.into_any())}
        </div>
    }
    .into_any()
}
