//! Stepping in from a span: fork, replay, and keep as a test. Where a source cannot, it says so.

use std::sync::Arc;

use leptos::prelude::*;
use trace::{Kind, Origin, Payload, Span, links};

use super::{fork::fork_form, replay::replay_form};
use crate::ui::{
    live_turn::LiveTurn,
    widgets::{button, dynamic},
};

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Fork,
    Replay,
}

pub fn actions(live: LiveTurn, it: Signal<Arc<Span>>, payload: Signal<Option<Arc<Payload>>>) -> AnyView {
    let (turn, open) = (Signal::<Arc<trace::Turn>>::from(live.turn.clone()), RwSignal::new(None::<Form>));
    let able = Memo::new(move |_| {
        (turn.read().origin, turn.read().status.is_finished(), it.read().kind, it.read().status.is_finished())
    });
    let toggle = move |form: Form| move || open.update(|open| *open = (*open != Some(form)).then_some(form));
    let buttons = move || {
        let (origin, has_turn_ended, kind, has_ended) = able.get();
        let label = if kind.is_tool_call() { "Edit result and fork" } else { "Fork from here" };
        let fork = (origin == Origin::BuiltIn && has_ended).then(|| button("", label, toggle(Form::Fork)));
        let replay = (kind == Kind::Llm && has_ended).then(|| button("", "Replay", toggle(Form::Replay)));
        let file = format!("{}/test", links::turn(&turn.read_untracked().id));
        let save = (origin.is_own() && has_turn_ended)
            .then(|| view! { <a class="button" href=file download="" rel="external">"Save turn as test"</a> });
        let limit = match origin {
            Origin::BuiltIn => None,
            Origin::Remote => Some("This agent runs elsewhere, so its turns cannot be forked."),
            _ => Some(
                "This trace came from outside, so it cannot be forked or saved as a test. Its model calls can be replayed.",
            ),
        };
        Some(view! { <div class="actions">{fork}{replay}{save}</div>{limit.map(|limit| view! { <p class="muted small">{limit}</p> })} }.into_any())
    };
    let has_payload = Memo::new(move |_| payload.read().is_some());
    let form = move || {
        let form = open.get()?;
        let payload = has_payload.get().then(|| payload.get_untracked()).flatten();
        untrack(|| match form {
            Form::Fork => Some(fork_form(&live, &it.read(), payload.as_deref())),
            Form::Replay => Some(replay_form(&it.read(), payload.as_deref()?)),
        })
    };
    (dynamic(buttons), dynamic(form)).into_any()
}
