//! How the pages show a load, and a request that a control starts.

use leptos::prelude::*;

use super::display::Notice;
use crate::{
    calls::CallError,
    ui::{
        api,
        shared::{Link, use_shared},
    },
};

/// What `children` makes of the resource's value. Until then it shows `waiting`, and on failure why, with a way to retry.
#[component]
pub fn Loaded<T, View>(
    resource: LocalResource<api::Result<T>>,
    waiting: &'static str,
    children: impl Fn(T) -> View + Send + Sync + 'static,
    /// Another way out of a failure.
    #[prop(optional, into)]
    escape: ViewFn,
) -> impl IntoView
where
    T: Clone + Send + Sync + 'static,
    View: IntoView + 'static,
{
    let server = use_shared().server;
    Effect::new(move || {
        if server.get() == Link::Live && matches!(*resource.read_untracked(), Some(Err(CallError::Unreachable))) {
            resource.refetch();
        }
    });
    let failure = move |errors: ArcRwSignal<Errors>| {
        let cause = Signal::derive(move || {
            errors.get().into_iter().map(|(_, error)| error.to_string()).next().unwrap_or_default()
        });
        let escape = escape.run();
        view! {
            <Notice title=cause>
                <button type="button" on:click=move |_| resource.refetch()>"Try again"</button>
                " "
                {escape}
            </Notice>
        }
    };
    view! {
        <Show when=move || resource.read().is_none()>
            <Notice title=waiting>"If this takes long, check that the server is running."</Notice>
        </Show>
        <ErrorBoundary fallback=failure>
            {move || resource.get().map(|loaded| loaded.map(|value| untrack(|| children(value))))}
        </ErrorBoundary>
    }
}

/// Does nothing while the last request is under way.
pub fn dispatch_once<I, O>(action: Action<I, O>, input: I)
where
    I: Send + Sync + 'static,
    O: Send + Sync + 'static,
{
    if !action.pending().get_untracked() {
        action.clear();
        action.dispatch_local(input);
    }
}

/// `then` does not run if the component has gone meanwhile.
pub fn on_success<I, T>(action: Action<I, api::Result<T>>, then: impl Fn(T) + 'static)
where
    I: Send + Sync + 'static,
    T: Clone + Send + Sync + 'static,
{
    Effect::new(move || {
        if let Some(Ok(value)) = action.value().get() {
            untrack(|| then(value));
        }
    });
}

pub fn error_of<I, T>(action: Action<I, api::Result<T>>) -> Signal<Option<String>>
where
    I: Send + Sync + 'static,
    T: Send + Sync + 'static,
{
    let value = action.value();
    while_true(Signal::derive(move || value.read().as_ref()?.as_ref().err().cloned()))
}

/// That the server cannot be reached stops being so once it answers again. Two answers leave time to read it.
fn while_true(error: Signal<Option<CallError>>) -> Signal<Option<String>> {
    let answers = use_shared().answers;
    let answers_before = Memo::new(move |_| error.with(|_| answers.get_untracked()));
    let is_over =
        move |error: &CallError| *error == CallError::Unreachable && answers.get() >= answers_before.get() + 2;
    Memo::new(move |_| error.get().filter(|error| !is_over(error)).map(|error| error.to_string())).into()
}

#[component]
pub fn Problem(error: Signal<Option<String>>) -> impl IntoView {
    move || error.get().map(|error| view! { <p class="problem" role="alert">{error}</p> })
}
