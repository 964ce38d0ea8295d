//! The form that forks a turn from one of its steps.

use std::sync::Arc;

use leptos::prelude::*;
use serde_json::Value;
use trace::{
    Span,
    commands::{Fork, ForkOptions},
};

use crate::{
    calls::{self, CallError},
    ui::{
        api,
        query::{Query, href},
        settings::use_settings,
        widgets::{Checkbox, Field, JsonTree, Loaded, Problem, dispatch_once, error_of, focus_within, on_success},
    },
};

/// A field that is sent only if the reader changed it.
#[derive(Clone, Copy)]
struct Editable {
    text: RwSignal<String>,
    original: StoredValue<String>,
}

impl Editable {
    fn new(text: String) -> Self {
        Self { text: RwSignal::new(text.clone()), original: StoredValue::new(text) }
    }

    fn change(self) -> Option<String> {
        Some(self.text.get_untracked()).filter(|text| *text != *self.original.read_value())
    }
}

fn read_result(text: String, was_json: bool) -> api::Result<Value> {
    match serde_json::from_str::<Value>(&text) {
        Ok(json) if was_json || json.is_object() || json.is_array() => Ok(json),
        Err(error) if was_json && text.trim_start().starts_with(['{', '[']) => {
            Err(CallError::Refused(format!("The result is not valid JSON: {error}.")))
        }
        _ => Ok(text.into()),
    }
}

/// `forks` are the ids of the turn's forks, which the new one joins.
#[component]
pub fn ForkForm(span: Arc<Span>, forks: RwSignal<Vec<String>>) -> impl IntoView {
    let span = StoredValue::new(span);
    let resource =
        LocalResource::new(move || span.with_value(|span| calls::fork_options(span.turn_id.clone(), span.id.clone())));
    view! {
        <Loaded resource waiting="Loading…" let:options>
            <Fields span=span.get_value() options forks />
        </Loaded>
    }
}

#[component]
fn Fields(span: Arc<Span>, options: ForkOptions, forks: RwSignal<Vec<String>>) -> impl IntoView {
    let query = expect_context::<Query>();
    let result = options.result.map(Editable::new);
    let message = options.message.map(Editable::new);
    let instructions = Editable::new(options.instructions);
    let model = Editable::new(options.model);
    let step_mode = RwSignal::new(options.step_mode || use_settings().step_mode.get_untracked());
    let drops_effects = RwSignal::new(false);
    let change = move || -> api::Result<Fork> {
        let drop_effects = drops_effects.get_untracked();
        let typed =
            result.and_then(|result| if drop_effects { Some(result.text.get_untracked()) } else { result.change() });
        Ok(Fork {
            output: typed.map(|text| read_result(text, options.is_result_json)).transpose()?,
            message: message.and_then(Editable::change),
            instructions: instructions.change(),
            model: model.change(),
            step_mode: Some(step_mode.get_untracked()),
            drop_effects,
        })
    };
    let fork = Action::new_local(move |(): &()| {
        let (span, change) = (span.clone(), change());
        async move { calls::fork(span.turn_id.clone(), span.id.clone(), change?).await }
    });
    on_success(fork, move |turn| {
        forks.write().push(turn.id);
        query.go(href("/", &[("conversation", turn.conversation_id.unwrap_or_default())]));
    });
    let effects = options.effects.map(|effects| {
        view! {
            <div class="field">
                <span>"The old result also set this state"</span>
                <div class="box"><JsonTree value=Arc::new(effects) open_depth=3 /></div>
                <Checkbox label="Drop these effects" is_checked=drops_effects />
            </div>
        }
    });
    let form = NodeRef::new();
    form.on_load(move |_| request_animation_frame(move || focus_within(form, "textarea, input")));
    view! {
        <div class="form" role="group" aria-label="Fork" node_ref=form>
            {result.map(|result| view! { <Field label="Result" value=result.text rows=8 /> })}
            {effects}
            {message.map(|message| view! { <Field label="User's text" value=message.text rows=2 /> })}
            <Field label="Instructions" value=instructions.text rows=3 />
            <Field label="Model" value=model.text rows=1 />
            <p class="small">{options.consequences}</p>
            <div class="actions">
                <button type="button" class="primary" on:click=move |_| dispatch_once(fork, ())>"Fork"</button>
                <Checkbox label="Step mode" is_checked=step_mode />
            </div>
            <Problem error=error_of(fork) />
        </div>
    }
}
