//! The playground: one model call with any message, tool or setting changed, beside its original reply.

mod draft;
mod editors;
mod replies;

use std::sync::Arc;

use draft::Draft;
use editors::{Messages, SettingFields, Tools};
use leptos::{html, prelude::*, reactive::actions::ActionAbortHandle};
use replies::Replies;
use trace::{Span, Turn, commands::Replay};

use crate::{
    calls,
    ui::{
        memory::use_memory,
        query::href,
        widgets::{Loaded, Problem, error_of, scroll_to},
    },
};

#[component]
pub fn Playground(span: Arc<Span>, turn: Arc<Turn>) -> impl IntoView {
    let span = StoredValue::new(span);
    let resource =
        LocalResource::new(move || span.with_value(|span| calls::replay_form(span.turn_id.clone(), span.id.clone())));
    view! {
        <Loaded resource waiting="Loading…" let:original>
            <Bench span=span.get_value() turn=turn.clone() original />
        </Loaded>
    }
}

#[component]
fn Bench(span: Arc<Span>, turn: Arc<Turn>, original: Replay) -> impl IntoView {
    let draft = Draft::of(original);
    let replay = Action::new_local(move |(): &()| {
        let (span, change) = (span.clone(), untrack(|| draft.changes()));
        async move { calls::replay(span.turn_id.clone(), span.id.clone(), change?).await }
    });
    let under_way = StoredValue::new(None::<ActionAbortHandle>);
    let run = move || {
        if !replay.pending().get_untracked() {
            replay.clear();
            under_way.set_value(Some(replay.dispatch_local(())));
        }
    };
    let cancel = move |_| {
        if let Some(request) = under_way.write_value().take() {
            request.abort();
        }
    };
    let on_key = move |event: web_sys::KeyboardEvent| {
        if event.key() == "Enter" && (event.ctrl_key() || event.meta_key()) {
            run();
        }
    };
    let outcome = NodeRef::<html::Div>::new();
    Effect::new(move || {
        if let Some(element) = outcome.get().filter(|_| replay.value().read().is_some()) {
            request_animation_frame(move || scroll_to(&element, web_sys::ScrollLogicalPosition::Nearest));
        }
    });
    // What the server added to the author's prompt is this one turn's state, and must not go on to other turns.
    let (carried_prompt, first_prompt, turn_id) =
        (use_memory().prompt, untrack(|| draft.system_prompt()), turn.id.clone());
    let written = LocalResource::new(move || calls::instructions_of(turn_id.clone()));
    let carry_prompt = move |_| {
        let written = written.get_untracked().and_then(Result::ok);
        let added = first_prompt
            .as_ref()
            .zip(written)
            .and_then(|(sent, written)| sent.strip_prefix(&written))
            .unwrap_or_default();
        let edited = untrack(|| draft.system_prompt());
        carried_prompt.set(edited.map(|text| {
            added.split("\n\n").fold(text, |text, paragraph| text.replacen(paragraph, "", 1)).trim().into()
        }));
    };
    let alike = turn
        .prompt
        .clone()
        .map_or(("project", turn.project.clone().unwrap_or_default()), |version| ("prompt", version));
    view! {
        <div class="playground" role="group" aria-label="Replay" on:keydown=on_key>
            <div class="form">
                <Messages draft />
                <Tools draft />
            </div>
            <div class="form results">
                <SettingFields draft />
                <div class="actions">
                    <button type="button" class="primary" title="Ctrl+Enter" on:click=move |_| run()>{move || if replay.pending().get() { "Asking…" } else { "Run replay" }}</button>
                    <Show when=move || replay.pending().get()><button type="button" on:click=cancel>"Cancel"</button></Show>
                    <span class="muted small">"This calls the model once. No tool runs, and nothing is stored."</span>
                    <span class="spacer"></span>
                    <a class="onward" href=href("/traces", &[alike, ("trying", "true".into())]) on:click=carry_prompt>"Try this prompt on many turns"</a>
                </div>
                <div class="replayed" node_ref=outcome>
                    <Problem error=error_of(replay) />
                    {move || replay.value().get()?.ok().map(|replayed| view! { <Replies replayed /> })}
                </div>
            </div>
        </div>
    }
}
