//! The Insights page: what is wrong, and where time, tokens and money go. Every count of turns links to those turns.

mod chart;
mod charts;
mod links;
mod problems;
mod sides;
mod tables;
mod tiles;

use std::sync::Arc;

use leptos::prelude::*;
use links::Links;
use problems::Problems;
use sides::SideBySide;
use trace::insights::Insights;

use super::{
    api, clock,
    filters::{self, FilterBar},
    query::Query,
    scan::{Scan, ScanStatus},
    shared::{Link, use_shared},
    tasks::Tasks,
    widgets::{Choice, NoTurnsYet, Notice, Switch, set_title},
};
use crate::calls::{self, CallError};

/// Figures, with what they were asked for under.
#[derive(Clone)]
struct Summed {
    insights: Arc<Insights>,
    links: Links,
    group_by: Option<String>,
}

#[component]
fn Report(query: Query, summed: Summed) -> impl IntoView {
    let Summed { insights, links, group_by } = summed;
    let choices = sides::choices(&insights, group_by.as_deref());
    view! {
        {insights.warnings.iter().map(|warning| view! { <p class="warning">{warning.clone()}</p> }).collect_view()}
        {group_by.as_ref().map(|key| tables::groups(key, &insights, &links))}
        <Problems problems=insights.problems.clone() links=links.clone() />
        {tiles::tiles(&insights, &links)}
        <SideBySide query links=links.clone() choices />
        {charts::charts(&insights, &links)}
        <p class="muted small">{format!("Times are in {}.", clock::zone(insights.total.to))}</p>
        {tables::scores(&insights, &links)}
        {tables::usage("Tools", "tool", &insights.tools, &links)}
        {tables::usage("Models", "model", &insights.models, &links)}
        {tables::usage("Agents", "agent", &insights.agents, &links)}
    }
}

#[component]
fn GroupChoice(query: Query) -> impl IntoView {
    let labels = LocalResource::new(calls::labels);
    let options = Signal::derive(move || {
        let mut known = labels.get().and_then(Result::ok).unwrap_or_default();
        known.extend(query.get("group_by").map(|key| (key, Default::default())));
        let keys = known.into_keys().map(|key| (key.clone(), format!("By {key}")));
        [(String::new(), "No groups".to_owned())].into_iter().chain(keys).collect::<Vec<_>>()
    });
    view! { <Choice query name="Group by" key="group_by" options /> }
}

#[component]
pub fn InsightsPage() -> impl IntoView {
    set_title("Insights");
    let query = Query::of_page("/insights");
    let shared = use_shared();
    let (pairs, group_by) = (filters::chosen(query), query.memo("group_by"));
    let loaded = RwSignal::new(None::<api::Result<Summed>>);
    let (scan, tasks) = (Scan::default(), Tasks::new());
    let load = move || {
        let now = shared.now.get_untracked();
        let (links, group_by) = (Links::new(pairs.get(), now), group_by.get());
        let sum = async move {
            let insights = Arc::new(scan.get(&links.request(now, group_by.as_deref())?).await?);
            Ok(Summed { insights, links, group_by })
        };
        tasks.replace(async move { loaded.set(Some(sum.await)) });
    };
    Effect::new(load);
    Effect::new(move || {
        if shared.server.get() == Link::Live && matches!(*loaded.read_untracked(), Some(Err(CallError::Unreachable))) {
            untrack(load);
        }
    });
    let cancel = move |()| {
        tasks.abort();
        loaded.set(Some(Err(scan.cancelled())));
    };
    let content = move || {
        match loaded.get() {
        None => view! { <Notice title="Adding up the turns…">"If this takes long, check that the server is running."</Notice> }.into_any(),
        Some(Err(error)) => view! {
            <Notice title=error.to_string()>
                <button type="button" on:click=move |_| untrack(load)>"Try again"</button> " " <a href="/insights">"Clear the filters"</a>
            </Notice>
        }
        .into_any(),
        Some(Ok(summed)) if summed.insights.total.turns > 0 => untrack(|| view! { <Report query summed /> }.into_any()),
        Some(Ok(summed)) if summed.links.pairs().is_empty() => view! { <NoTurnsYet /> }.into_any(),
        Some(Ok(_)) => view! {
            <Notice title="No turn matches">"Widen the time range, or " <a href="/insights">"clear the filters"</a> "."</Notice>
        }
        .into_any(),
    }
    };
    view! {
        <main class="insights-page">
            <FilterBar query>
                <GroupChoice query />
                <Switch query label="With forks" key="forks" />
                <button type="button" on:click=move |_| untrack(load)>"Refresh"</button>
            </FilterBar>
            <ScanStatus scan cancel=Callback::new(cancel) />
            <div class="scroll" aria-busy=move || scan.is_running().to_string()><div class="page">{content}</div></div>
        </main>
    }
}
