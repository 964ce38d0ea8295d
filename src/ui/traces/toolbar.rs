//! Above the list: how many turns match, and what can be done with them, or with those that are ticked.

use leptos::prelude::*;
use trace::{TurnFilter, format, score::HELPFUL};

use super::rows::Rows;
use crate::{
    calls,
    ui::{
        query::Query,
        widgets::{Problem, dispatch_once, download, error_of, on_success},
    },
};

const REASONS_SHOWN: usize = 3;

#[component]
pub fn Toolbar(query: Query, rows: Rows) -> impl IntoView {
    let ticked = Memo::new(move |_| rows.ticked.read().len());
    let count = move || match (ticked.get(), rows.total.get()) {
        (0, (total, is_estimate)) => {
            format!("{}{}", if is_estimate { "About " } else { "" }, format::count(total, "turn"))
        }
        (ticked, _) => format!("{} selected", format::number(Some(ticked as u64))),
    };
    let tick_all = move |event| {
        let listed = rows.rows.get_untracked().into_iter().map(|row| row.read_untracked().id.clone());
        rows.ticked.set(listed.filter(|_| event_target_checked(&event)).collect());
    };
    let save = Action::new_local(move |(): &()| {
        let ids: Vec<String> = rows.ticked.get_untracked().into_iter().collect();
        let filter =
            if ids.is_empty() { rows.strict_filter() } else { Ok(TurnFilter { ids, ..TurnFilter::default() }) };
        async move {
            let filters = filter?.to_query();
            Ok((calls::count_tests(filters.clone()).await?, filters))
        }
    });
    on_success(save, move |(_, filters)| download(&format!("/api/v1/tests?{filters}")));
    Effect::new(move || {
        rows.ticked.track();
        rows.filter.track();
        save.clear();
    });
    let saved = move || {
        let ((count, left_out), _) = save.value().get()?.ok()?;
        let reasons: Vec<_> = left_out.iter().take(REASONS_SHOWN).map(String::as_str).collect();
        let rest = (!left_out.is_empty())
            .then(|| format!(" Left out {}, as left-out.txt says: {}", left_out.len(), reasons.join("; ")));
        Some(
            view! { <p class="muted" role="status">{format!("Saved {} in tests.zip.", format::count(count as u64, "test"))} {rest}</p> },
        )
    };
    let opening = move |key: &'static str, value: &'static str| {
        move |_| {
            query.push(&[("turn", ""), ("span", ""), ("compare", ""), ("review", ""), ("trying", ""), (key, value)])
        }
    };
    view! {
        <div class="toolbar" hidden=move || rows.rows.read().is_empty()>
            <input type="checkbox" aria-label="Select all listed turns" prop:checked=move || ticked.get() != 0 prop:indeterminate=move || (1..rows.rows.read().len()).contains(&ticked.get()) on:change=tick_all />
            <span class="count" role="status">{count}</span>
            <button type="button" class="text" hidden=move || ticked.get() != 0 || query.get("review").is_some() title="Score the unscored turns by keyboard" on:click=opening("review", HELPFUL)>"Review"</button>
            <button type="button" class="text" on:click=move |event| if event.detail() <= 1 { dispatch_once(save, ()) }>{move || if save.pending().get() { "Saving…" } else { "Save as tests" }}</button>
            <button type="button" class="text" on:click=opening("trying", "true")>"Try a prompt"</button>
            {saved}
            <Problem error=error_of(save) />
            {move || rows.warnings.get().into_iter().map(|warning| view! { <p class="warning">{warning}</p> }).collect_view()}
        </div>
    }
}
