//! Writing and sending a message, and stopping a run.

use leptos::prelude::*;

use super::{
    attachments::{AttachButton, Attached, Attacher},
    breakpoints::Breakpoints,
    inspector::Inspector,
    sender::{Opening, Sender},
    state::Chat,
    user::UserMenu,
};
use crate::{
    calls,
    ui::{
        lazy::{split_off, when_fetched},
        memory::use_memory,
        settings::use_settings,
        widgets::{Checkbox, Menu, Problem, Select, dispatch_once, error_of, focus, options},
    },
};

split_off!(details, fetch_inspector: fn(Chat) -> AnyView = |chat| view! { <Inspector chat /> }.into_any());

/// Safari ends a composition just before the Enter that ended it.
const AFTER_COMPOSITION_MS: f64 = 100.0;
const COMPOSING_KEY_CODE: u32 = 229;
const DEBUG_LEVELS: [(&str, &str); 4] =
    [("", "Debug: default"), ("0", "Debug: off"), ("1", "Debug: 1"), ("2", "Debug: 2")];

pub fn focus_message_box() {
    if let Ok(Some(field)) = document().query_selector(".composer .entry textarea") {
        focus(&field);
    }
}

#[component]
pub fn Composer(chat: Chat) -> impl IntoView {
    let sender = expect_context::<Sender>();
    let (memory, settings, attacher) = (use_memory(), use_settings(), Attacher::new());
    let running = Memo::new(move |_| {
        let turns = chat.conversation.turns.read();
        let running =
            turns.iter().find(|live| live.turn.with(|turn| turn.origin.is_own() && !turn.status.is_finished()));
        running.map(|live| live.id.to_string())
    });
    // A refusal was about a conversation that was busy, or about another one.
    Effect::new(move || {
        chat.conversation.scope.track();
        if running.read().is_none() && matches!(*sender.start.value().read_untracked(), Some(Err(_))) {
            sender.start.clear();
        }
    });
    // A retry and a suggested prompt are sent the same way, and leave the draft alone.
    let is_sending_draft = StoredValue::new(false);
    // Send and Stop replace each other, which would leave the focus nowhere.
    let send = move || {
        focus_message_box();
        attacher.forget_problem();
        if !sender.start.pending().get_untracked() {
            is_sending_draft.set_value(true);
        }
        dispatch_once(
            sender.start,
            Opening::Message(memory.draft.get_untracked(), memory.draft_images.get_untracked()),
        );
    };
    Effect::new(move || {
        let Some(outcome) = sender.start.value().get() else { return };
        let was_draft = std::mem::take(&mut *is_sending_draft.write_value());
        if let Some(Opening::Message(text, images)) = outcome.ok().filter(|_| was_draft).map(|started| started.opening)
        {
            // Keeps what was added while the message was on its way.
            memory.draft.update(|draft| *draft = draft.strip_prefix(&text).unwrap_or(draft).to_owned());
            memory.draft_images.write().retain(|image| !images.contains(image));
        }
    });
    let stop = Action::new_local(|turn_id: &String| calls::stop_turn(turn_id.clone()));
    let on_stop = move |_| {
        focus_message_box();
        if let Some(turn_id) = running.get_untracked() {
            dispatch_once(stop, turn_id);
        }
    };
    // Elsewhere on the page, a dropped file is imported.
    let on_drop = move |event: web_sys::DragEvent| {
        let files = event.data_transfer().and_then(|data| data.files());
        let is_image =
            files.as_ref().and_then(|files| files.get(0)).is_some_and(|file| file.type_().starts_with("image/"));
        if is_image && attacher.add(files) {
            event.prevent_default();
            event.stop_propagation();
        }
    };
    let shared = crate::ui::shared::use_shared();
    let refusal = Memo::new(move |_| shared.chat_refusal());
    let send_button = move || view! { <button type="button" class="primary" on:click=move |_| send()>"Send"</button> };
    view! {
        <div class="composer" hidden=move || chat.is_outside.get() || refusal.get().is_some() on:drop=on_drop>
            <Problem error=error_of(sender.start) />
            <Problem error=error_of(stop) />
            <Attached attacher />
            <div class="entry">
                <MessageBox chat attacher send=Callback::new(move |()| send()) />
                <Show when=move || running.read().is_some() fallback=send_button>
                    <button type="button" class="halt" on:click=on_stop>"Stop"</button>
                </Show>
                <Show when=move || chat.is_built_in()><AttachButton attacher /></Show>
            </div>
            <div class="options">
                <Show when=move || chat.can_pause()><Checkbox label="Step mode" is_checked=settings.step_mode /></Show>
                <DebugLevel />
                <UserMenu chat />
                <Menu label="State">{when_fetched(fetch_inspector(), move |show| show(chat))}</Menu>
                <Show when=move || chat.can_pause() fallback=|| "This agent runs elsewhere: no step mode or breakpoints."><Breakpoints chat /></Show>
            </div>
        </div>
        <Show when=move || chat.is_outside.get() || refusal.get().is_some()>
            <div class="composer">
                <p class="muted">
                    {move || match chat.last_turn.get().is_some_and(|turn| turn.origin.is_own()) {
                        _ if let Some(cause) = refusal.get() => cause,
                        true => "This page follows the newest turn, so it is read-only. Press New to talk to an agent.",
                        false => "This conversation comes from another program, so you cannot write in it. Press New to talk to an agent.",
                    }}
                </p>
                <div class="options"><DebugLevel /><Breakpoints chat /></div>
            </div>
        </Show>
    }
}

#[component]
fn DebugLevel() -> impl IntoView {
    let level = use_settings().debug_level;
    view! { <Select name="Debug level" options=options(&DEBUG_LEVELS) value=level choose=Callback::new(move |chosen| level.set(chosen)) /> }
}

/// Enter sends, unless it only confirms what an input method has composed.
#[component]
fn MessageBox(chat: Chat, attacher: Attacher, send: Callback<()>) -> impl IntoView {
    let draft = use_memory().draft;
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
    // Cells and paragraphs that are copied from a document come with a picture of themselves.
    let on_paste = move |event: web_sys::ClipboardEvent| {
        let pasted = event.clipboard_data().filter(|data| data.get_data("text/plain").unwrap_or_default().is_empty());
        if attacher.add(pasted.and_then(|data| data.files())) {
            event.prevent_default();
        }
    };
    view! {
        <textarea
            prop:value=draft
            on:input=move |event| draft.set(event_target_value(&event))
            on:paste=on_paste
            rows="1"
            aria-label="Message"
            placeholder=move || format!("Message {}…", chat.agent.get().map_or("the agent".into(), |agent| agent.name))
            on:keydown=on_key
            on:compositionend=on_composed
            on:keyup=move |_| composed_at.set_value(None)
        ></textarea>
    }
}
