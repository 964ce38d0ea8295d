//! The choices on a paused tool call. Its card and the chat each show them, with the same form open and the same text
//! in it, so whichever button is pressed acts on what is on the screen.

use std::sync::Arc;

use leptos::{html, prelude::*};
use serde_json::Value;
use trace::{GivenOutput, Origin, Pause, Span, Verdict, commands::Decide};

use crate::{
    calls::{self, CallError},
    ui::{
        api,
        live_turn::{Cell, Form},
        shared::use_shared,
        tasks::latest,
        widgets::{Field, LongText, Problem, closest, dispatch_once, error_of, focus, focus_within},
    },
};

const ARGUMENT_BYTES_SHOWN: usize = 20_000;

/// What confirming the open form decides.
fn choice(form: Form, typed: String, pause: &Pause) -> api::Result<Decide> {
    let json = serde_json::from_str::<Value>(&typed);
    let is_meant_as_json = typed.trim_start().starts_with(['{', '[']);
    let refuse = |cause: String| Err(CallError::Refused(cause));
    match (form, json) {
        (Form::Closed, _) => Ok(Decide::from(Verdict::Approve)),
        (Form::Reason, _) => Ok(Decide { reason: Some(typed), ..Decide::from(Verdict::Reject) }),
        (Form::Arguments, Ok(input)) if input.is_object() => {
            Ok(Decide { input: Some(input), ..Decide::from(Verdict::Approve) })
        }
        (Form::Arguments, Ok(_)) => refuse("The arguments must be a JSON object.".into()),
        (Form::Arguments, Err(error)) => refuse(format!("The arguments are not valid JSON: {error}.")),
        (Form::Result, Ok(output)) if is_meant_as_json || pause.output_schema.is_some() => {
            Ok(Decide { output: Some(output), ..Decide::from(Verdict::Answer) })
        }
        (Form::Result, Err(error)) if is_meant_as_json => refuse(format!("The result is not valid JSON: {error}.")),
        (Form::Result, _) => Ok(Decide { output: Some(typed.into()), ..Decide::from(Verdict::Answer) }),
    }
}

/// `focus_after` selects where the keyboard goes once this is decided, within the nearest card or chat.
#[component]
pub fn Decision(cell: Cell, origin: Origin, focus_after: &'static str) -> impl IntoView {
    let span = Signal::<Arc<Span>>::from(cell.span.clone());
    let is_answerable =
        origin != Origin::File && span.read_untracked().pause.as_ref().is_none_or(|pause| pause.answerable);
    if !is_answerable {
        return view! { <p class="decision muted">"This call waits in the agent's own program, so it cannot be answered here."</p> }.into_any();
    }
    let shared = use_shared();
    let refusal =
        || view! { <p class="decision muted">"This call waits for a decision, and this key can only read."</p> };
    view! { <Show when=move || !shared.only_reads() fallback=refusal><Choices cell=cell.clone() focus_after /></Show> }
        .into_any()
}

/// For a call whose program went silent while it waited.
#[component]
pub fn Abandoned(turn_id: String) -> impl IntoView {
    let stop = Action::new_local(move |(): &()| calls::stop_turn(turn_id.clone()));
    view! {
        <div class="decision">
            <p class="muted">"The program that waited for this decision has gone silent."</p>
            <div class="actions"><button type="button" on:click=move |_| dispatch_once(stop, ())>"Stop the turn"</button></div>
            <Problem error=error_of(stop) />
        </div>
    }
}

/// The call's arguments in full. `None` while they load.
fn whole_arguments(span: Signal<Arc<Span>>) -> Memo<Option<api::Result<String>>> {
    let preview = Memo::new(move |_| span.read().input_preview.clone());
    let loaded = latest(move || {
        let is_cut = preview.read().as_ref().is_some_and(|preview| preview.is_cut());
        let span = span.get_untracked();
        async move { if is_cut { Ok(api::span(&span.turn_id, &span.id).await?.payload.input) } else { Ok(None) } }
    });
    Memo::new(move |_| match preview.get() {
        None => Some(Ok("{}".into())),
        Some(preview) if preview.is_cut() => {
            Some(loaded.get()?.map(|input| format!("{:#}", input.unwrap_or_default())))
        }
        Some(preview) => Some(Ok(preview.value().map_or(preview.text, |input| format!("{input:#}")))),
    })
}

