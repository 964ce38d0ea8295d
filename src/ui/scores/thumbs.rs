//! Thumbs up or down for an answer, with a comment.

use std::sync::Arc;

use leptos::prelude::*;
use trace::{NewScore, Score, Turn, score::HELPFUL};

use super::list::remove;
use crate::{
    calls,
    ui::{
        settings::use_settings,
        shared::use_shared,
        widgets::{Problem, dispatch_once, error_of, on_success},
    },
};

pub fn thumb(is_up: bool, comment: Option<String>, author: String) -> NewScore {
    NewScore { name: HELPFUL.into(), value: Some(u8::from(is_up).into()), comment, span_id: None, author: Some(author) }
}

fn is_up(score: &Score) -> bool {
    score.value_text().as_deref() == Some("1")
}

/// Pressing the chosen thumb again takes it back. `children` stand beside the thumbs.
#[component]
pub fn Thumbs(turn: Signal<Arc<Turn>>, children: Children) -> impl IntoView {
    let (me, shared) = (use_settings().user_id, use_shared());
    let given = Memo::new(move |_| {
        let is_mine = |it: &&Score| it.name == HELPFUL && it.span_id.is_none() && it.author == Some(me.get());
        turn.read().scores.iter().find(is_mine).cloned()
    });
    let comment = Memo::new(move |_| given.get().and_then(|score| score.comment));
    let is_commenting = RwSignal::new(false);
    let typed = RwSignal::new(String::new());
    let turn_id = move || turn.read_untracked().id.clone();
    let give = Action::new_local(move |(is_up, comment): &(bool, Option<String>)| {
        calls::add_score(turn_id(), thumb(*is_up, comment.clone(), me.get_untracked()))
    });
    let take_back = Action::new_local(move |id: &String| remove(&turn_id(), id));
    let saves_comment = StoredValue::new(false);
    on_success(give, move |()| is_commenting.set(!saves_comment.get_value()));
    let button = move |up: bool, name: &'static str| {
        let is_chosen = move || given.read().as_ref().is_some_and(|score| is_up(score) == up);
        let press = move |event: web_sys::MouseEvent| match given.get_untracked().filter(|_| untrack(is_chosen)) {
            _ if event.detail() > 1 => {}
            Some(score) => dispatch_once(take_back, score.id),
            None => {
                saves_comment.set_value(false);
                typed.set(comment.get_untracked().unwrap_or_default());
                dispatch_once(give, (up, comment.get_untracked()));
            }
        };
        view! { <button type="button" class="thumb" hidden=move || shared.only_reads() class:down=!up aria-label=name title=name aria-pressed=move || is_chosen().to_string() on:click=press></button> }
    };
    let submit = move |event: web_sys::SubmitEvent| {
        event.prevent_default();
        if let Some(score) = given.get_untracked() {
            saves_comment.set_value(true);
            dispatch_once(give, (is_up(&score), Some(typed.get_untracked())));
        }
    };
    let edit = move |_| {
        typed.set(comment.get_untracked().unwrap_or_default());
        is_commenting.set(true);
    };
    let written = move || view! { <button type="button" class="text comment" on:click=edit>{move || comment.get().unwrap_or_else(|| "Add a comment".into())}</button> };
    view! {
        <div class="under-answer">{button(true, "Good answer")}{button(false, "Bad answer")}{children()}</div>
        <Show when=move || given.read().is_some() && !shared.only_reads()>
            <Show when=move || is_commenting.get() fallback=written>
                <form class="one-line" on:submit=submit>
                    <input type="text" aria-label="Comment" placeholder="Why? (optional)" prop:value=typed on:input=move |event| typed.set(event_target_value(&event)) />
                    <button>"Save comment"</button>
                </form>
            </Show>
        </Show>
        <Problem error=error_of(give) />
        <Problem error=error_of(take_back) />
    }
}
