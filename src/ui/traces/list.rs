//! The list of turns.

use std::collections::HashMap;

use leptos::{html, prelude::*};
use trace::format;

use super::{
    row::{LABEL_COLUMNS, LabelColumn, TurnRow},
    rows::{Row, Rows},
    toolbar::Toolbar,
};
use crate::{
    calls,
    ui::{
        clock,
        query::{Pairs, Query},
        steps::move_by_keys,
        tasks::latest,
        widgets::{NoTurnsYet, Notice},
    },
};

#[derive(Clone)]
enum Line {
    Group(Option<String>),
    Turn(Row),
}

impl Line {
    fn key(&self) -> String {
        match self {
            Self::Group(id) => format!("group {id:?}"),
            Self::Turn(row) => format!("turn {}", row.read_untracked().id),
        }
    }
}

fn grouped(rows: Vec<Row>) -> Vec<Line> {
    let mut groups: Vec<(Option<String>, Vec<Row>)> = Vec::new();
    for row in rows {
        let id = row.read_untracked().conversation_id.clone();
        match groups.iter_mut().find(|group| group.0 == id) {
            Some(group) => group.1.push(row),
            None => groups.push((id, vec![row])),
        }
    }
    groups
        .into_iter()
        .flat_map(|(id, rows)| [Line::Group(id)].into_iter().chain(rows.into_iter().map(Line::Turn)))
        .collect()
}

#[component]
pub fn TurnList(query: Query, rows: Rows, pairs: Memo<Pairs>) -> impl IntoView {
    let area = NodeRef::<html::Div>::new();
    let is_grouped = query.memo("group");
    let lines = move || match is_grouped.get() {
        Some(_) => grouped(rows.rows.get()),
        None => rows.rows.get().into_iter().map(Line::Turn).collect(),
    };
    let sizes = latest(move || {
        let listed = is_grouped.get().map(|_| rows.rows.get()).unwrap_or_default();
        let ids: Vec<String> = listed.iter().filter_map(|row| row.read_untracked().conversation_id.clone()).collect();
        async move { if ids.is_empty() { HashMap::new() } else { calls::conversation_sizes(ids).await.unwrap_or_default() } }
    });
    let columns = Memo::new(move |_| {
        LABEL_COLUMNS.each_ref().map(|column| rows.rows.read().iter().any(|row| (column.text)(&row.read()).is_some()))
    });
    Effect::new(move || {
        pairs.track();
        area.get_untracked().inspect(|area| area.set_scroll_top(0));
    });
    let line = move |line| {
        match line {
        Line::Turn(turn) => view! { <TurnRow query rows turn=turn.into() columns /> }.into_any(),
        Line::Group(None) => view! { <p class="group">"No conversation"</p> }.into_any(),
        Line::Group(Some(id)) => view! {
            <p class="group">
                "Conversation "
                <a class="code" href=untrack(|| query.with(&[("conversation", &id)]))>{id.clone()}</a>
                <span class="muted">{move || sizes.read().as_ref().and_then(|sizes| sizes.get(&id)).map(|&size| format::count(size, "turn"))}</span>
            </p>
        }
        .into_any(),
    }
    };
    let heading = move |(at, column): (usize, &LabelColumn)| {
        view! { <span class=format!("label-cell {}", column.class) hidden=move || !columns.get()[at]>{column.heading}</span> }
    };
    let is_hovered = StoredValue::new(false);
    let note_reading = move || {
        let is_scrolled = area.get_untracked().is_some_and(|area| area.scroll_top() > 0);
        rows.is_being_read.set_value(is_hovered.get_value() || is_scrolled);
    };
    let hover = move |is_over| {
        is_hovered.set_value(is_over);
        note_reading();
    };
    let new_count = move || rows.waiting.read().as_ref().map_or(0, |page| rows.count_new(page)) as u64;
    let show_new = move |_| {
        rows.show_waiting();
        area.get_untracked().inspect(|area| area.set_scroll_top(0));
    };
    view! {
        <section class="turn-list" aria-label="Turns" data-keys="" on:keydown=move_by_keys>
            <Toolbar query rows />
            <div class="row heading" aria-hidden="true">
                <span class="texts">"Message and answer"</span>
                <span class="failed"></span>
                <span class="agent">"Project and agent"</span>
                {LABEL_COLUMNS.iter().enumerate().map(heading).collect_view()}
                <time>"Started (" {clock::zone(clock::browser_time())} ")"</time>
                <span class="timer">"Duration"</span>
                <span class="tokens">"Tokens"</span>
                <span class="cost">"Cost"</span>
            </div>
            <Show when=move || rows.waiting.read().is_some() && query.get("review").is_none()>
                <button type="button" class="latest" on:click=show_new>{move || format!("Show {}", format::count(new_count(), "new turn"))}</button>
            </Show>
            <div class="scroll" aria-busy=move || rows.scan.is_running().to_string() node_ref=area on:scroll=move |_| note_reading() on:pointerenter=move |_| hover(true) on:pointerleave=move |_| hover(false)>
                <For each=lines key=Line::key children=line />
                <ListState rows pairs />
                <Show when=move || rows.cursor.read().is_some()>
                    <button type="button" class="wide" on:click=move |_| rows.load_more()>"Load more"</button>
                </Show>
            </div>
        </section>
    }
}

/// Says why there are no turns, or no more.
#[component]
fn ListState(rows: Rows, pairs: Memo<Pairs>) -> impl IntoView {
    let loaded = Memo::new(move |_| rows.loaded.get());
    let is_empty = Memo::new(move |_| rows.rows.read().is_empty());
    move || {
        match loaded.get() {
        None => view! { <Notice title="Loading turns…">"If this takes long, check that the server is running."</Notice> }.into_any(),
        Some(Err(error)) => view! {
            <Notice title=error.to_string()>
                <button type="button" on:click=move |_| rows.reload()>"Try again"</button> " " <a href="/traces">"Clear the filters"</a>
            </Notice>
        }
        .into_any(),
        Some(Ok(())) if !is_empty.get() => ().into_any(),
        Some(Ok(())) if pairs.read().is_empty() => view! { <NoTurnsYet /> }.into_any(),
        Some(Ok(())) => view! {
            <Notice title="No turn matches">"Try fewer words, or " <a href="/traces">"clear the filters"</a> "."</Notice>
        }
        .into_any(),
    }
    }
}
