//! A model call read as a conversation.

use std::sync::Arc;

use leptos::prelude::*;
use serde_json::Value;
use trace::{
    chat, format,
    message::{Part, Role},
    shown,
};

use crate::ui::widgets::{JsonTree, LongText};

/// Of a long history, only the end shows at first.
const RECENT: usize = 20;
const FIRST_BYTES: usize = 2_000;

#[component]
fn Said(shown: Value, default_role: Role) -> impl IntoView {
    let message = shown::read_message(&shown, default_role);
    let role = shown["role"].as_str().unwrap_or(message.role.as_str()).to_owned();
    let paragraph = |class: &'static str, text: String| {
        view! { <p class=class><LongText text first_bytes=FIRST_BYTES /></p> }.into_any()
    };
    let part = |part: Part| {
        match part {
        Part::Text(text) => paragraph("", text),
        Part::Reasoning(text) => paragraph("muted", text),
        Part::Result(result) => paragraph("code", result.text),
        Part::Image(image) => view! { <img class="picture" src=shown::data_url(&image) alt="An image in the message" /> }.into_any(),
        Part::ImageUrl(url) => paragraph("muted", format!("An image at {url}")),
        Part::Call(call) => view! {
            <p class="call"><span class="name">{call.name}</span> " " <LongText text=call.arguments first_bytes=FIRST_BYTES /></p>
        }
        .into_any(),
        Part::Opaque(_) => ().into_any(),
    }
    };
    view! {
        <div class="said" data-role=role.clone()>
            <p class="label">{role.clone()}</p>
            {message.parts.into_iter().map(part).collect_view()}
        </div>
    }
}

fn all_said(messages: &[Value], default_role: Role) -> impl IntoView + use<> {
    messages.iter().map(|message| view! { <Said shown=message.clone() default_role /> }).collect_view()
}

#[component]
pub fn Reply(output: Arc<Value>) -> impl IntoView {
    let messages = chat::listed(&output);
    all_said(&messages[..messages.len().min(RECENT)], Role::Assistant)
}

#[component]
pub fn Sent(input: Arc<Value>) -> impl IntoView {
    let earlier_count = chat::listed(&input).len().saturating_sub(RECENT);
    let recent = all_said(&chat::listed(&input)[earlier_count..], Role::User);
    let tools = input["tools"]
        .as_array()
        .filter(|tools| !tools.is_empty())
        .map(|tools| view! { <Offered tools=tools.clone() /> });
    let shows_all = RwSignal::new(earlier_count == 0);
    let show_earlier = move || {
        view! {
            <button type="button" class="text" on:click=move |_| shows_all.set(true)>
                {format!("Show {}", format::count(earlier_count as u64, "earlier message"))}
            </button>
        }
    };
    view! {
        <Show when=move || shows_all.get() fallback=show_earlier>{all_said(&chat::listed(&input)[..earlier_count], Role::User)}</Show>
        {recent}
        {tools}
    }
}

#[component]
fn Offered(tools: Vec<Value>) -> impl IntoView {
    let named = |tool: &Value| {
        let tool = tool.get("function").unwrap_or(tool);
        (tool["name"].as_str().unwrap_or("tool").to_owned(), tool.clone())
    };
    view! {
        <div class="said">
            <p class="label">{format!("{} offered", format::count(tools.len() as u64, "tool"))}</p>
            <JsonTree value=Arc::new(tools.iter().map(named).collect()) open_depth=1 />
        </div>
    }
}
