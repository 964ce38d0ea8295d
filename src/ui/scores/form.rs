//! Giving a turn or a step a score or a note.

use leptos::{html, prelude::*};
use serde_json::Value;
use trace::NewScore;

use crate::{
    calls,
    ui::{
        settings::use_settings,
        shared::use_shared,
        widgets::{Field, Problem, dispatch_once, error_of, focus_within, on_success},
    },
};

const NOTE: &str = "note";

fn read_value(typed: &str) -> Option<Value> {
    let typed = Some(typed.trim()).filter(|typed| !typed.is_empty())?;
    Some(serde_json::from_str(typed).map_or_else(|_| typed.into(), Value::Number))
}

/// A button that opens the form.
#[component]
pub fn AddScore(turn_id: String, #[prop(optional)] span_id: Option<String>) -> impl IntoView {
    let (author, shared) = (use_settings().user_id, use_shared());
    let label = if span_id.is_some() { "Score this step" } else { "Score this turn" };
    let [name, value, comment] = [(); 3].map(|()| RwSignal::new(String::new()));
    let is_open = RwSignal::new(false);
    let holder = NodeRef::<html::Div>::new();
    let save = Action::new_local(move |(): &()| {
        let value = read_value(&value.read_untracked());
        let is_nameless_note = value.is_none() && name.read_untracked().trim().is_empty();
        let score = NewScore {
            name: if is_nameless_note { NOTE.into() } else { name.get_untracked() },
            value,
            comment: Some(comment.get_untracked()),
            span_id: span_id.clone(),
            author: Some(author.get_untracked()),
        };
        calls::add_score(turn_id.clone(), score)
    });
    let set_open = move |open: bool| {
        is_open.set(open);
        request_animation_frame(move || focus_within(holder, if open { "input" } else { "button" }));
    };
    on_success(save, move |()| {
        [value, comment].iter().for_each(|field| field.set(String::new()));
        set_open(false);
    });
    let submit = move |event: web_sys::SubmitEvent| {
        event.prevent_default();
        dispatch_once(save, ());
    };
    let on_key = move |event: web_sys::KeyboardEvent| {
        if event.key() == "Escape" && is_open.get_untracked() {
            event.stop_propagation();
            set_open(false);
        }
    };
    view! {
        <div class="add-score" hidden=move || shared.only_reads() class:open=is_open node_ref=holder on:keydown=on_key>
            <button type="button" aria-expanded=move || is_open.get().to_string() on:click=move |_| set_open(!is_open.get_untracked())>{label}</button>
            <Show when=move || is_open.get()>
                <form class="form" aria-label=label on:submit=submit>
                    <div class="both">
                        <Field label="Name" value=name rows=1 placeholder="such as correct" />
                        <Field label="Value" value rows=1 placeholder="none for a note" />
                    </div>
                    <Field label="Comment" value=comment rows=2 />
                    <div class="actions"><button class="primary">"Save score"</button></div>
                    <Problem error=error_of(save) />
                </form>
            </Show>
        </div>
    }
}
