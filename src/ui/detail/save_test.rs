//! Downloads a turn as a test, or says why it cannot be one.

use std::sync::Arc;

use leptos::prelude::*;
use trace::{Turn, links};

use crate::{
    calls,
    ui::widgets::{Problem, dispatch_once, download, error_of, on_success},
};

#[component]
pub fn SaveTest(turn: Signal<Arc<Turn>>, #[prop(optional)] class: &'static str) -> impl IntoView {
    let check = Action::new_local(move |(): &()| calls::test_note(turn.read_untracked().id.clone()));
    on_success(check, move |_| download(&format!("{}/test", links::turn(&turn.read().id))));
    let note = move || check.value().get()?.ok()?;
    view! {
        <Show when=move || turn.read().status.is_finished()>
            <button type="button" class=class on:click=move |event| if event.detail() <= 1 { dispatch_once(check, ()) }>"Save turn as test"</button>
            {move || note().map(|note| view! { <p class="why small" role="status">{note}</p> })}
            <Problem error=error_of(check) />
        </Show>
    }
}
