//! Working through the unscored turns of the list by keyboard.

use leptos::{ev, html, prelude::*};
use trace::{NewScore, format};

use super::rows::Rows;
use crate::{
    calls,
    ui::{
        query::Query,
        scores::thumb,
        settings::use_settings,
        widgets::{Problem, dispatch_once, error_of, focus, is_shortcut, on_success},
    },
};

/// The next page is asked for when only so many rows are left.
const ROWS_AHEAD: usize = 5;

/// `name` is the score's. The list holds the turns that lacked it, and keeps those that get it here.
#[component]
pub fn ReviewBar(query: Query, rows: Rows, name: String) -> impl IntoView {
    let me = use_settings().user_id;
    let name = StoredValue::new(name);
    let turn_id = query.memo("turn");
    let position = Memo::new(move |_| {
        rows.rows.read().iter().position(|row| Some(&row.read_untracked().id) == turn_id.read().as_ref())
    });
    let comment = RwSignal::new(String::new());
    let open = move |at: usize| {
        let id = rows.rows.read_untracked().get(at).map(|row| row.read_untracked().id.clone());
        comment.set(String::new());
        query.set(&[("turn", &id.unwrap_or_default()), ("span", "")]);
        if at + ROWS_AHEAD >= rows.rows.read_untracked().len() && rows.cursor.read_untracked().is_some() {
            rows.load_more();
        }
    };
    let has_begun = StoredValue::new(turn_id.read_untracked().is_some());
    Effect::new(move || {
        if rows.is_up_to_date() && !rows.rows.read().is_empty() && !has_begun.get_value() {
            has_begun.set_value(true);
            open(0);
        }
    });
    let next = move || open(position.get_untracked().map_or(0, |at| at + 1));
    let back = move || open(position.get_untracked().unwrap_or(rows.rows.read_untracked().len()).saturating_sub(1));
    let score = Action::new_local(move |(id, is_good): &(String, bool)| {
        let given = thumb(*is_good, Some(comment.get_untracked()), me.get_untracked());
        calls::add_score(id.clone(), NewScore { name: name.get_value(), ..given })
    });
    on_success(score, move |()| next());
    let give =
        move |is_good: bool| turn_id.get_untracked().into_iter().for_each(|id| dispatch_once(score, (id, is_good)));
    let end = move || query.push(&[("review", "")]);
    let field = NodeRef::<html::Input>::new();
    let on_key = window_event_listener(ev::keydown, move |event| {
        match event.key().to_lowercase().as_str() {
            _ if !is_shortcut(&event) || event.repeat() => return,
            "g" => give(true),
            "b" => give(false),
            "n" => next(),
            "p" => back(),
            "c" => field.get_untracked().iter().for_each(|field| focus(field)),
            _ => return,
        }
        event.prevent_default();
    });
    on_cleanup(move || on_key.remove());
    let leave_field = move |event: web_sys::KeyboardEvent| {
        if matches!(event.key().as_str(), "Enter" | "Escape") && !event.is_composing() {
            field.get_untracked().inspect(|field| _ = field.blur());
        }
    };
    let left = move || match rows.total.get().0 {
        0 if *rows.loaded.read() == Some(Ok(())) => format!("Every turn here has a score for {}.", name.read_value()),
        total => format!("{} with no score for {}", format::count(total, "turn"), name.read_value()),
    };
    let has_none_open = move || turn_id.read().is_none();
    view! {
        <div class="banner review" role="group" aria-label="Review">
            <strong role="status">{left}</strong>
            <button type="button" disabled=has_none_open on:click=move |event| if event.detail() <= 1 { give(true) }>"Good " <kbd>"G"</kbd></button>
            <button type="button" disabled=has_none_open on:click=move |event| if event.detail() <= 1 { give(false) }>"Bad " <kbd>"B"</kbd></button>
            <input type="text" node_ref=field aria-label="Comment" placeholder="Comment (C), then Enter" prop:value=comment on:input=move |event| comment.set(event_target_value(&event)) on:keydown=leave_field />
            <button type="button" on:click=move |_| back()>"Previous " <kbd>"P"</kbd></button>
            <button type="button" on:click=move |_| next()>"Next " <kbd>"N"</kbd></button>
            <button type="button" class="text" on:click=move |_| end()>"End the review"</button>
            <Problem error=error_of(score) />
        </div>
    }
}
