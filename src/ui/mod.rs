//! The pages. They run in the browser alone, which loads the data and keeps it live.
//!
//! Invariants: trace content reaches the page only as text, or through `widgets::Markdown`. An update touches
//! only the card that it is about.

mod api;
mod chat;
mod clock;
mod connect;
mod detail;
mod double_click;
mod evals;
mod filters;
mod insights;
mod keys;
mod lazy;
mod live_turn;
mod memory;
mod query;
mod scan;
mod scores;
mod settings;
mod shared;
mod snapshot;
mod steps;
mod stream;
mod tasks;
mod top_bar;
mod traces;
mod widgets;

use lazy::{split_off, when_fetched};
use leptos::prelude::*;
use leptos_router::{
    components::{Route, Router, Routes},
    path,
};
use shared::{Link, Shared};

type Page = fn() -> AnyView;

split_off!(traces, fetch_traces: Page = || view! { <traces::TracesPage /> }.into_any());
split_off!(other_pages, fetch_insights: Page = || view! { <insights::InsightsPage /> }.into_any());
split_off!(other_pages, fetch_evals: Page = || view! { <evals::EvalsPage /> }.into_any());
split_off!(other_pages, fetch_connect: Page = || view! { <connect::ConnectPage /> }.into_any());
split_off!(other_pages, fetch_keys: Page = || view! { <keys::KeysPage /> }.into_any());

#[component]
pub fn App() -> impl IntoView {
    let shared = Shared::start();
    settings::Settings::provide();
    provide_context(memory::Memory::default());
    connect::Uploads::provide();
    double_click::guard_page();
    let config_error = Memo::new(move |_| shared.roster.read().config_error.clone());
    Effect::new(|_| document().body().map(|body| body.set_attribute("data-hydrated", "")));
    view! {
        <Router>
            <top_bar::TopBar />
            <Show when=move || shared.link.get() == Link::Lost>
                <p class="banner warning" role="alert">
                    "The connection to the server is lost. The page will catch up when it is back."
                </p>
            </Show>
            <Show when=move || config_error.read().is_some()>
                <p class="banner error" role="alert">
                    <strong>"The configuration has an error. "</strong>
                    {config_error}
                    " The last good one keeps serving."
                </p>
            </Show>
            <connect::DropAnywhere />
            <Routes fallback=|| "There is no such page.">
                <Route path=path!("/") view=chat::ChatPage />
                <Route path=path!("/traces") view=|| when_fetched(fetch_traces(), |page| page()) />
                <Route path=path!("/insights") view=|| when_fetched(fetch_insights(), |page| page()) />
                <Route path=path!("/evals") view=|| when_fetched(fetch_evals(), |page| page()) />
                <Route path=path!("/connect") view=|| when_fetched(fetch_connect(), |page| page()) />
                <Route path=path!("/keys") view=|| when_fetched(fetch_keys(), |page| page()) />
            </Routes>
        </Router>
    }
}
