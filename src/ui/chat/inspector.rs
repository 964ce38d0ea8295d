//! The state that the next turn begins with: each scope, to read, edit or reset.

use std::sync::Arc;

use leptos::{html, prelude::*};
use serde_json::Value;
use trace::{
    Object,
    commands::{ConversationState, EditState},
    links,
};

use super::state::Chat;
use crate::{
    calls::{self, CallError},
    ui::{
        api,
        query::href,
        tasks::latest,
        widgets::{Field, JsonTree, Notice, Problem, dispatch_once, error_of, focus_within, on_success},
    },
};

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Reading,
    Editing,
    Resetting,
}

/// Only the keys that the person changed, so that another turn's write to the rest stays.
fn changes(before: &Object, typed: &str) -> api::Result<Object> {
    let refusal = |error| CallError::Refused(format!("The state must be a JSON object: {error}."));
    let mut after: Object = serde_json::from_str(typed).map_err(refusal)?;
    for key in before.keys() {
        after.entry(key).or_insert(Value::Null);
    }
    after.retain(|key, value| before.get(key) != Some(value));
    Ok(after)
}

#[component]
pub fn Inspector(chat: Chat) -> impl IntoView {
    let agent = move || chat.agent.get().map(|agent| agent.name);
    let last_change = Memo::new(move |_| chat.last_turn.get().map(|turn| (turn.id.clone(), turn.status)));
    let resource = latest(move || {
        last_change.get();
        let whose =
            [("agent", agent().unwrap_or_default()), ("user_id", untrack(|| chat.new_user()).unwrap_or_default())];
        let path = href(&format!("{}/state", links::conversation(&chat.conversation_id())), &whose);
        async move { api::get::<ConversationState>(&path).await }
    });
    let state = Memo::new(move |_| resource.get().and_then(Result::ok).unwrap_or_default());
    let failure = Signal::derive(move || resource.get()?.err().map(|error| error.to_string()));
    let waiting = move || resource.read().is_none().then(|| view! { <Notice title="Loading…" /> });
    view! {
        <div class="form inspector" role="group" aria-label="State">
            <Problem error=failure />
            <Show when=move || matches!(*resource.read(), Some(Ok(_))) fallback=move || waiting>
                <Scope chat state name="conversation" about="This conversation alone" />
                <Scope chat state name="user" about="All of this user's conversations" />
                <Scope chat state name="bot" about="Everyone who talks to this agent" />
                <p class="muted small">
                    {move || state.read().isolated.then_some("This fork has its own copy of each scope. ")}
                    "An edit is recorded as a turn, with its audit log."
                </p>
            </Show>
        </div>
    }
}

#[component]
fn Scope(chat: Chat, state: Memo<ConversationState>, name: &'static str, about: &'static str) -> impl IntoView {
    let values = Memo::new(move |_| match (name, state.get()) {
        ("bot", state) => state.bot,
        ("user", state) => state.user,
        (_, state) => state.conversation,
    });
    let mode = RwSignal::new(Mode::Reading);
    let typed = RwSignal::new(String::new());
    let before_edit = StoredValue::new(Object::new());
    let holder = NodeRef::<html::Div>::new();
    let save = Action::new_local(move |&reset: &bool| {
        let values =
            if reset { Ok(Object::new()) } else { changes(&before_edit.read_value(), &typed.read_untracked()) };
        let (agent, user_id) = (Some(state.read_untracked().agent.clone()), untrack(|| chat.new_user()));
        let id = chat.conversation_id();
        async move {
            calls::edit_state(id.clone(), EditState { scope: name.into(), values: values?, reset, agent, user_id })
                .await?;
            Ok(id)
        }
    });
    let switch = move |next: Mode| {
        before_edit.set_value(values.get_untracked());
        typed.set(format!("{:#}", Value::from(values.get_untracked())));
        mode.set(next);
        request_animation_frame(move || {
            focus_within(holder, if next == Mode::Editing { "textarea" } else { "button:not([hidden])" })
        });
    };
    on_success(save, move |id| {
        chat.keep_in_url(&id);
        switch(Mode::Reading);
    });
    let cancel = move |_| {
        save.clear();
        switch(Mode::Reading);
    };
    let buttons = move |class: &'static str, verb: &'static str, reset: bool| {
        view! {
            <div class="actions">
                <button type="button" class=class on:click=move |_| dispatch_once(save, reset)>{verb}</button>
                <button type="button" on:click=cancel>"Cancel"</button>
            </div>
        }
    };
    let tree = move || view! { <div class="box"><JsonTree value=Arc::new(values.get().into()) open_depth=2 /></div> };
    let body = move || {
        match mode.get() {
        Mode::Reading => tree.into_any(),
        Mode::Editing => view! { <Field label=format!("The {name} state, as JSON") value=typed rows=5 /> {buttons("primary", "Save state", false)} }.into_any(),
        Mode::Resetting => view! { {tree} {buttons("danger", "Remove every key", true)} }.into_any(),
    }
    };
    let is_busy = move || mode.get() != Mode::Reading;
    let is_writable = move || state.read().writable_scopes.iter().any(|scope| scope == name);
    view! {
        <div class="section" role="group" aria-label=format!("{name} state") node_ref=holder>
            <div class="section-head">
                <h2>{name}</h2>
                <button type="button" class="text" aria-label=format!("Edit the {name} state") hidden=is_busy on:click=move |_| switch(Mode::Editing)>"Edit"</button>
                <button type="button" class="text" aria-label=format!("Reset the {name} state") hidden=move || is_busy() || values.read().is_empty() on:click=move |_| switch(Mode::Resetting)>"Reset"</button>
            </div>
            <p class="muted small">{about} {move || if is_writable() { ". The model may write here." } else { ". The model may not write here." }}</p>
            {body}
            <Problem error=error_of(save) />
        </div>
    }
}
