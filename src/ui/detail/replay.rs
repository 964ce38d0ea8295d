//! The form that sends one model call again, and both replies.

use std::sync::Arc;

use leptos::{html, prelude::*};
use serde_json::Value;
use trace::{
    Payload, Span, chat,
    commands::{ModelAnswer, Replay, Replayed},
    format,
    message::{Part, Role},
    shown,
};

use super::messages::Reply;
use crate::{
    calls,
    ui::{
        api,
        widgets::{Field, Loaded, Problem, error_of, scroll_to},
    },
};

/// The message with other words, and its images and calls as they were.
fn reworded(original: &Value, text: String) -> Value {
    let mut message = shown::read_message(original, Role::User);
    for part in &mut message.parts {
        if let Part::Result(result) = part {
            result.text.clone_from(&text);
        }
    }
    if message.role != Role::Tool {
        message.parts.retain(|part| !matches!(part, Part::Text(_)));
        message.parts.insert(0, Part::Text(text));
    }
    shown::write_messages(&message).swap_remove(0)
}

#[component]
pub fn ReplayForm(span: Arc<Span>) -> impl IntoView {
    let span = StoredValue::new(span);
    let resource = LocalResource::new(move || {
        let span = span.get_value();
        async move { Ok(api::span(&span.turn_id, &span.id).await?.payload) }
    });
    view! {
        <Loaded resource waiting="Loading…" let:payload>
            <Fields span=span.get_value() payload />
        </Loaded>
    }
}

#[component]
fn Fields(span: Arc<Span>, payload: Payload) -> impl IntoView {
    let own_model = payload.attributes.get("provider_model").and_then(Value::as_str);
    let model = RwSignal::new(own_model.unwrap_or_default().to_owned());
    let mut originals = payload.input.as_ref().map(chat::listed).unwrap_or_default().to_vec();
    if originals.is_empty() {
        originals.push("".into());
    }
    let messages: Vec<(RwSignal<String>, Value)> =
        originals.into_iter().map(|it| (RwSignal::new(chat::text(&it)), it)).collect();
    let field = |((text, original), number): (&(RwSignal<String>, Value), usize)| {
        let label = format!("{number}. {}", original["role"].as_str().unwrap_or("user"));
        original["tool_calls"].is_null().then(|| view! { <Field label value=*text rows=3 /> })
    };
    let fields = messages.iter().zip(1..).map(field).collect_view();

    let replay = Action::new_local(move |(): &()| {
        let as_typed = |(text, original): &(RwSignal<String>, Value)| match text.get_untracked() {
            text if text == chat::text(original) => original.clone(),
            text => reworded(original, text),
        };
        let model = Some(model.get_untracked()).filter(|model| !model.trim().is_empty());
        calls::replay(
            span.turn_id.clone(),
            span.id.clone(),
            Replay { messages: Some(messages.iter().map(as_typed).collect()), model, ..Replay::default() },
        )
    });
    let under_way = StoredValue::new(None::<leptos::reactive::actions::ActionAbortHandle>);
    let run = move |_| {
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
    let outcome = NodeRef::<html::Div>::new();
    Effect::new(move || {
        if let Some(element) = outcome.get().filter(|_| replay.value().read().is_some()) {
            request_animation_frame(move || scroll_to(&element, web_sys::ScrollLogicalPosition::Nearest));
        }
    });
    view! {
        <div class="form" role="group" aria-label="Replay">
            {fields}
            <Field label="Model" value=model rows=1 placeholder="The same as in the original" />
            <p class="small">"This calls the model once. No tool runs, and nothing is stored."</p>
            <div class="actions">
                <button type="button" class="primary" on:click=run>{move || if replay.pending().get() { "Asking…" } else { "Run replay" }}</button>
                <Show when=move || replay.pending().get()><button type="button" on:click=cancel>"Cancel"</button></Show>
            </div>
            <div class="replayed" node_ref=outcome>
                <Problem error=error_of(replay) />
                {move || replay.value().get()?.ok().map(|replayed| view! { <Replies replayed /> })}
            </div>
        </div>
    }
}

#[component]
fn Replies(replayed: Replayed) -> impl IntoView {
    view! {
        {replayed.notes.into_iter().map(|note| view! { <p class="why small">{note}</p> }).collect_view()}
        <Answer title="New reply" answer=replayed.replay />
        <Answer title="Original reply" answer=replayed.original />
    }
}

#[component]
fn Answer(title: &'static str, answer: ModelAnswer) -> impl IntoView {
    let usage = answer.usage.unwrap_or_default();
    let figures = [
        answer.model.unwrap_or_default(),
        format::tokens(usage.input_tokens, usage.output_tokens),
        format::usd(answer.cost_usd),
        format::duration(answer.duration_ms),
    ];
    let reply = match answer.output {
        Some(output) => view! { <Reply output=Arc::new(output) /> }.into_any(),
        None => "The source did not record it.".into_any(),
    };
    view! {
        <div role="group" aria-label=title>
            <h3>{title}</h3>
            <p class="muted small">{figures.join(" · ")}</p>
            {reply}
        </div>
    }
}
