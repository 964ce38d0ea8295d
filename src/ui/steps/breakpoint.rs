//! The dot on a tool's card that pauses its later calls.

use leptos::prelude::*;

use crate::{
    calls,
    ui::{
        shared::use_shared,
        widgets::{dispatch_once, error_of, on_success},
    },
};

/// With no conversation, it is set for all.
#[component]
pub fn Breakpoint(tool: Memo<String>, conversation_id: Option<String>) -> impl IntoView {
    let roster = use_shared().roster;
    let reach = if conversation_id.is_some() { "in this conversation" } else { "in all conversations" };
    let conversation_id = StoredValue::new(conversation_id);
    let is_set_for_all = move || roster.read().breakpoints.contains(&tool.read());
    let is_set = Memo::new(move |_| {
        let own = conversation_id.get_value().and_then(|id| roster.read().conversation_breakpoints.get(&id).cloned());
        is_set_for_all() || own.is_some_and(|tools| tools.contains(&tool.read()))
    });
    let toggle = Action::new_local(move |(): &()| {
        let (tool, conversation_id) = (tool.get_untracked(), conversation_id.get_value());
        let (was_set, was_set_for_all) = (is_set.get_untracked(), untrack(is_set_for_all));
        async move {
            if was_set_for_all {
                calls::set_breakpoint(tool.clone(), None, false).await?;
            }
            calls::set_breakpoint(tool, conversation_id, !was_set).await
        }
    });
    on_success(toggle, move |latest| roster.set(latest));
    let error = error_of(toggle);
    view! {
        <button
            type="button"
            class="breakpoint"
            aria-label=move || format!("Breakpoint on {}", tool.get())
            title=move || error.get().unwrap_or_else(|| format!("Pause before every call of this tool {reach}"))
            aria-pressed=move || is_set.get().to_string()
            on:click=move |_| dispatch_once(toggle, ())
        ></button>
    }
}
