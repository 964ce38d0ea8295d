//! The breakpoints that apply to this conversation, as chips under the message box.

use leptos::prelude::*;

use super::state::Chat;
use crate::{
    calls,
    ui::{
        shared::use_shared,
        widgets::{Problem, dispatch_once, error_of, on_success},
    },
};

#[derive(Clone, PartialEq, Eq, Hash)]
struct Breakpoint {
    tool: String,
    /// `None` for one that is set for all.
    conversation_id: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Change {
    Remove,
    SetForAll,
}

#[component]
pub fn Breakpoints(chat: Chat) -> impl IntoView {
    let roster = use_shared().roster;
    let breakpoints = Memo::new(move |_| {
        let roster = roster.read();
        let id = chat.last_turn.get().and_then(|turn| turn.conversation_id.clone());
        let own = id.as_ref().and_then(|id| roster.conversation_breakpoints.get(id)).into_iter().flatten();
        let for_all = roster.breakpoints.iter().map(|tool| Breakpoint { tool: tool.clone(), conversation_id: None });
        for_all
            .chain(own.map(|tool| Breakpoint { tool: tool.clone(), conversation_id: id.clone() }))
            .collect::<Vec<_>>()
    });
    let change = Action::new_local(|(breakpoint, change): &(Breakpoint, Change)| {
        let (Breakpoint { tool, conversation_id }, change) = (breakpoint.clone(), *change);
        async move {
            if change == Change::SetForAll {
                calls::set_breakpoint(tool.clone(), None, true).await?;
            }
            calls::set_breakpoint(tool, conversation_id, false).await
        }
    });
    on_success(change, move |latest| roster.set(latest));
    let chip = move |breakpoint: Breakpoint| {
        let tool = breakpoint.tool.clone();
        let is_own = breakpoint.conversation_id.is_some();
        let breakpoint = StoredValue::new(breakpoint);
        let apply = move |what| move |_| dispatch_once(change, (breakpoint.get_value(), what));
        let remove = format!("Remove the breakpoint on {tool}");
        let widen = format!("Pause at {tool} in all conversations");
        view! {
            <button type="button" class="chip stop-here" aria-label=remove.clone() title=remove on:click=apply(Change::Remove)>
                {if is_own { tool } else { format!("{tool}, in all conversations") }}
            </button>
            {is_own.then(|| view! {
                <button type="button" class="text" aria-label=widen.clone() title=widen on:click=apply(Change::SetForAll)>"Set for all"</button>
            })}
        }
    };
    view! {
        <For each=move || breakpoints.get() key=Clone::clone children=chip />
        <Problem error=error_of(change) />
    }
}
