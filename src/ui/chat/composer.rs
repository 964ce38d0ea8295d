//! Writing and sending a message, and stopping a run.

use leptos::{html, prelude::*};
use trace::{
    commands::{LONGEST_MESSAGE, SendMessage},
    format, links,
};

use super::Chat;
use crate::ui::{
    api::{self, Attempt, settle},
    calls,
    shared::use_shared,
    widgets::{button, checkbox, dynamic, select, when},
};

/// Safari ends a composition just before the Enter that ended it.
const AFTER_COMPOSITION_MS: f64 = 100.0;
const COMPOSING_KEY_CODE: u32 = 229;

/// How the next message is run. The empty chat's prompts use it too.
#[derive(Clone, Copy)]
pub struct Sender {
    chat: Chat,
    step_mode: RwSignal<bool>,
    debug: RwSignal<String>,
    pub attempt: Attempt,
}

impl Sender {
    pub fn provide(chat: Chat) {
        provide_context(Self {
            chat,
            step_mode: RwSignal::new(false),
            debug: RwSignal::default(),
            attempt: Attempt::new(),
        });
    }

    pub async fn send(self, text: String) -> api::Result<()> {
        match text.chars().count() {
            _ if text.trim().is_empty() => return Err("The message is empty. Type something first.".into()),
            length if length > LONGEST_MESSAGE => {
                let [length, limit] = [length, LONGEST_MESSAGE].map(|count| format::number(Some(count as u64)));
                return Err(format!("The message is too long: {length} characters, and the limit is {limit}."));
            }
            _ => {}
        }
        let (id, agent) = (self.chat.conversation_id(), self.chat.agent.get_untracked().map(|agent| agent.name));
        let is_built_in = self.chat.agent.read_untracked().as_ref().is_none_or(|agent| agent.model.is_some());
        let message = SendMessage {
            text,
            agent,
            user_id: None,
            step_mode: is_built_in && self.step_mode.get_untracked(),
            debug: self.debug.get_untracked().parse().ok(),
        };
        settle(calls::send_message(id.clone(), message).await)?;
        if id == self.chat.conversation_id() {
            self.chat.keep_in_url(&id);
        }
        Ok(())
    }
}

fn breakpoints(attempt: Attempt) -> AnyView {
    let roster = use_shared().roster;
    let tools = Memo::new(move |_| roster.read().breakpoints.clone());
    let chip = move |tool: String| {
        let (label, name) = (tool.clone(), format!("Remove the breakpoint on {tool}"));
        let remove = move |_| {
            let tool = tool.clone();
            attempt.run(async move {
                settle(calls::set_breakpoint(tool.clone(), false).await)
                    .map(|()| roster.write().breakpoints.retain(|it| *it != tool))
            });
        };
        view! { <button type="button" class="chip stop-here" aria-label=name.clone() title=name on:click=remove>{label}</button> }
    };
    dynamic(move || Some(tools.get().into_iter().map(chip).collect_view().into_any()))
}

pub fn composer(chat: Chat) -> AnyView {
    let (sender, input, stopping) = (expect_context::<Sender>(), NodeRef::<html::Textarea>::new(), Attempt::new());
    let running = Memo::new(move |_| {
        let turns = chat.conversation.turns.read();
        turns
            .iter()
            .find(|live| live.turn.with(|turn| turn.origin.is_own() && !turn.status.is_finished()))
            .map(|live| live.id.clone())
    });
    // Send and Stop replace each other, which would leave the focus nowhere.
    let refocus = move || input.get_untracked().inspect(|input| drop(input.focus()));
    let send = move || {
        let Some(input) = refocus() else { return };
        sender.attempt.run(async move {
            let text = input.value();
            sender.send(text.clone()).await?;
            // Keeps what was typed while the message was on its way.
            input.set_value(input.value().strip_prefix(&text).unwrap_or(&input.value()));
            Ok(())
        });
    };
    let stop = move || {
        refocus();
        let Some(id) = running.get_untracked() else { return };
        stopping.run(async move { api::post(&format!("{}/cancel", links::turn(&id)), &()).await.map(drop) });
    };

    let (composed_at, ended_by_enter) = (StoredValue::new(None), StoredValue::new(false));
    let on_key = move |event: web_sys::KeyboardEvent| {
        let (is_enter, is_composing) =
            (event.key() == "Enter", event.is_composing() || event.key_code() == COMPOSING_KEY_CODE);
        ended_by_enter.set_value(is_enter && event.is_composing());
        let just_composed =
            composed_at.write_value().take().is_some_and(|at: f64| event.time_stamp() - at < AFTER_COMPOSITION_MS);
        if is_enter && !event.shift_key() && !is_composing {
            event.prevent_default();
            if !just_composed {
                send();
            }
        }
    };
    let on_composed = move |event: web_sys::CompositionEvent| {
        composed_at.set_value((!ended_by_enter.get_value()).then(|| event.time_stamp()))
    };
    let placeholder = move || format!("Message {}…", chat.agent.get().map_or("the agent".into(), |agent| agent.name));
    let is_built_in = move || chat.agent.read().as_ref().is_none_or(|agent| agent.model.is_some());
    let options = move || {
        let levels =
            [("", "Debug log: default"), ("0", "Debug log: off"), ("1", "Debug log: 1"), ("2", "Debug log: 2")];
        let levels: Vec<_> = levels.map(|(value, label)| (value.to_owned(), label.to_owned())).into();
        let step_mode =
            checkbox("Step mode", sender.step_mode.into(), Callback::new(move |is_on| sender.step_mode.set(is_on)));
        (
            step_mode,
            select(
                "Debug level",
                levels.into(),
                sender.debug.into(),
                Callback::new(move |level| sender.debug.set(level)),
            ),
            breakpoints(stopping),
        )
            .into_any()
    };
    let watching = || {
        view! { <p class="composer muted">"This conversation comes from another program, so it is read-only here. Press New to talk to an agent."</p> }.into_any()
    };
    view! {
        <div class="composer" hidden=chat.is_outside>
            {sender.attempt.problem()}
            {stopping.problem()}
            <div class="entry">
                <textarea node_ref=input rows="1" aria-label="Message" placeholder=placeholder on:keydown=on_key
                    on:compositionend=on_composed on:keyup=move |_| composed_at.set_value(None)></textarea>
                {when(move || running.read().is_none(), move || button("primary", "Send", send))}
                {when(move || running.read().is_some(), move || button("halt", "Stop", stop))}
            </div>
            <div class="options">
                {when(is_built_in, options)}
                {when(move || !is_built_in(), || "This agent runs elsewhere: no step mode, breakpoints or forks.".into_any())}
            </div>
        </div>
        {when(move || chat.is_outside.get(), watching)}
    }
    .into_any()
}
