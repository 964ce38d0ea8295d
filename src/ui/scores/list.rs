//! The scores and notes of a turn, or of one of its steps.

use std::sync::Arc;

use leptos::prelude::*;
use trace::{Score, Turn, format, links, score::HELPFUL, shorten};

use crate::ui::{
    api, clock,
    query::Query,
    settings::use_settings,
    widgets::{LongText, Problem, dispatch_once, error_of},
};

/// Its name and value, such as "helpful: no".
pub fn in_brief(score: &Score) -> String {
    let name = shorten(&score.name, 200);
    match score.value_text().as_deref() {
        None => name,
        Some("1") if name == HELPFUL => format!("{name}: yes"),
        Some("0") if name == HELPFUL => format!("{name}: no"),
        Some(value) => format!("{name}: {value}"),
    }
}

pub(super) fn remove(turn_id: &str, score_id: &str) -> impl Future<Output = api::Result<()>> + use<> {
    let path = format!("{}/scores/{}", links::turn(turn_id), links::encode(score_id));
    async move { api::delete(&path).await }
}

/// With no `span_id`, all of the turn's, its steps' too.
#[component]
pub fn ScoreList(turn: Signal<Arc<Turn>>, #[prop(optional)] span_id: Option<String>) -> impl IntoView {
    let (query, me) = (expect_context::<Query>(), use_settings().user_id);
    let is_of_step = span_id.is_some();
    let scores = Memo::new(move |_| {
        turn.read().scores.iter().filter(|score| !is_of_step || score.span_id == span_id).cloned().collect::<Vec<_>>()
    });
    let removal = Action::new_local(move |id: &String| remove(&turn.read_untracked().id, id));
    let row = move |score: Score| {
        let brief = in_brief(&score);
        let author = score.author.map(|author| if author == me.get_untracked() { "you".into() } else { author });
        let about = format::known([author.unwrap_or_default(), format::usd(score.cost_usd)], " · ");
        let to_step = score.span_id.filter(|_| !is_of_step).map(|id| {
            view! { <a href=move || query.with(&[("turn", &turn.read_untracked().id), ("span", &id)])>"on a step"</a> }
        });
        view! {
            <li>
                <p class="score-head">
                    <span class="name">{brief.clone()}</span>
                    <span class="muted" title=clock::full(score.at)>{about}</span>
                    {to_step}
                    <button type="button" class="text" aria-label=format!("Remove the score {brief}") on:click=move |_| dispatch_once(removal, score.id.clone())>"Remove"</button>
                </p>
                {score.comment.map(|text| view! { <p class="comment"><LongText text first_bytes=600 /></p> })}
            </li>
        }
    };
    view! {
        <Show when=move || !scores.read().is_empty()>
            <ul class="scores" aria-label="Scores">{move || scores.get().into_iter().map(row).collect_view()}</ul>
        </Show>
        <Problem error=error_of(removal) />
    }
}
