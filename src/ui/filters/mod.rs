//! The filter bar of Traces and Insights. Its state is the URL.

mod chips;
mod form;
mod search_box;
mod time_range;

use chips::Chips;
pub use chips::in_words;
use form::FilterForm;
use leptos::prelude::*;
use search_box::SearchBox;
use time_range::RangeChoice;
use trace::{
    Status, Time, TurnFilter,
    page::{VIEW_KEYS, filters_in},
};

use super::{
    api,
    query::{Pairs, Query},
    widgets::{Choice, Menu, options},
};
use crate::calls::CallError;

/// Those that choose turns.
pub fn among(mut pairs: Pairs) -> Pairs {
    pairs.retain(|(key, value)| !VIEW_KEYS.contains(&key.as_str()) && !value.is_empty());
    pairs
}

pub fn chosen(query: Query) -> Memo<Pairs> {
    Memo::new(move |_| among(query.pairs()))
}

pub fn broken_link(error: impl std::fmt::Display) -> CallError {
    CallError::Refused(format!("This link is broken: {error}."))
}

/// A range such as the last hour ends `now`.
pub fn to_filter(pairs: &Pairs, now: Time) -> api::Result<TurnFilter> {
    TurnFilter::of_pairs(filters_in(pairs.clone(), now)).map_err(broken_link)
}

/// `children` are the page's own controls.
#[component]
pub fn FilterBar(query: Query, children: Children) -> impl IntoView {
    let statuses = Status::ALL.map(Status::as_str).into_iter().chain(["stale"]).map(|status| (status, status));
    let statuses: Vec<_> = [("", "Any status")].into_iter().chain(statuses).collect();
    view! {
        <div class="filters" role="search">
            <SearchBox query />
            <Choice query name="Status" key="status" options=options(&statuses) />
            <RangeChoice query />
            <Menu label="Filters"><FilterForm query /></Menu>
            {children()}
            <Chips query />
        </div>
    }
}
