//! Execution stats of a turn or a conversation.

use std::sync::Arc;

use leptos::prelude::*;
use trace::{
    PlanTask, format, links,
    stats::{Part, Standout, Stats},
};

use super::reloading::reloading;
use crate::ui::{
    api::{self, Tasks, settle},
    calls, clock,
    live_turn::LiveTurn,
    query::Query,
    steps::checklist,
    widgets::{dynamic, facts, json_tree, link, notice, span, table},
};

type Loaded = super::reloading::Loaded<(Stats, Option<Vec<PlanTask>>)>;

fn breakdown(caption: &'static str, parts: &[Part]) -> Option<AnyView> {
    let row = |part: &Part| {
        let cells = [
            part.name.clone(),
            format::number(Some(part.api_calls)),
            format::number(Some(part.errors)),
            format::duration(Some(part.runtime_ms)),
            format::tokens(part.input_tokens, part.output_tokens),
            format::spend(part.cost_usd, part.unpriced_calls > 0, part.credits),
        ];
        cells.map(IntoAny::into_any).into()
    };
    (!parts.is_empty()).then(|| {
        table(caption, &["Name", "API calls", "Failed", "Runtime", "Tokens", "Cost"], parts.iter().map(row).collect())
    })
}

fn report(query: Query, stats: Stats, plan: Option<Vec<PlanTask>>) -> AnyView {
    let text = |text: String| Some(text.into_any());
    let step = |step: &Standout, figure: String| {
        (
            link("", query.with(&[("turn", &step.turn_id), ("span", &step.span_id), ("view", "")]), step.name.clone()),
            figure,
        )
            .into_any()
    };
    let unpriced = if stats.cost_incomplete { " (leaves out calls with no known price)" } else { "" };
    let overview = facts(vec![
        ("Status", text(stats.status.as_str().into())),
        ("Error", stats.error.and_then(text)),
        ("Turns", (stats.turns > 1).then(|| stats.turns.to_string().into_any())),
        ("Runtime", text(format::duration(Some(stats.runtime_ms)))),
        ("API calls", text(format::number(Some(stats.api_calls)))),
        ("Tokens", text(format::tokens(stats.input_tokens, stats.output_tokens))),
        ("Cost", text(format!("{}{unpriced}", format::spend(stats.cost_usd, stats.cost_incomplete, stats.credits)))),
        ("Slowest step", stats.slowest.as_ref().map(|it| step(it, format::duration(it.duration_ms)))),
        ("Dearest step", stats.dearest.as_ref().map(|it| step(it, format::spend(it.cost_usd, false, it.credits)))),
        ("Session", stats.session_id.map(|id| span("code", id))),
        ("Environment", stats.environment.and_then(text)),
        ("Finished", stats.finished_at.map(clock::full).and_then(text)),
        (
            "Assets used",
            Some(stats.assets_used.into_iter().take(100).map(|asset| span("pill", asset)).collect_view().into_any()),
        ),
        ("Parameters", stats.params.map(|params| json_tree(Arc::new(params), 1))),
    ]);
    let plan = plan.map(|tasks| view! { <div><h3>"Plan"</h3>{checklist(&tasks)}</div> });
    let tables = [("By agent", &stats.by_agent), ("By model", &stats.by_model), ("By tool", &stats.by_tool)]
        .map(|(caption, parts)| breakdown(caption, &parts[..parts.len().min(200)]));
    view! { <div class="sheet">{overview}{plan}{Vec::from(tables)}<p class="muted small">"Time that overlaps counts once within each figure."</p></div> }.into_any()
}

fn when_loaded(query: Query, loaded: Loaded) -> AnyView {
    dynamic(move || {
        Some(match loaded.get() {
            None => notice("Loading the stats…", ""),
            Some(Err(error)) => notice(error, link("", "/traces".into(), "Back to all turns")),
            Some(Ok((stats, plan))) => untrack(|| report(query, stats, plan)),
        })
    })
}

pub fn of_turn(query: Query, live: LiveTurn) -> AnyView {
    when_loaded(query, reloading(live, async |id| settle(calls::turn_stats(id.into()).await)))
}

pub fn of_conversation(query: Query, id: &str) -> AnyView {
    let (loaded, tasks, path): (Loaded, _, _) =
        (RwSignal::new(None), Tasks::new(), format!("{}/stats", links::conversation(id)));
    Effect::new(move || {
        let path = path.clone();
        tasks.replace(async move { loaded.set(Some(api::get(&path).await.map(|stats| (stats, None)))) });
    });
    view! {
        <section class="steps" aria-label="Conversation stats">
            <div class="bar"><h2>"Conversation stats"</h2><button type="button" class="close" aria-label="Close the stats" on:click=move |_| query.push(&[("view", "")])></button></div>
            <div class="scroll"><div class="inner">{when_loaded(query, loaded)}</div></div>
        </section>
    }
    .into_any()
}
