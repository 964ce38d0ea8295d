//! A request that may have to read many turns: how far it has come, and a way to end it.

use std::time::Duration;

use leptos::prelude::*;
use serde::de::DeserializeOwned;
use trace::{ScanProgress, format};

use super::{api, clock, settings::random_id, tasks::Tasks};
use crate::calls::{self, CallError};

/// A request that is answered sooner shows no progress at all.
const PACE: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Default)]
pub struct Scan {
    job: RwSignal<Option<String>>,
}

impl Scan {
    /// `path` has a query already.
    pub async fn get<T: DeserializeOwned>(self, path: &str) -> api::Result<T> {
        let job = random_id();
        self.job.set(Some(job.clone()));
        let answer = api::get(&format!("{path}&job={job}")).await;
        self.job.set(None);
        answer
    }

    pub fn is_running(self) -> bool {
        self.job.read().is_some()
    }

    /// For the caller to show, once it has dropped the request.
    pub fn cancelled(self) -> CallError {
        self.job.set(None);
        CallError::Refused("You cancelled this search.".into())
    }
}

#[component]
pub fn ScanStatus(scan: Scan, cancel: Callback<()>) -> impl IntoView {
    let progress = RwSignal::new(None::<ScanProgress>);
    let polling = Tasks::new();
    Effect::new(move || {
        progress.set(None);
        let Some(job) = scan.job.get() else { return polling.abort() };
        polling.replace(async move {
            loop {
                clock::sleep(PACE).await;
                progress.update(|known| _ = known.get_or_insert_default());
                if let Ok(Some(latest)) = calls::scan_progress(job.clone()).await {
                    progress.set(Some(latest));
                }
            }
        });
    });
    let counted = move || progress.get().filter(|it| it.candidates > 0);
    let words = move || match counted() {
        None => "Searching…".into(),
        Some(it) => {
            let [read, candidates, found] = [it.read, it.candidates, it.found].map(|count| format::number(Some(count)));
            format!("Read {read} of {candidates} turns, and found {found}.")
        }
    };
    view! {
        <Show when=move || progress.read().is_some()>
            <p class="banner scan">
                <progress aria-label="Search progress" value=move || counted().map(|it| it.read as f64 / it.candidates as f64)></progress>
                {words}
                <button type="button" class="text" on:click=move |_| cancel.run(())>"Cancel the search"</button>
            </p>
        </Show>
    }
}
