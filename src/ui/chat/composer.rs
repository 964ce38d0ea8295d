//! Writing and sending a message, and stopping a run.

use leptos::{html, prelude::*};

use super::{
    breakpoints::Breakpoints,
    sender::{Opening, Sender},
    state::Chat,
};
use crate::{
    calls,
    ui::{
        settings::use_settings,
        widgets::{Checkbox, Problem, Select, dispatch_once, error_of, focus, on_success},
    },
};

/// Safari ends a composition just before the Enter that ended it.
const AFTER_COMPOSITION_MS: f64 = 100.0;
const COMPOSING_KEY_CODE: u32 = 229;
const DEBUG_LEVELS: [(&str, &str); 4] =
    [("", "Debug log: default"), ("0", "Debug log: off"), ("1", "Debug log: 1"), ("2", "Debug log: 2")];

#[component]
pub fn Composer(chat: Chat) -> impl IntoView {
    let sender = expect_context::<Sender>();
    let input = NodeRef::<html::Textarea>::new();
    let running = Memo::new(move |_| {
        let turns = chat.conversation.turns.read();
        let running =
            turns.iter().find(|live| live.turn.with(|turn| turn.origin.is_own() && !turn.status.is_finished()));
        running.map(|live| live.id.to_string())
    });
    // Send and Stop replace each other, which would leave the focus nowhere.
    let refocus = move || input.get_untracked().inspect(|input| focus(input));
    let send = move || {
        if let Some(input) = refocus() {
            dispatch_once(sender.start, Opening::Message(input.value()));
        }
    };
    on_success(sender.start, move |started| {
        if let (Opening::Message(sent), Some(input)) = (started.opening, input.get()) {
            // Keeps what was typed while the message was on its way.
            input.set_value(input.value().strip_prefix(&sent).unwrap_or(&input.value()));
        }
    });
    let stop = Action::new_local(|turn_id: &String| calls::stop_turn(turn_id.clone()));
    let on_stop = move |_| {
        refocus();
        if let Some(turn_id) = running.get_untracked() {
            dispatch_once(stop, turn_id);
        }
    };
    let send_button = move || view! { <button type="button" class="primary" on:click=move |_| send()>"Send"</button> };
    view! {
        <div class="composer" hidden=chat.is_outside>
            <Problem error=error_of(sender.start) />
            <Problem error=error_of(stop) />
            <div class="entry">
                <MessageBox chat input send=Callback::new(move |()| send()) />
                <Show when=move || running.read().is_some() fallback=send_button>
                    <button type="button" class="halt" on:click=on_stop>"Stop"</button>
                </Show>
            </div>
            <div class="options">
                <Show when=move || chat.can_pause() fallback=|| "This agent runs elsewhere: no step mode or breakpoints.">
                    <Checkbox label="Step mode" is_checked=use_settings().step_mode />
                    <Show when=move || chat.is_built_in()>
                        <Select
                            name="Debug level"
                            options=DEBUG_LEVELS.map(|(value, label)| (value.to_owned(), label.to_owned())).to_vec()
                            value=sender.debug
                            choose=Callback::new(move |level| sender.debug.set(level))
                        />
                    </Show>
                    <Breakpoints chat />
                </Show>
            </div>
        </div>
        <Show when=move || chat.is_outside.get()>
            <div class="composer">
                <p class="muted">
                    {move || match chat.last_turn.get().is_some_and(|turn| turn.origin.is_own()) {
                        true => "This page follows the newest turn, so it is read-only. Press New to talk to an agent.",
                        false => "This conversation comes from another program, so it is read-only here. Press New to talk to an agent.",
                    }}
                </p>
                <div class="options"><Breakpoints chat /></div>
            </div>
        </Show>
    }
}

/// Enter sends, unless it only confirms what an input method has composed.
#[component]
fn MessageBox(chat: Chat, input: NodeRef<html::Textarea>, send: Callback<()>) -> impl IntoView {
    let composed_at = StoredValue::new(None::<f64>);
    let ended_by_enter = StoredValue::new(false);
    let on_key = move |event: web_sys::KeyboardEvent| {
        let is_enter = event.key() == "Enter";
        let is_composing = event.is_composing() || event.key_code() == COMPOSING_KEY_CODE;
        ended_by_enter.set_value(is_enter && event.is_composing());
        let has_just_composed =
            composed_at.write_value().take().is_some_and(|at| event.time_stamp() - at < AFTER_COMPOSITION_MS);
        if is_enter && !event.shift_key() && !is_composing {
            event.prevent_default();
            if !has_just_composed && !event.repeat() {
                send.run(());
            }
        }
    };
    let on_composed = move |event: web_sys::CompositionEvent| {
        composed_at.set_value(if ended_by_enter.get_value() { None } else { Some(event.time_stamp()) });
    };
    view! {
        <textarea
            node_ref=input
            rows="1"
            aria-label="Message"
            placeholder=move || format!("Message {}…", chat.agent.get().map_or("the agent".into(), |agent| agent.name))
            on:keydown=on_key
            on:compositionend=on_composed
            on:keyup=move |_| composed_at.set_value(None)
        ></textarea>
    }
}
