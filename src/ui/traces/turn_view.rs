//! One turn on the Traces page, as cards, a waterfall, stats or its log.

use std::time::Duration;

use leptos::prelude::*;
use trace::{TurnFilter, format, links, stats::causes};

use super::{audit, export_links, list::PICKING, stats, waterfall};
use crate::ui::{
    api::{self, Tasks, settle},
    calls,
    live_turn::LiveTurn,
    query::{Query, href},
    snapshot::{self, Known},
    steps::{Tree, move_by_keys, turn_card},
    widgets::{button, checkbox, dynamic, link, menu, notice, when},
};

const VIEWS: [(&str, &str); 4] =
    [("", "Cards"), ("waterfall", "Waterfall"), ("stats", "Stats"), ("audit", "Audit log")];

/// Selects a span, in a view that can show it.
fn go_to(query: Query, tree: Tree, span_id: &str) {
    let live = tree.live();
    untrack(|| {
        if live.position(span_id).is_some_and(|at| tree.outline.read().path(at).is_empty()) {
            tree.panel.is_raw.set(true);
        }
        let view = query.get("view").filter(|view| view == "waterfall").unwrap_or_default();
        query.set(&[("span", span_id), ("view", &view)]);
    });
}

fn finder(query: Query, tree: Tree) -> AnyView {
    let (found, current, tasks) = (RwSignal::new(None::<api::Result<Vec<String>>>), RwSignal::new(0), Tasks::new());
    let step = move |forward: usize| {
        if let Some(Ok(ids)) =
            found.read_untracked().as_ref().filter(|ids| ids.as_ref().is_ok_and(|ids| !ids.is_empty()))
        {
            current.update(|at| *at = (*at + forward) % ids.len());
            go_to(query, tree, &ids[current.get_untracked()]);
        }
    };
    let typing = StoredValue::new(None::<TimeoutHandle>);
    let on_input = move |event| {
        let text = event_target_value(&event);
        let search = move || {
            tasks.replace(async move {
                let ids = if text.trim().is_empty() {
                    None
                } else {
                    Some(settle(calls::find_in_turn(tree.live().id.to_string(), text).await))
                };
                found.set(ids);
                current.set(0);
                step(0);
            });
        };
        typing.get_value().inspect(TimeoutHandle::clear);
        typing.set_value(set_timeout_with_handle(search, Duration::from_millis(200)).ok());
    };
    let count = move || {
        found.get().map(|ids| {
            ids.map_or_else(
                |error| error,
                |ids| {
                    if ids.is_empty() { "No match".into() } else { format!("{} of {}", current.get() + 1, ids.len()) }
                },
            )
        })
    };
    view! {
        <input type="search" aria-label="Search within the turn" placeholder="Find in turn" title="Enter goes to the next match"
            on:input=on_input on:keydown=move |event| if event.key() == "Enter" { step(1) } />
        <span class="muted small" role="status">{count}</span>
    }
    .into_any()
}

pub fn turn_view(query: Query, live: LiveTurn, followed: RwSignal<Option<String>>) -> AnyView {
    let (turn, tree, view) = (RwSignal::from(live.turn.clone()), Tree::of(live), query.memo("view"));
    let (loaded, tasks) = (RwSignal::new(None::<api::Result<()>>), Tasks::new());
    let is_loaded = Memo::new(move |_| *loaded.read() == Some(Ok(())));
    let (known, is_busy) = (StoredValue::new(Known::default()), RwSignal::new(true));
    let load = move || {
        let (live, known) = (tree.live(), known.get_value());
        tasks.spawn(async move {
            let (filter, show) = (TurnFilter::of_turn(&live.id), || loaded.set(Some(Ok(()))));
            let outcome = snapshot::load(&filter, &mut *known.lock().await, &|_| live.clone(), &show).await;
            loaded.set(Some(outcome.map(drop)));
            is_busy.set(false);
        });
    };
    // Once at the start, and again for whatever happened before the stream opened.
    load();
    Effect::new(move |_| (followed.read().as_deref() == Some(&tree.live().id)).then(load));
    // A link may be opened before its turn has begun.
    let has_appeared = Memo::new(move |_| turn.read().revision > 0 && matches!(*loaded.read(), Some(Err(_))));
    Effect::new(move |_| has_appeared.get().then(load));

    let tab = move |(value, label): (&'static str, &'static str)| {
        let is_current = move || {
            (view.get().filter(|view| VIEWS.iter().any(|it| it.0 == view)).unwrap_or_default() == value).to_string()
        };
        view! { <button type="button" aria-pressed=is_current on:click=move |_| query.set(&[("view", value)])>{label}</button> }
    };
    let first_failure = move || {
        let id = untrack(|| tree.live().with_spans(|spans| causes(spans).first().map(|span| span.id.clone())));
        id.inspect(|id| go_to(query, tree, id));
    };
    let content = move || {
        let view = view.get();
        Some(match (is_loaded.get(), view.as_deref()) {
            (false, _) => match loaded.get() {
                Some(Err(error)) => notice(error, button("", "Try again", load)),
                _ => notice("Loading the turn…", ""),
            },
            (_, Some("waterfall")) => untrack(|| waterfall::waterfall(tree)),
            (_, Some("stats")) => untrack(|| stats::of_turn(query, tree.live())),
            (_, Some("audit")) => untrack(|| audit::log(tree.live())),
            _ => untrack(|| turn_card(tree)),
        })
    };
    let more = move |_| {
        let it = turn.get();
        let save = (it.origin.is_own() && it.status.is_finished()).then(|| format!("{}/test", links::turn(&it.id)));
        view! {
            {link("entry", href("/", &[("turn", &it.id)]), "Open in Chat")}
            {save.map(|file| view! { <a class="entry" href=file download="" rel="external">"Save turn as test"</a> })}
            <p class="label">"Export this turn"</p>
            {export_links(&format!("turn={}", links::encode(&it.id)))}
        }
        .into_any()
    };
    let failures = Signal::derive(move || {
        format!(
            "First failure{}",
            if turn.read().error_count > 1 {
                format!(" of {}", format::number(Some(turn.read().error_count)))
            } else {
                String::new()
            }
        )
    });
    view! {
        <section class="steps" aria-label="Agent Steps" data-keys="" on:keydown=move_by_keys>
            <div class="bar">
                <div class="tabs" role="group" aria-label="View">{VIEWS.map(tab).into_iter().collect_view()}</div>
                <span class="spacer"></span>
                {button("", "Compare", move || query.set(&[("compare", PICKING), ("span", "")]))}
                {menu("More", more)}
                <button type="button" class="close" aria-label="Close the turn" on:click=move |_| query.push(&[("turn", ""), ("span", ""), ("compare", ""), ("view", "")])></button>
            </div>
            <div class="bar second">
                {finder(query, tree)}
                {when(move || turn.read().error_count > 0 && !is_busy.get(), move || button("danger", failures, first_failure))}
                <span class="spacer"></span>
                {checkbox("Raw spans", tree.panel.is_raw.into(), Callback::new(move |is_raw| tree.panel.is_raw.set(is_raw)))}
                {when(move || view.read().is_none(), move || tree.panel.fold_buttons(move || [tree.live().id].into()))}
            </div>
            <div class="scroll" tabindex="0" role="group" aria-label="Steps" aria-busy=move || is_busy.get().to_string()><div class="inner">{dynamic(content)}</div></div>
        </section>
    }
    .into_any()
}
