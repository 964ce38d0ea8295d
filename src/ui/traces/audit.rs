//! A turn's event log.

use leptos::prelude::*;
use serde::Deserialize;
use trace::{audit::Entry, links, shorten};

use super::reloading::reloading;
use crate::ui::{
    api, clock,
    live_turn::LiveTurn,
    widgets::{button, dynamic, notice, span, table},
};

const PAGE: usize = 300;

#[derive(Deserialize)]
struct Log {
    events: Vec<Entry>,
}

pub fn log(live: LiveTurn) -> AnyView {
    let (path, shown) = (StoredValue::new(format!("{}/audit", links::turn(&live.id))), RwSignal::new(PAGE));
    let loaded = reloading(live, async move |_| api::get::<Log>(&path.get_value()).await);
    let row = |entry: &Entry| {
        let data =
            entry.data.as_object().filter(|data| !data.is_empty()).map(|_| shorten(&entry.data.to_string(), 400));
        vec![
            span("code", clock::precise(entry.at)),
            entry.event.clone().into_any(),
            format!("{} {}", entry.kind.as_str(), entry.name).into_any(),
            span("code", data.unwrap_or_default()),
        ]
    };
    dynamic(move || {
        Some(match loaded.read().as_ref() {
            None => notice("Loading the log…", ""),
            Some(Err(error)) => notice(error.clone(), "Choose the view again to retry."),
            Some(Ok(Log { events })) => view! {
                <div class="sheet log">
                    <p class="muted">
                        {events.first().map(|first| format!("From {}. ", clock::full(first.at)))}
                        <a href=path.get_value() download="audit.json" rel="external">"Download as JSON"</a>
                    </p>
                    {table("Events", &["Time", "Event", "Step", "Data"], events.iter().take(shown.get()).map(row).collect())}
                    {(events.len() > shown.get()).then(|| button("wide", "Show more", move || *shown.write() += PAGE))}
                </div>
            }
            .into_any(),
        })
    })
}
