//! The form that sends one model call again, and both replies.

use leptos::prelude::*;
use trace::{
    Payload, Span, chat,
    commands::{ModelAnswer, Replay, Replayed},
    format, links,
};

use super::messages;
use crate::ui::{
    api::{self, Attempt},
    widgets::{button, dynamic, field},
};

fn answer(title: &'static str, it: &ModelAnswer) -> AnyView {
    let usage = it.usage.unwrap_or_default();
    let figures = [
        it.model.clone().unwrap_or_default(),
        format::tokens(usage.input_tokens, usage.output_tokens),
        format::usd(it.cost_usd),
        format::duration(it.duration_ms),
    ];
    let reply = it.output.as_ref().map_or_else(|| "The source did not record it.".into_any(), messages::reply);
    view! { <div role="group" aria-label=title><h3>{title}</h3><p class="muted small">{figures.join(" · ")}</p>{reply}</div> }.into_any()
}

pub fn replay_form(span: &Span, payload: &Payload) -> AnyView {
    let (attempt, replayed) = (Attempt::new(), RwSignal::new(None::<Replayed>));
    let model = RwSignal::new(chat::provider_model(span, payload).unwrap_or_default());
    let mut sent = payload.input.as_ref().map(chat::listed).unwrap_or_default().to_vec();
    sent.iter_mut().filter(|it| !it.is_object()).for_each(|it| *it = chat::Message::read(it, "user").into_json());
    if sent.is_empty() {
        sent.push(chat::Message::new("user", "").into_json());
    }
    let texts: Vec<RwSignal<String>> = sent.iter().map(|message| RwSignal::new(chat::text(message))).collect();
    let label = |index: usize| format!("{}. {}", index + 1, sent[index]["role"].as_str().unwrap_or("user"));
    let fields = texts
        .iter()
        .enumerate()
        .filter(|(index, _)| sent[*index]["tool_calls"].is_null())
        .map(|(index, &text)| field(&label(index), text, 3))
        .collect_view();

    let path = format!("{}/replay", links::span(&span.turn_id, &span.id));
    let submit = move || {
        let (path, mut messages) = (path.clone(), sent.clone());
        for (message, text) in
            messages.iter_mut().zip(&texts).filter(|(message, text)| chat::text(message) != *text.read_untracked())
        {
            message["content"] = text.get_untracked().into();
        }
        attempt.run(async move {
            let change = Replay { messages: Some(messages), model: Some(model.get_untracked()) };
            replayed.set(Some(api::parse(&api::post(&path, &change).await?)?));
            Ok(())
        });
    };
    let both = move || {
        replayed.get().map(|it| (answer("Original reply", &it.original), answer("New reply", &it.replay)).into_any())
    };
    view! {
        <div class="form" role="group" aria-label="Replay">
            {fields}
            {field("Model", model, 1)}
            <p class="small">"This calls the model once. No tool runs, and nothing is stored."</p>
            <div class="actions">{button("primary", Signal::derive(move || if attempt.is_busy.get() { "Asking…" } else { "Run replay" }.to_owned()), submit)}</div>
            {attempt.problem()}
            {dynamic(both)}
        </div>
    }
    .into_any()
}
