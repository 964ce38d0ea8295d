//! What a debug level adds to a card. Level 1 shows what is new in a call, and level 2 all of it.

use std::sync::Arc;

use leptos::prelude::*;
use serde_json::Value;
use trace::{Kind, Payload, Span, chat, text_of};

use crate::ui::{api, tasks::latest, widgets::LongText};

/// In bytes, at level 1 and at level 2.
const SHOWN_AT_FIRST: [usize; 2] = [600, 8_000];

fn message_lines(messages: &[Value]) -> Vec<(String, String)> {
    let line = |message: &Value| {
        let calls =
            message["tool_calls"].as_array().into_iter().flatten().map(|call| call.get("function").unwrap_or(call));
        let calls = calls.map(|call| format!("{}({})", text_of(&call["name"]), text_of(&call["arguments"])));
        let text = std::iter::once(chat::text(message)).chain(calls).collect::<Vec<_>>().join("\n");
        (message["role"].as_str().unwrap_or("message").to_owned(), text.trim().to_owned())
    };
    messages.iter().map(line).collect()
}

/// Each with its label.
fn lines(kind: Kind, payload: &Payload, level: u8) -> Vec<(String, String)> {
    let named = |label: &str, value: Option<&Value>| value.map(|value| (label.to_owned(), text_of(value).into_owned()));
    if kind != Kind::Llm {
        let parts = [
            ("arguments", payload.input.as_ref()),
            ("result", payload.output.as_ref()),
            ("stderr", payload.attributes.get("stderr")),
        ];
        return parts.into_iter().filter_map(|(label, value)| named(label, value)).collect();
    }
    let [input, output] = [&payload.input, &payload.output].map(|side| side.as_ref().unwrap_or(&Value::Null));
    let mut lines = message_lines(if level > 1 { chat::listed(input) } else { chat::newest(input) });
    if level > 1 {
        let tools = input.get("tools").filter(|tools| tools.as_array().is_some_and(|tools| !tools.is_empty()));
        lines.extend(named("tools", tools).into_iter().chain(named("settings", input.get("settings"))));
    }
    lines.extend(message_lines(chat::listed(output)).into_iter().map(|(_, text)| ("reply".into(), text)));
    lines
}

#[component]
pub fn Verbose(span: Signal<Arc<Span>>, level: Signal<u8>) -> impl IntoView {
    let status = Memo::new(move |_| span.read().status);
    let loaded = latest(move || {
        status.get();
        let span = span.get_untracked();
        async move { api::span(&span.turn_id, &span.id).await.ok().map(|detail| Arc::new(detail.payload)) }
    });
    move || {
        let (payload, level) = (loaded.get()??, level.get());
        let first_bytes = SHOWN_AT_FIRST[usize::from(level > 1)];
        let line = |(label, text): (String, String)| {
            view! { <p class="labelled"><span class="label">{label}</span><span class="code"><LongText text first_bytes /></span></p> }
        };
        Some(
            view! { <div class="verbose">{lines(span.read_untracked().kind, &payload, level).into_iter().map(line).collect_view()}</div> },
        )
    }
}
