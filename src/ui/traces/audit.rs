//! A turn's event log.

use std::sync::Arc;

use leptos::prelude::*;
use serde::Deserialize;
use trace::{Turn, audit::Entry, links, shorten};

use crate::ui::{
    api, clock,
    steps::paced_revision,
    widgets::{Loaded, Table},
};

const PAGE: usize = 300;

#[derive(Clone, Deserialize)]
struct Log {
    events: Arc<[Entry]>,
}

fn row(entry: &Entry) -> impl IntoView + use<> {
    let has_data = entry.data.as_object().is_some_and(|data| !data.is_empty());
    view! {
        <tr>
            <td><span class="code">{clock::precise(entry.at)}</span></td>
            <td>{entry.event.clone()}</td>
            <td>{format!("{} {}", entry.kind.as_str(), entry.name)}</td>
            <td><span class="code">{has_data.then(|| shorten(&entry.data.to_string(), 400))}</span></td>
        </tr>
    }
}

#[component]
pub fn AuditLog(turn: Signal<Arc<Turn>>) -> impl IntoView {
    let path = move || format!("{}/audit", links::turn(&turn.read_untracked().id));
    let revision = paced_revision(turn);
    let resource = LocalResource::new(move || {
        revision.get();
        let path = path();
        async move { api::get::<Log>(&path).await }
    });
    let shown = RwSignal::new(PAGE);
    let sheet = move |Log { events }: Log| {
        let count = events.len();
        view! {
            <div class="sheet log">
                <p class="muted">
                    {events.first().map(|first| format!("From {}. ", clock::full(first.at)))}
                    <a href=path() download="audit.json" rel="external">"Download as JSON"</a>
                </p>
                <Table caption="Events" columns=&["Time", "Event", "Step", "Data"]>
                    {move || events.iter().take(shown.get()).map(row).collect_view()}
                </Table>
                <Show when=move || shown.get() < count>
                    <button type="button" class="wide" on:click=move |_| *shown.write() += PAGE>"Show more"</button>
                </Show>
            </div>
        }
    };
    view! { <Loaded resource waiting="Loading the log…" children=sheet /> }
}
