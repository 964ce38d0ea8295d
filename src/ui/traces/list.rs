//! The list of turns.

use std::sync::Arc;

use leptos::{html, prelude::*};
use trace::{Turn, format, shorten};

use super::rows::{Row, Rows};
use crate::ui::{
    clock,
    query::{Pairs, Query},
    shared::use_shared,
    steps::move_by_keys,
    widgets::{NoTurnsYet, Notice, StatusMark, Timer, Timing, status_word},
};

/// The value of `compare` while the second turn is being chosen.
pub const PICKING: &str = "?";

#[derive(Clone)]
enum Line {
    Group(Option<String>, usize),
    Turn(Row),
}

impl Line {
    fn key(&self) -> String {
        match self {
            Self::Group(id, count) => format!("group {count} {id:?}"),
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
        .flat_map(|(id, rows)| [Line::Group(id, rows.len())].into_iter().chain(rows.into_iter().map(Line::Turn)))
        .collect()
}

/// Marks each search word where it occurs.
#[component]
fn Highlighted(text: String, words: String) -> impl IntoView {
    let words: Vec<String> = words
        .split(|c: char| c.is_ascii() && !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(str::to_lowercase)
        .collect();
    let (mut pieces, mut plain, mut at) = (Vec::new(), 0, 0);
    while let Some(c) = text[at..].chars().next() {
        let found = words.iter().find_map(|word| text.get(at..at + word.len()).filter(|it| it.to_lowercase() == *word));
        if let Some(found) = found {
            pieces.push(view! { {text[plain..at].to_owned()}<mark>{found.to_owned()}</mark> });
            plain = at + found.len();
        }
        at += found.map_or(c.len_utf8(), str::len);
    }
    (pieces, text[plain..].to_owned())
}

#[component]
fn TurnRow(query: Query, turn: Signal<Arc<Turn>>) -> impl IntoView {
    let id = StoredValue::new(turn.read_untracked().id.clone());
    let now = use_shared().now;
    let target = move || match query.get("compare").as_deref() {
        Some(PICKING) => query.with(&[("compare", &id.read_value()), ("span", "")]),
        _ => query.with(&[("turn", &id.read_value()), ("span", ""), ("compare", "")]),
    };
    let is_open = move || {
        ["turn", "compare"].iter().any(|key| query.get(key).as_ref() == Some(&*id.read_value())).then_some("true")
    };
    let texts = Memo::new(move |_| {
        let turn = turn.read();
        let is_in_title =
            turn.snippet.as_ref().is_some_and(|snippet| turn.title().starts_with(snippet.trim_end_matches('…')));
        let second = turn.snippet.clone().filter(|_| !is_in_title).or(turn.error.clone()).or(turn.final_text.clone());
        (
            shorten(turn.title(), 200),
            shorten(&second.unwrap_or_default().trim().split("\n\n").next().unwrap_or_default().replace("**", ""), 200),
            query.get("q").unwrap_or_default(),
        )
    });
    let text = move || {
        let (title, second_line, words) = texts.get();
        view! {
            <span class="name">
                {turn.read().forked_from.is_some().then(|| view! { <span class="pill">"fork"</span> " " })}
                <Highlighted text=title words=words.clone() />
            </span>
            <span class="muted"><Highlighted text=second_line words /></span>
        }
    };
    let failed =
        move || Some(turn.read().error_count).filter(|&count| count > 0).map(|count| format!("{count} failed"));
    view! {
        <a class="row stop" href=target aria-current=is_open data-turn=id.get_value() data-status=move || turn.read().status.as_str()>
            <StatusMark word=Signal::derive(move || turn.with(|turn| status_word(turn.status, turn.stale))) />
            <span class="texts">{text}</span>
            <span class="failed">{failed}</span>
            <span class="agent">{move || turn.with(|turn| turn.agents.first().or(turn.project.as_ref()).cloned())}</span>
            <time title=move || clock::full(turn.read().started_at)>{move || clock::brief(turn.read().started_at, now.get_untracked())}</time>
            <Timer timing=Signal::derive(move || Timing::of_turn(&turn.read())) />
            <span class="tokens">{move || turn.with(|turn| format::tokens(turn.input_tokens, turn.output_tokens))}</span>
            <span class="cost" title=move || format::exact_usd(turn.read().cost_usd)>{move || format::turn_spend(&turn.read())}</span>
        </a>
    }
}

#[component]
pub fn TurnList(query: Query, rows: Rows, pairs: Memo<Pairs>) -> impl IntoView {
    let area = NodeRef::<html::Div>::new();
    let is_grouped = query.memo("group");
    let lines = move || match is_grouped.get() {
        Some(_) => grouped(rows.rows.get()),
        None => rows.rows.get().into_iter().map(Line::Turn).collect(),
    };
    let line = move |line| match line {
        Line::Turn(turn) => view! { <TurnRow query turn=turn.into() /> }.into_any(),
        Line::Group(None, _) => view! { <p class="group">"No conversation"</p> }.into_any(),
        Line::Group(Some(id), count) => view! {
            <p class="group">
                "Conversation "
                <a class="code" href=untrack(|| query.with(&[("conversation", &id)]))>{id.clone()}</a>
                <span class="muted">{format::count(count as u64, "turn")}</span>
            </p>
        }
        .into_any(),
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
            <div class="row heading" aria-hidden="true">
                <span></span>
                <span>"Message and answer"</span>
                <span class="failed"></span>
                <span class="agent">"Agent"</span>
                <time>"Started (" {clock::zone(clock::browser_time())} ")"</time>
                <span class="timer">"Duration"</span>
                <span class="tokens">"Tokens"</span>
                <span class="cost">"Cost"</span>
            </div>
            <Show when=move || rows.waiting.read().is_some()>
                <button type="button" class="latest" on:click=show_new>{move || format!("Show {}", format::count(new_count(), "new turn"))}</button>
            </Show>
            <div class="scroll" node_ref=area on:scroll=move |_| note_reading() on:pointerenter=move |_| hover(true) on:pointerleave=move |_| hover(false)>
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
