//! Code that Chat can start without is split off by `build.rs`, and fetched when it is first shown.

use futures::FutureExt;
use leptos::{prelude::*, wasm_split::SplitLoaderError};

use super::{tasks::Tasks, widgets::Notice};

/// Declares an async function that fetches a part of the bundle, and gives a function from it.
macro_rules! split_off {
    ($part:ident, $name:ident: $signature:ty = $function:expr) => {
        #[cfg(split_bundle)]
        #[leptos::wasm_split::wasm_split($part, wasm_split_path = leptos::wasm_split, fallible)]
        fn $name() -> Result<$signature, leptos::wasm_split::SplitLoaderError> {
            Ok($function)
        }

        // `cargo leptos watch` builds the bundle in one piece.
        #[cfg(not(split_bundle))]
        async fn $name() -> Result<$signature, leptos::wasm_split::SplitLoaderError> {
            Ok($function)
        }
    };
}
pub(super) use split_off;

pub fn when_fetched<Code: Copy + Send + Sync + 'static>(
    fetch: impl Future<Output = Result<Code, SplitLoaderError>> + 'static,
    show: impl Fn(Code) -> AnyView + Send + 'static,
) -> impl IntoView {
    let mut fetch = fetch.map(Result::ok).boxed_local();
    // A part that has been fetched before is shown at once, with no empty frame.
    let outcome = RwSignal::new((&mut fetch).now_or_never());
    if outcome.read_untracked().is_none() {
        Tasks::new().spawn(async move { outcome.set(Some(fetch.await)) });
    }
    move || {
        outcome.get().map(|code| match code {
            Some(code) => untrack(|| show(code)),
            None => view! { <NotFetched /> }.into_any(),
        })
    }
}

#[component]
fn NotFetched() -> impl IntoView {
    view! {
        <Notice title="This part of the page could not be fetched">
            "The server is away, or has been upgraded. "
            <button type="button" on:click=|_| drop(window().location().reload())>"Reload"</button>
        </Notice>
    }
}
