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
    widgets::{button, dynamic, link, notice, span, status_mark, status_word, timer, when},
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
fn highlighted(text: &str, words: &str) -> AnyView {
    let words: Vec<String> = words
        .split(|c: char| c.is_ascii() && !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(str::to_lowercase)
        .collect();
    let (mut pieces, mut plain, mut at) = (Vec::new(), 0, 0);
    while let Some(c) = text[at..].chars().next() {
        let found = words.iter().find_map(|word| text.get(at..at + word.len()).filter(|it| it.to_lowercase() == *word));
        if let Some(found) = found {
            pieces.push(view! { {text[plain..at].to_owned()}<mark>{found.to_owned()}</mark> }.into_any());
            plain = at + found.len();
        }
        at += found.map_or(c.len_utf8(), str::len);
    }
    (pieces, text[plain..].to_owned()).into_any()
}

fn row(query: Query, turn: Signal<Arc<Turn>>) -> AnyView {
    let (id, now) = (StoredValue::new(turn.read_untracked().id.clone()), use_shared().now);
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
        texts.with(|(first, second, words)| Some(view! { <span class="name">{highlighted(first, words)}</span><span class="muted">{highlighted(second, words)}</span> }.into_any()))
    };
    let failed =
        move || Some(turn.read().error_count).filter(|&count| count > 0).map(|count| format!("{count} failed"));
    view! {
        <a class="row stop" href=target aria-current=is_open data-turn=id.get_value() data-status=move || turn.read().status.as_str()>
            {status_mark(Signal::derive(move || turn.with(|turn| status_word(turn.status, turn.stale))))}
            <span class="texts">{dynamic(text)}</span>
            <span class="failed">{failed}</span>
            <span class="agent">{move || turn.with(|turn| turn.agents.first().or(turn.project.as_ref()).cloned())}</span>
            <time title=move || clock::full(turn.read().started_at)>{move || clock::brief(turn.read().started_at, now.get_untracked())}</time>
            {timer(Signal::derive(move || turn.with(|turn| (turn.status, turn.started_at, turn.duration_ms))))}
            <span class="tokens">{move || turn.with(|turn| format::tokens(turn.input_tokens, turn.output_tokens))}</span>
            <span class="cost">{move || format::turn_spend(&turn.read())}</span>
        </a>
    }
    .into_any()
}

pub fn list(query: Query, rows: Rows, pairs: Memo<Pairs>) -> AnyView {
    let (area, is_grouped, zone, now) =
        (NodeRef::<html::Div>::new(), query.memo("group"), RwSignal::new(String::new()), use_shared().now);
    Effect::new(move || zone.set(clock::zone(now.get_untracked())));
    let lines = move || {
        if is_grouped.read().is_some() {
            grouped(rows.rows.get())
        } else {
            rows.rows.get().into_iter().map(Line::Turn).collect()
        }
    };
    let line = move |line| match line {
        Line::Turn(turn) => row(query, turn.into()),
        Line::Group(None, _) => view! { <p class="group">"No conversation"</p> }.into_any(),
        Line::Group(Some(id), count) => {
            let target = untrack(|| query.with(&[("conversation", &id)]));
            view! { <p class="group">"Conversation "{link("code", target, id)}{span("muted", format::count(count as u64, "turn"))}</p> }.into_any()
        }
    };
    let state = Memo::new(move |_| (rows.loaded.get(), rows.rows.read().is_empty(), pairs.read().is_empty()));
    let message = move || match state.get() {
        (None, ..) => Some(notice("Loading turns…", "If this takes long, check that the server is running.")),
        (Some(Err(error)), ..) => Some(notice(
            error,
            (button("", "Try again", move || rows.reload()), " ", link("", "/traces".into(), "Clear the filters")),
        )),
        (_, true, true) => Some(notice(
            "No turns yet",
            (link("", "/".into(), "Chat with an agent"), " or ", link("", "/connect".into(), "connect your own"), "."),
        )),
        (_, true, false) => Some(notice(
            "No turn matches",
            ("Try fewer words, or ", link("", "/traces".into(), "clear the filters"), "."),
        )),
        _ => None,
    };
    let is_hovered = StoredValue::new(false);
    let note_reading = move || {
        rows.is_being_read
            .set_value(is_hovered.get_value() || area.get_untracked().is_some_and(|area| area.scroll_top() > 0))
    };
    let hover = move |is_over| {
        is_hovered.set_value(is_over);
        note_reading();
    };
    let show_new = move || {
        let label = Signal::derive(move || {
            format!(
                "Show {}",
                format::count(rows.waiting.read().as_ref().map_or(0, |page| rows.count_new(page)) as u64, "new turn")
            )
        });
        button("latest", label, move || {
            rows.show_waiting();
            area.get_untracked().inspect(|area| area.set_scroll_top(0));
        })
    };
    view! {
        <section class="turn-list" aria-label="Turns" data-keys="" on:keydown=move_by_keys>
            <div class="row heading" aria-hidden="true">
                <span></span><span>"Message and answer"</span><span class="failed"></span><span class="agent">"Agent"</span>
                <time>"Started ("{zone}")"</time><span class="timer">"Duration"</span><span class="tokens">"Tokens"</span><span class="cost">"Cost"</span>
            </div>
            {when(move || rows.waiting.read().is_some(), show_new)}
            <div class="scroll" node_ref=area on:scroll=move |_| note_reading() on:pointerenter=move |_| hover(true) on:pointerleave=move |_| hover(false)>
                <For each=lines key=Line::key children=line />
                {dynamic(message)}
                {when(move || rows.cursor.read().is_some(), move || button("wide", "Load more", move || rows.load_more()))}
            </div>
        </section>
    }
    .into_any()
}
