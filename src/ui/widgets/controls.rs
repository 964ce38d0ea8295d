//! Buttons, fields and menus.

use std::time::Duration;

use leptos::{html, prelude::*};

use super::dom::{closest, focus_within, write_clipboard};

#[component]
pub fn CopyButton(
    /// Completes its name: "Copy span id".
    #[prop(into)]
    what: String,
    /// Read only when the button is pressed.
    #[prop(into)]
    text: Signal<String>,
) -> impl IntoView {
    let is_done = RwSignal::new(false);
    let copy = move |_| {
        write_clipboard(&text.get_untracked());
        is_done.set(true);
        set_timeout(move || _ = is_done.try_set(false), Duration::from_millis(1_500));
    };
    view! {
        <button type="button" class="text" aria-label=format!("Copy {what}") on:click=copy>
            {move || if is_done.get() { "Copied" } else { "Copy" }}
        </button>
    }
}

/// A labelled field over a signal. One row makes it a single line.
#[component]
pub fn Field(
    #[prop(into)] label: Signal<String>,
    value: RwSignal<String>,
    rows: usize,
    #[prop(optional)] placeholder: &'static str,
) -> impl IntoView {
    let on_input = move |event| value.set(event_target_value(&event));
    let control = match rows {
        1 => view! { <input type="text" placeholder=placeholder prop:value=value on:input=on_input /> }.into_any(),
        _ => view! { <textarea rows=rows spellcheck="false" prop:value=value on:input=on_input></textarea> }.into_any(),
    };
    view! { <label class="field"><span>{label}</span>{control}</label> }
}

#[component]
pub fn Checkbox(label: &'static str, is_checked: RwSignal<bool>) -> impl IntoView {
    view! {
        <label class="check">
            <input type="checkbox" prop:checked=is_checked on:change=move |event| is_checked.set(event_target_checked(&event)) />
            {label}
        </label>
    }
}

#[component]
pub fn Select(
    #[prop(into)] name: Signal<String>,
    /// Values with their labels.
    #[prop(into)]
    options: Signal<Vec<(String, String)>>,
    #[prop(into)] value: Signal<String>,
    choose: Callback<String>,
) -> impl IntoView {
    let option = move |(id, label): (String, String)| {
        let own = id.clone();
        view! { <option value=id prop:selected=move || value.get() == own>{label}</option> }
    };
    view! {
        <select aria-label=name on:change=move |event| choose.run(event_target_value(&event))>
            {move || options.get().into_iter().map(option).collect_view()}
        </select>
    }
}

/// A button that opens a small panel. Escape, a click outside it, or following a link in it closes it.
#[component]
pub fn Menu(
    #[prop(into)] label: Signal<String>,
    #[prop(optional)] is_open: RwSignal<bool>,
    children: ChildrenFn,
) -> impl IntoView {
    let holder = NodeRef::<html::Div>::new();
    let close_unless_inside = move |event: web_sys::MouseEvent| {
        let is_inside = holder.get_untracked().is_some_and(|holder| event.composed_path().includes(&holder, 0));
        if !is_inside || closest(&event, "a").is_some() {
            is_open.set(false);
        }
    };
    Effect::new(move || {
        if is_open.get() {
            let handle = window_event_listener(leptos::ev::click, close_unless_inside);
            on_cleanup(move || handle.remove());
        }
    });
    let on_key = move |event: web_sys::KeyboardEvent| {
        if event.key() == "Escape" && is_open.get_untracked() {
            focus_within(holder, "button");
            is_open.set(false);
        }
    };
    view! {
        <div class="menu" node_ref=holder on:keydown=on_key>
            <button type="button" aria-expanded=move || is_open.get().to_string() on:click=move |_| is_open.update(|open| *open = !*open)>
                {label}
            </button>
            <Show when=move || is_open.get()>
                <div class="popover">{untrack(|| children())}</div>
            </Show>
        </div>
    }
}
