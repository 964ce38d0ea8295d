//! The form that forks a turn from one of its steps.

use leptos::prelude::*;
use serde_json::Value;
use trace::{Payload, Span, Turn, commands::Fork, links};

use crate::ui::{
    api::{self, Attempt, Tasks},
    live_turn::LiveTurn,
    query::{Query, href},
    widgets::{button, checkbox, field},
};

/// A field that is sent only if the reader changed it.
#[derive(Clone, Copy)]
struct Editable(RwSignal<String>, StoredValue<String>);

impl Editable {
    fn new(text: String) -> Self {
        Self(RwSignal::new(text.clone()), StoredValue::new(text))
    }

    fn start_from(self, value: &Value) {
        if self.change().is_none() {
            self.1.set_value(value.as_str().unwrap_or_default().into());
            self.0.set(self.1.get_value());
        }
    }

    fn change(self) -> Option<String> {
        Some(self.0.get_untracked()).filter(|text| *text != self.1.get_value())
    }
}

pub fn fork_form(live: &LiveTurn, span: &Span, payload: Option<&Payload>) -> AnyView {
    let (query, attempt, step_mode, turn) =
        (expect_context::<Query>(), Attempt::new(), RwSignal::new(false), live.turn.get());
    let original = payload.and_then(|payload| payload.output.as_ref());
    let was_json = original.is_some_and(|output| !output.is_string());
    let result = Editable::new(
        original.map(|output| output.as_str().map_or_else(|| format!("{output:#}"), Into::into)).unwrap_or_default(),
    );
    let [message, instructions, model] =
        [turn.user_message.clone().unwrap_or_default(), String::new(), String::new()].map(Editable::new);
    let root = live.with_spans(|spans| spans.iter().find(|span| span.may_be_root()).cloned()).unwrap_or_default();
    Tasks::new().spawn(async move {
        let attributes = Value::from(api::span(&root.turn_id, &root.id).await.unwrap_or_default().payload.attributes);
        instructions.start_from(&attributes["instructions"]);
        model.start_from(&attributes["params"]["model"]);
    });

    let (path, forks) = (format!("{}/fork", links::span(&span.turn_id, &span.id)), RwSignal::from(live.forks.clone()));
    let submit = move || {
        let path = path.clone();
        attempt.run(async move {
            let read = |text: String| match serde_json::from_str::<Value>(&text) {
                Ok(json) if was_json || json.is_object() || json.is_array() => Ok(json),
                Err(error) if was_json && text.trim_start().starts_with(['{', '[']) => {
                    Err(format!("The result is not valid JSON: {error}."))
                }
                _ => Ok(text.into()),
            };
            let output = result.change().map(read).transpose()?;
            let change = Fork {
                output,
                message: message.change(),
                instructions: instructions.change(),
                model: model.change(),
                step_mode: step_mode.get_untracked(),
            };
            let fork: Turn = api::parse(&api::post(&path, &change).await?)?;
            forks.write().push(fork.id);
            query.go(href("/", &[("conversation", fork.conversation_id.unwrap_or_default())]));
            Ok(())
        });
    };
    view! {
        <div class="form" role="group" aria-label="Fork">
            {span.kind.is_tool_call().then(|| field("Result", result.0, 8))}
            {turn.trigger.is_none().then(|| field("User's text", message.0, 2))}
            {field("Instructions", instructions.0, 3)}
            {field("Model", model.0, 1)}
            <p class="small">"Earlier steps are reused, not run or billed again. Later tools will really run: step mode pauses before each."</p>
            <div class="actions">
                {button("primary", "Fork", submit)}
                {checkbox("Step mode", step_mode.into(), Callback::new(move |is_on| step_mode.set(is_on)))}
            </div>
            {attempt.problem()}
        </div>
    }
    .into_any()
}