#[component]
fn Choices(cell: Cell, focus_after: &'static str) -> impl IntoView {
    let span = Signal::<Arc<Span>>::from(cell.span);
    let form = RwSignal::from(cell.form);
    let typed = RwSignal::from(cell.typed);
    let pause = Memo::new(move |_| span.read().pause.as_deref().cloned().unwrap_or_default());
    let arguments = whole_arguments(span);
    let holder = NodeRef::<html::Div>::new();

    let decide = Action::new_local(move |choice: &api::Result<Decide>| {
        let (span, choice) = (span.get_untracked(), choice.clone());
        // These controls are gone by the time that the answer comes, and the focus with them.
        let next_focus =
            holder.get_untracked().and_then(|it| it.closest(".card, .chat").ok()??.query_selector(focus_after).ok()?);
        async move {
            calls::decide(span.turn_id.clone(), span.id.clone(), choice?).await?;
            let is_focus_free =
                document().active_element().is_none_or(|it| it.matches("body, .decision *").unwrap_or(false));
            if let Some(element) = next_focus.filter(|_| is_focus_free) {
                focus(&element);
            }
            Ok(())
        }
    });
    let confirm =
        move || dispatch_once(decide, choice(form.get_untracked(), typed.get_untracked(), &pause.read_untracked()));
    let open = move |next: Form| {
        typed.set(match next {
            Form::Arguments => arguments.get_untracked().and_then(Result::ok).unwrap_or_default(),
            Form::Result => {
                pause.read_untracked().suggested_output.as_ref().map(|it| format!("{it:#}")).unwrap_or_default()
            }
            Form::Reason | Form::Closed => String::new(),
        });
        form.set(next);
        decide.clear();
        request_animation_frame(move || focus_within(holder, "textarea, input, .actions button"));
    };
    let on_key = move |event: web_sys::KeyboardEvent| match event.key().as_str() {
        // A key that is held down must not go on to confirm the form that it opened.
        "Enter" if event.repeat() && closest(&event, "textarea").is_none() => event.prevent_default(),
        "Enter" if event.is_composing() => {}
        "Enter"
            if closest(&event, "input").is_some()
                || (event.ctrl_key() || event.meta_key()) && closest(&event, "textarea").is_some() =>
        {
            event.prevent_default();
            confirm();
        }
        "Escape" if form.get_untracked() != Form::Closed => {
            event.stop_propagation();
            open(Form::Closed);
        }
        _ => {}
    };

    let is_read = move || matches!(*arguments.read(), Some(Ok(_)));
    let shown_arguments = move || match arguments.get()? {
        Ok(text) => Some(
            view! { <pre class="box arguments" tabindex="0"><LongText text first_bytes=ARGUMENT_BYTES_SHOWN /></pre> }
                .into_any(),
        ),
        Err(error) => Some(view! { <p class="problem" role="alert">{error.to_string()}</p> }.into_any()),
    };
    let controls = move |shown: Form| {
        let (label, rows, verb) = match shown {
            Form::Closed => {
                return view! {
                    <div class="actions">
                        <Show when=move || pause.read().output != GivenOutput::Required>
                            <button type="button" class="primary" disabled=move || !is_read() on:click=move |_| confirm()>"Approve"</button>
                        </Show>
                        <Show when=move || pause.read().reusable>
                            <button type="button" on:click=move |_| dispatch_once(decide, Ok(Decide::from(Verdict::Answer)))>"Reuse result"</button>
                        </Show>
                        <Show when=move || pause.read().editable>
                            <button type="button" disabled=move || !is_read() on:click=move |_| open(Form::Arguments)>"Edit arguments"</button>
                        </Show>
                        <Show when=move || pause.read().output != GivenOutput::Refused>
                            <button type="button" on:click=move |_| open(Form::Result)>"Give result"</button>
                        </Show>
                        <button type="button" on:click=move |_| open(Form::Reason)>"Reject"</button>
                    </div>
                }
                .into_any();
            }
            Form::Arguments => ("Arguments", 5, "Approve"),
            Form::Result => ("Result", 4, "Use this result"),
            Form::Reason => ("Reason, which the model will see", 1, "Reject"),
        };
        let schema = pause.read_untracked().output_schema.clone().filter(|_| shown == Form::Result);
        view! {
            <Field label value=typed rows />
            {schema.map(|schema| view! { <p class="muted small">"It must fit " <code>{trace::shorten(&schema.to_string(), 600)}</code></p> })}
            <div class="actions">
                <button type="button" class="primary" on:click=move |_| confirm()>{verb}</button>
                <button type="button" on:click=move |_| open(Form::Closed)>"Cancel"</button>
            </div>
        }
        .into_any()
    };
    view! {
        <div class="decision" node_ref=holder on:keydown=on_key>
            <Show when=move || form.get() != Form::Arguments>{shown_arguments}</Show>
            {move || pause.get().reason.map(|reason| view! { <p class="why small">{reason}</p> })}
            <For each=move || [form.get()] key=|form| *form children=controls />
            <Problem error=error_of(decide) />
        </div>
    }
}
