//! The choices on a paused tool call, on its card and in the chat.

use leptos::prelude::*;
use trace::{Origin, Span, Verdict, commands::Decide, links};

use crate::ui::{
    api::{self, Attempt},
    widgets::{button, dynamic, field},
};

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Choosing,
    Editing,
    Rejecting,
}

pub fn decision(span: &Span, origin: Origin) -> AnyView {
    if origin == Origin::File || span.note.as_deref() == Some(Span::CONFIRMED_ELSEWHERE) {
        return view! { <p class="decision muted">"This call waits in the agent's own program, so it cannot be answered here."</p> }.into_any();
    }
    let (ids, attempt) = (StoredValue::new((span.turn_id.clone(), span.id.clone())), Attempt::new());
    let (mode, arguments, reason) =
        (RwSignal::new(Mode::Choosing), RwSignal::new(String::new()), RwSignal::new(String::new()));
    let decide = move |decision: Verdict, is_edited: bool| {
        attempt.run(async move {
            let input = is_edited.then(|| serde_json::from_str(&arguments.get_untracked())).transpose();
            let input = input.map_err(|error| format!("The arguments are not valid JSON: {error}."))?;
            let (turn_id, id) = ids.get_value();
            let choice = Decide {
                decision,
                input,
                output: None,
                reason: Some(reason.get_untracked()).filter(|_| decision == Verdict::Reject),
            };
            api::post(&format!("{}/decision", links::span(&turn_id, &id)), &choice).await.map(drop)
        });
    };
    let edit = move || {
        attempt.run(async move {
            let (turn_id, id) = ids.get_value();
            let payload = api::span(&turn_id, &id).await?.payload;
            if payload.attributes.get("editable").is_some_and(|editable| *editable == false) {
                return Err(
                    "An AG-UI agent or an Agno team takes no edited arguments. Approve or reject the call.".into()
                );
            }
            arguments.set(format!("{:#}", payload.input.unwrap_or_default()));
            mode.set(Mode::Editing);
            Ok(())
        });
    };
    let controls = move || {
        let back = button("", "Cancel", move || mode.set(Mode::Choosing));
        let (input, buttons) = match mode.get() {
            Mode::Choosing => {
                let approve = button("primary", "Approve", move || decide(Verdict::Approve, false));
                (
                    None,
                    vec![
                        approve,
                        button("", "Edit arguments", edit),
                        button("", "Reject", move || mode.set(Mode::Rejecting)),
                    ],
                )
            }
            Mode::Editing => (
                Some(field("Arguments", arguments, 5)),
                vec![button("primary", "Approve", move || decide(Verdict::Approve, true)), back],
            ),
            Mode::Rejecting => (
                Some(field("Reason, which the model will see", reason, 1)),
                vec![button("primary", "Reject", move || decide(Verdict::Reject, false)), back],
            ),
        };
        Some(view! { {input}<div class="actions">{buttons}</div> }.into_any())
    };
    let holder = NodeRef::<leptos::html::Div>::new();
    Effect::watch(
        move || mode.get(),
        move |_, _, _| {
            request_animation_frame(move || crate::ui::widgets::focus_within(holder, "textarea, input, button"))
        },
        false,
    );
    view! { <div class="decision" node_ref=holder>{dynamic(controls)}{attempt.problem()}</div> }.into_any()
}
