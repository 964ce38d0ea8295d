//! One turn in the list.

use std::sync::Arc;

use leptos::prelude::*;
use trace::{Turn, format, search_box, shorten};

use super::rows::Rows;
use crate::ui::{
    clock,
    query::Query,
    scores::in_brief,
    shared::use_shared,
    widgets::{Highlighted, StatusMark, Timer, Timing, status_word},
};

/// The value of `compare` while the second turn is being chosen.
pub const PICKING: &str = "?";

const SCORES_SHOWN: usize = 2;

pub struct LabelColumn {
    pub class: &'static str,
    pub heading: &'static str,
    pub text: fn(&Turn) -> Option<String>,
}

/// Each shows only while a listed turn has something for it.
pub const LABEL_COLUMNS: [LabelColumn; 4] = [
    LabelColumn { class: "release", heading: "Release", text: |turn| turn.release.clone() },
    LabelColumn { class: "user", heading: "User", text: |turn| turn.user_id.clone() },
    LabelColumn { class: "version", heading: "Prompt", text: |turn| turn.prompt.clone() },
    LabelColumn { class: "tags", heading: "Tags and metadata", text: tags_and_metadata },
];

fn tags_and_metadata(turn: &Turn) -> Option<String> {
    let word = |(key, value): (String, String)| match key.strip_prefix("meta.") {
        Some(name) => Some(format!("{name}: {value}")),
        None => (key == "tag").then_some(value),
    };
    let words: Vec<String> = turn.labels().into_iter().filter_map(word).collect();
    (!words.is_empty()).then(|| shorten(&words.join(", "), 300))
}

/// Each with its class.
fn marks(turn: &Turn) -> Vec<(&'static str, String)> {
    let kind = if turn.test_run.is_some() { Some("test") } else { turn.forked_from.as_ref().map(|_| "fork") };
    let flags = turn.flags.iter().map(|flag| ("flag", flag.in_words().into()));
    let scores = turn.scores.iter().rev().take(SCORES_SHOWN).map(|score| ("pill", shorten(&in_brief(score), 24)));
    kind.map(|kind| ("pill", kind.into())).into_iter().chain(flags).chain(scores).collect()
}

fn second_line(turn: &Turn) -> String {
    let is_in_title =
        turn.snippet.as_ref().is_some_and(|snippet| turn.title().starts_with(snippet.trim_end_matches('…')));
    let text = turn.snippet.as_ref().filter(|_| !is_in_title).or(turn.error.as_ref()).or(turn.final_text.as_ref());
    shorten(&text.and_then(|text| text.trim().split("\n\n").next()).unwrap_or_default().replace("**", ""), 200)
}

fn source(turn: &Turn) -> String {
    let agent = turn.agents.first().filter(|agent| Some(*agent) != turn.project.as_ref());
    format::known([turn.project.as_ref(), agent].into_iter().flatten().cloned(), " · ")
}

/// `columns` says which of the label columns show.
#[component]
pub fn TurnRow(query: Query, rows: Rows, turn: Signal<Arc<Turn>>, columns: Memo<[bool; 4]>) -> impl IntoView {
    let id = StoredValue::new(turn.read_untracked().id.clone());
    let now = use_shared().now;
    let target = move || match query.get("compare").as_deref() {
        Some(PICKING) => query.with(&[("compare", &id.read_value()), ("span", "")]),
        _ => query.with(&[("turn", &id.read_value()), ("span", ""), ("compare", ""), ("replay", ""), ("trying", "")]),
    };
    let is_open = move || {
        ["turn", "compare"].iter().any(|key| query.get(key).as_ref() == Some(&*id.read_value())).then_some("true")
    };
    let texts = Memo::new(move |_| {
        let mut sought = query.pairs();
        sought.retain(|(key, _)| key != "without");
        turn.with(|turn| {
            (marks(turn), shorten(turn.title(), 200), second_line(turn), search_box::from_filters(&sought))
        })
    });
    let text = move || {
        let (marks, title, second_line, words) = texts.get();
        view! {
            <span class="first-line">
                <span class="name"><Highlighted text=title words=words.clone() /></span>
                {marks.into_iter().map(|(class, text)| view! { <span class=class>{text}</span> }).collect_view()}
            </span>
            <span class="muted"><Highlighted text=second_line words /></span>
        }
    };
    let label = move |(at, column): (usize, &'static LabelColumn)| {
        let text = Memo::new(move |_| (column.text)(&turn.read()));
        view! { <span class=format!("label-cell {}", column.class) hidden=move || !columns.get()[at] title=text>{text}</span> }
    };
    let tick = move |event| match event_target_checked(&event) {
        true => _ = rows.ticked.write().insert(id.get_value()),
        false => _ = rows.ticked.write().remove(&*id.read_value()),
    };
    let failed =
        move || Some(turn.read().error_count).filter(|&count| count > 0).map(|count| format!("{count} failed"));
    let known = |figure: String| format::known([figure], "");
    view! {
        <div class="line-of-list">
            <input type="checkbox" aria-label=move || format!("Select {}", shorten(turn.read().title(), 60)) prop:checked=move || rows.ticked.read().contains(&*id.read_value()) on:change=tick />
            <a class="row stop" href=target aria-current=is_open data-turn=id.get_value() data-status=move || turn.read().status.as_str()>
                <StatusMark word=Signal::derive(move || turn.with(|turn| status_word(turn.status, turn.stale))) />
                <span class="texts">{text}</span>
                <span class="failed">{failed}</span>
                <span class="agent">{move || source(&turn.read())}</span>
                {LABEL_COLUMNS.iter().enumerate().map(label).collect_view()}
                <time title=move || clock::full(turn.read().started_at)>{move || clock::brief(turn.read().started_at, now.get_untracked())}</time>
                <Timer timing=Signal::derive(move || Timing::of_turn(&turn.read())) />
                <span class="tokens">{move || known(turn.with(|turn| format::tokens(turn.input_tokens, turn.output_tokens)))}</span>
                <span class="cost" title=move || format::exact_usd(turn.read().cost_usd)>{move || known(format::turn_spend(&turn.read()))}</span>
            </a>
        </div>
    }
}
