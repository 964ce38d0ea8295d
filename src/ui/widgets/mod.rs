//! Small parts that several pages use.

mod json_tree;
mod markdown;
mod scroll;
mod value;
mod windowed;

use std::time::Duration;

pub use json_tree::json_tree;
use leptos::{html, prelude::*};
pub use markdown::markdown;
pub use scroll::follow_bottom;
pub use value::{long_text, value_section};
use wasm_bindgen::JsCast;
pub use windowed::{Windowed, windowed};

use super::shared::use_shared;
use crate::trace::{Span, Status, Time, format, links};

pub fn status_word(status: Status, is_stale: bool) -> &'static str {
    if is_stale { "stale" } else { status.as_str() }
}

/// A shape for each status, with its name for those who cannot see it.
pub fn status_mark(word: Signal<&'static str>) -> AnyView {
    view! { <span class="mark" role="img" data-mark=word aria-label=word title=word></span> }.into_any()
}

/// Counts up while `state` is running. It gives the status, the start, and the duration if there is one.
pub fn timer(state: Signal<(Status, Time, Option<f64>)>) -> AnyView {
    let now = use_shared().now;
    let text = move || match state.get() {
        (Status::Running, start, _) => {
            let ms = now.get().ms_since(start);
            if ms < 1e3 { format!("{:.1}s", ms / 1e3) } else { format::duration(Some(ms)) }
        }
        (Status::Paused, ..) => "paused".into(),
        (_, _, duration) => format::duration(duration),
    };
    view! { <span class="timer" class:running=move || state.get().0 == Status::Running>{text}</span> }.into_any()
}

pub fn button(class: &'static str, label: impl Into<Signal<String>>, on_click: impl Fn() + 'static) -> AnyView {
    fn build(class: &'static str, label: Signal<String>, on_click: Box<dyn Fn()>) -> AnyView {
        view! { <button type="button" class=class on:click=move |_| on_click()>{label}</button> }.into_any()
    }
    build(class, label.into(), Box::new(on_click))
}

pub fn link(class: &'static str, href: String, label: impl Into<String>) -> AnyView {
    view! { <a class=class href=href>{label.into()}</a> }.into_any()
}

pub fn span(class: &'static str, text: impl Into<String>) -> AnyView {
    view! { <span class=class>{text.into()}</span> }.into_any()
}

/// Rebuilds what it shows whenever anything that it reads changes.
pub fn dynamic(build: impl Fn() -> Option<AnyView> + Send + Sync + 'static) -> AnyView {
    fn erased(build: std::sync::Arc<dyn Fn() -> Option<AnyView> + Send + Sync>) -> AnyView {
        // Keyed by a count, so that a new view replaces the old one instead of being patched into its elements.
        let builds = StoredValue::new(0_u32);
        (move || {
            builds.update_value(|count| *count += 1);
            let view = std::sync::Mutex::new(build());
            leptos::tachys::view::keyed::keyed(
                [builds.get_value()],
                |count| *count,
                move |_, _| (|_| (), view.lock().ok().and_then(|mut it| it.take())),
            )
        })
        .into_any()
    }
    erased(std::sync::Arc::new(build))
}

/// Shows `build()` while `condition` holds.
pub fn when(
    condition: impl Fn() -> bool + Send + Sync + 'static,
    build: impl Fn() -> AnyView + Send + Sync + 'static,
) -> AnyView {
    fn erased(
        condition: Box<dyn Fn() -> bool + Send + Sync>,
        build: Box<dyn Fn() -> AnyView + Send + Sync>,
    ) -> AnyView {
        let holds = Memo::new(move |_| condition());
        (move || holds.get().then(|| untrack(&build))).into_any()
    }
    erased(Box::new(condition), Box::new(build))
}

fn write_clipboard(text: &str) {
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

pub fn closest(event: &web_sys::Event, selector: &str) -> Option<web_sys::Element> {
    event.target()?.dyn_into::<web_sys::Element>().ok()?.closest(selector).ok()?
}

pub fn has_selection() -> bool {
    window().get_selection().ok().flatten().is_some_and(|selection| !selection.is_collapsed())
}

/// A definition list that leaves out what is not known.
pub fn facts(rows: Vec<(&'static str, Option<AnyView>)>) -> AnyView {
    let row =
        |(name, value): (&'static str, Option<AnyView>)| value.map(|value| view! { <dt>{name}</dt><dd>{value}</dd> });
    view! { <dl class="facts">{rows.into_iter().filter_map(row).collect_view()}</dl> }.into_any()
}

pub fn table(caption: &'static str, columns: &[&'static str], rows: Vec<Vec<AnyView>>) -> AnyView {
    let row = |cells: Vec<AnyView>| view! { <tr>{cells.into_iter().map(|cell| view! { <td>{cell}</td> }).collect_view()}</tr> };
    view! {
        <div class="table" tabindex="0" role="group" aria-label=caption>
            <table>
                <caption>{caption}</caption>
                <thead><tr>{columns.iter().map(|&column| view! { <th scope="col">{column}</th> }).collect_view()}</tr></thead>
                <tbody>{rows.into_iter().map(row).collect_view()}</tbody>
            </table>
        </div>
    }
    .into_any()
}

/// An empty, loading or error state: what is so, and what to do next.
pub fn notice(title: impl Into<String>, advice: impl IntoAny) -> AnyView {
    view! { <div class="notice" role="status"><p class="title">{title.into()}</p><p>{advice.into_any()}</p></div> }
        .into_any()
}

pub fn images(span: &Span) -> AnyView {
    let image = |index| {
        let source = format!("{}/images/{index}", links::span(&span.turn_id, &span.id));
        view! { <img class="picture" src=source alt=format!("Image from {}", span.name) loading="lazy" /> }
    };
    (0..span.image_count.min(12)).map(image).collect_view().into_any()
}

pub fn set_title(page: &'static str) {
    Effect::new(move || document().set_title(&format!("{page} · agent-steps")));
}

pub fn focus_within(holder: NodeRef<html::Div>, selector: &str) {
    if let Some(element) =
        holder.try_get_untracked().flatten().and_then(|holder| holder.query_selector(selector).ok()?)
    {
        element.unchecked_into::<web_sys::HtmlElement>().focus().ok();
    }
}
