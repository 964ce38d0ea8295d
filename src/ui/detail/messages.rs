//! A model call read as a conversation.

use std::sync::Arc;

use leptos::prelude::*;
use serde_json::Value;
use trace::{
    chat::{self, Message},
    format,
};

use crate::ui::widgets::{button, json_tree, long_text, span, when};

/// Of a long history, only the end shows at first.
const RECENT: usize = 20;

fn message(message: &Message) -> AnyView {
    let text =
        |class, text: &str| (!text.is_empty()).then(|| view! { <p class=class>{long_text(text.into(), 2_000)}</p> });
    let call = |call: &chat::ToolCall| view! { <p class="call">{span("name", call.name.clone())}" "{long_text(call.arguments.as_str().into(), 2_000)}</p> };
    view! {
        <div class="said" data-role=message.role.clone()>
            <p class="label">{message.role.clone()}</p>
            {text("muted", &message.reasoning)}
            {text(if message.role == "tool" { "code" } else { "" }, &message.text)}
            {message.tool_calls.iter().map(call).collect_view()}
        </div>
    }
    .into_any()
}

pub fn reply(output: &Value) -> AnyView {
    chat::listed(output)
        .iter()
        .take(RECENT)
        .map(|it| message(&Message::read(it, "assistant")))
        .collect_view()
        .into_any()
}

pub fn sent(input: &Value) -> AnyView {
    let mut earlier: Vec<Message> = chat::listed(input).iter().map(|it| Message::read(it, "user")).collect();
    let recent = earlier.split_off(earlier.len().saturating_sub(RECENT));
    let (shows_all, count) = (RwSignal::new(false), earlier.len());
    let label = format!("Show {}", format::count(count as u64, "earlier message"));
    let tools = input["tools"].as_array().filter(|tools| !tools.is_empty()).map(|tools| {
        let named = |tool: &Value| {
            let tool = tool.get("function").unwrap_or(tool);
            (tool["name"].as_str().unwrap_or("tool").to_owned(), tool.clone())
        };
        view! { <div class="said"><p class="label">{format!("{} offered", format::count(tools.len() as u64, "tool"))}</p>{json_tree(Arc::new(tools.iter().map(named).collect()), 1)}</div> }
    });
    view! {
        {when(move || count > 0 && !shows_all.get(), move || button("text", label.clone(), move || shows_all.set(true)))}
        {when(move || shows_all.get(), move || earlier.iter().map(message).collect_view().into_any())}
        {recent.iter().map(message).collect_view()}
        {tools}
    }
    .into_any()
}
