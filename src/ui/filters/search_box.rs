//! The box for words, quoted phrases, and words to leave out.

use std::time::Duration;

use leptos::{html, prelude::*};
use trace::search_box::{KEYS, from_filters, to_filters};

use crate::ui::query::{Pairs, Query};

const TYPING_PAUSE: Duration = Duration::from_millis(200);

#[component]
pub fn SearchBox(query: Query) -> impl IntoView {
    let typing = StoredValue::new(None::<TimeoutHandle>);
    on_cleanup(move || _ = typing.try_get_value().flatten().inspect(TimeoutHandle::clear));
    let on_input = move |event| {
        typing.get_value().inspect(TimeoutHandle::clear);
        let text = event_target_value(&event);
        let search = move || {
            typing.set_value(None);
            query.go_in_place(query.replacing(&|key, _| KEYS.contains(&key), to_filters(&text)));
        };
        typing.set_value(set_timeout_with_handle(search, TYPING_PAUSE).ok());
    };
    let input = NodeRef::<html::Input>::new();
    let in_url = Memo::new(move |_| {
        query.pairs().into_iter().filter(|(key, _)| KEYS.contains(&key.as_str())).collect::<Pairs>()
    });
    // The URL lags behind the keys, so it may set the field only when nobody is typing.
    Effect::new(move || {
        let filters = in_url.get();
        if let Some(input) =
            input.get().filter(|input| typing.get_value().is_none() && to_filters(&input.value()) != filters)
        {
            input.set_value(&from_filters(&filters));
        }
    });
    view! {
        <input
            type="search"
            node_ref=input
            aria-label="Search"
            placeholder="Search inputs, outputs and errors: words, \"a phrase\", -without"
            on:input=on_input
        />
    }
}
