//! The fields of a call's messages, tools and settings.

use leptos::{html, prelude::*};
use trace::format;

use super::draft::{Draft, MessageDraft, ToolDraft};
use crate::ui::widgets::{Field, Select, focus_within, options};

const ROLES: [(&str, &str); 4] = [("system", "system"), ("user", "user"), ("assistant", "assistant"), ("tool", "tool")];

/// After an edit of a list, whose controls come and go.
fn focus_soon(holder: NodeRef<html::Div>, selector: &'static str) {
    request_animation_frame(move || focus_within(holder, selector));
}

#[component]
pub fn Messages(draft: Draft) -> impl IntoView {
    let holder = NodeRef::<html::Div>::new();
    let add = move |_| {
        draft.add_message();
        focus_soon(holder, ".part:last-of-type textarea");
    };
    let editor = move |message: MessageDraft| {
        let number =
            Memo::new(move |_| draft.messages.read().iter().position(|it| it.text == message.text).unwrap_or(0) + 1);
        let named = move |what: &'static str| Signal::derive(move || format!("{what} message {}", number.get()));
        let remove = move |_| {
            draft.messages.write().retain(|it| it.text != message.text);
            focus_soon(holder, ":scope > button");
        };
        let move_up =
            move |_| draft.messages.update(|all| all.swap(number.get_untracked() - 2, number.get_untracked() - 1));
        let images = Some(message.images().len() as u64).filter(|&count| count > 0);
        view! {
            <div class="part">
                <div class="tools-of-part">
                    <Select name=named("Role of") options=options(&ROLES) value=message.role choose=Callback::new(move |role| message.role.set(role)) />
                    <button type="button" class="text" aria-label=named("Move up") hidden=move || number.get() == 1 on:click=move_up>"Move up"</button>
                    <button type="button" class="text" aria-label=named("Remove") on:click=remove>"Remove"</button>
                </div>
                <Field label=Signal::derive(move || format!("{}. {}", number.get(), message.role.get())) value=message.text rows=2 />
                {images.map(|count| view! { <p class="muted small">{format!("With {}", format::count(count, "image"))}</p> })}
                <Show when=move || *message.role.read() == "assistant"><Field label=named("Tool calls of") value=message.calls rows=2 /></Show>
                <Show when=move || *message.role.read() == "tool"><Field label=named("Call id of") value=message.call_id rows=1 /></Show>
            </div>
        }
    };
    view! {
        <div class="parts" node_ref=holder>
            <h3>"Messages"</h3>
            <For each=move || draft.messages.get() key=|message| message.text children=editor />
            <button type="button" on:click=add>"Add a message"</button>
        </div>
    }
}

#[component]
pub fn Tools(draft: Draft) -> impl IntoView {
    let holder = NodeRef::<html::Div>::new();
    let add = move |_| {
        draft.add_tool();
        focus_soon(holder, ".part:last-of-type input");
    };
    let editor = move |tool: ToolDraft| {
        let remove = move |_| {
            draft.tools.write().retain(|it| it.name != tool.name);
            focus_soon(holder, ":scope > button");
        };
        view! {
            <div class="part">
                <div class="tools-of-part">
                    <button type="button" class="text" aria-label=move || format!("Remove the tool {}", tool.name.get()) on:click=remove>"Remove"</button>
                </div>
                <details open=tool.name.read_untracked().is_empty()>
                    <summary class="code">{move || if tool.name.read().is_empty() { "A new tool".into() } else { tool.name.get() }}</summary>
                    <Field label="Tool name" value=tool.name rows=1 />
                    <Field label="Description" value=tool.description rows=2 />
                    <Field label="Parameters, as JSON Schema" value=tool.parameters rows=4 />
                </details>
            </div>
        }
    };
    view! {
        <div class="parts" node_ref=holder>
            <h3>"Tools"</h3>
            <For each=move || draft.tools.get() key=|tool| tool.name children=editor />
            <button type="button" on:click=add>"Add a tool"</button>
        </div>
    }
}

#[component]
pub fn SettingFields(draft: Draft) -> impl IntoView {
    view! {
        <div class="settings">
            <Field label="Model" value=draft.model rows=1 placeholder="PROVIDER:NAME" />
            <Field label="Temperature" value=draft.temperature rows=1 placeholder="default" />
            <Field label="Most output tokens" value=draft.max_output_tokens rows=1 placeholder="default" />
            <Field label="Reasoning effort" value=draft.reasoning_effort rows=1 placeholder="default" />
        </div>
        <Field label="Extra settings, as JSON" value=draft.extra rows=2 />
    }
}
