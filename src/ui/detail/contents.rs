//! What the detail panel holds below its title: the span in full, or the playground.

use std::sync::Arc;

use leptos::prelude::*;
use trace::{Payload, Preview, Span, format};

use super::{actions::Actions, overview::Overview, playground::Playground, sections::Sections};
use crate::ui::{
    api,
    live_turn::LiveTurn,
    steps::Panel,
    widgets::{Highlighted, Notice},
};

/// A step whose previews stand for more than this loads only when asked for.
const LOADS_BY_ITSELF: usize = 1_000_000;

pub struct Shown {
    pub panel: Panel,
    pub live: LiveTurn,
    pub span: Signal<Arc<Span>>,
    pub is_replaying: Memo<bool>,
}

#[component]
pub fn Contents(shown: Shown) -> impl IntoView {
    let Shown { panel, live, span, is_replaying } = shown;
    let query = panel.query;
    let wants_all = RwSignal::new(false);
    let size = Memo::new(move |_| {
        span.with(|span| {
            [&span.input_preview, &span.output_preview].into_iter().flatten().filter_map(|it| it.bytes).sum::<usize>()
        })
    });
    let is_held_back = Memo::new(move |_| size.get() > LOADS_BY_ITSELF && !wants_all.get());
    let resource = LocalResource::new(move || {
        let (span, is_held_back) = (span.get(), is_held_back.get());
        async move {
            if is_held_back {
                None
            } else {
                Some(api::span(&span.turn_id, &span.id).await.map(|detail| Arc::new(detail.payload)))
            }
        }
    });
    // What the reader has opened stays open while the payload is the same.
    let loaded = Memo::<Option<api::Result<Arc<Payload>>>>::new(move |_| resource.get().flatten());
    let content = move || {
        match loaded.get() {
        _ if is_held_back.get() => {
            let start = |preview: &Option<Preview>| preview.as_ref().map(|it| view! { <pre class="box">{it.with_ellipsis()}</pre> });
            view! {
                {start(&span.read().input_preview)}
                {start(&span.read().output_preview)}
                <button type="button" on:click=move |_| wants_all.set(true)>{format!("Load all {}", format::bytes(size.get()))}</button>
            }
            .into_any()
        }
        None => view! { <Notice title="Loading…" /> }.into_any(),
        Some(Err(error)) => view! {
            <Notice title=error.to_string()><button type="button" on:click=move |_| resource.refetch()>"Try again"</button></Notice>
        }
        .into_any(),
        Some(Ok(payload)) => view! { <Sections span=span.get_untracked() payload /> }.into_any(),
    }
    };
    let live = StoredValue::new(live);
    let playground =
        move || view! { <Playground span=span.get_untracked() turn=live.read_value().turn.get_untracked() /> };
    view! {
        <Show when=move || !is_replaying.get() fallback=playground>
            <Matches panel span_id=span.read_untracked().id.clone() />
            {move || view! { <Overview span=span.get() /> }}
            <Actions query live=live.get_value() span />
            {content}
        </Show>
    }
}

/// Where the search within the turn found its words in this step.
#[component]
fn Matches(panel: Panel, span_id: String) -> impl IntoView {
    let words = panel.query.memo("find");
    move || {
        let hit = panel.hits.read().iter().find(|hit| hit.span_id == span_id)?.clone();
        let passage = |text: String| view! { <li><Highlighted text words=words.get().unwrap_or_default() /></li> };
        Some(
            view! { <ul class="box matches" aria-label="Matches">{hit.passages.into_iter().map(passage).collect_view()}</ul> },
        )
    }
}
