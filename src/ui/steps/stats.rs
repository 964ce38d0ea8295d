//! Execution stats of a turn or a conversation.

use std::sync::Arc;

use leptos::prelude::*;
use trace::{
    PlanTask, Turn, format, links,
    stats::{Part, Standout, Stats},
};

use super::{bodies::Checklist, revision::paced_revision};
use crate::{
    calls,
    ui::{
        api, clock,
        query::Query,
        widgets::{CopyButton, Fact, JsonTree, Loaded, Table},
    },
};

const MOST_ROWS: usize = 200;
const MOST_ASSETS: usize = 100;

fn back_link() -> impl IntoView {
    view! { <a href="/traces">"Back to all turns"</a> }
}

#[component]
pub fn TurnStats(turn: Signal<Arc<Turn>>) -> impl IntoView {
    let query = expect_context::<Query>();
    let revision = paced_revision(turn);
    let resource = LocalResource::new(move || {
        revision.get();
        calls::turn_stats(turn.read_untracked().id.clone())
    });
    view! { <Loaded resource waiting="Loading the stats…" escape=back_link children=move |(stats, plan)| view! { <Report query stats plan /> } /> }
}

#[component]
pub fn ConversationStats(query: Query, id: String) -> impl IntoView {
    let resource = LocalResource::new(move || {
        let path = format!("{}/stats", links::conversation(&id));
        async move { api::get::<Stats>(&path).await }
    });
    view! {
        <section class="steps" aria-label="Conversation stats">
            <div class="bar">
                <h2>"Conversation stats"</h2>
                <button type="button" class="close" aria-label="Close the stats" on:click=move |_| query.push(&[("view", "")])></button>
            </div>
            <div class="scroll">
                <div class="inner">
                    <Loaded resource waiting="Loading the stats…" escape=back_link let:stats>
                        <Report query stats plan=None />
                    </Loaded>
                </div>
            </div>
        </section>
    }
}

#[component]
fn Report(query: Query, stats: Stats, plan: Option<Vec<PlanTask>>) -> impl IntoView {
    let has_several_agents = stats.by_agent.len() > 1;
    let step = |step: &Standout, figure: String| {
        let (turn_id, span_id) = (step.turn_id.clone(), step.span_id.clone());
        let target = move || query.with(&[("turn", &turn_id), ("span", &span_id), ("view", "")]);
        view! { <a href=target>{format::known([step.agent.clone().filter(|agent| has_several_agents && *agent != step.name).unwrap_or_default(), step.name.clone()], " · ")}</a> {figure} }
    };
    let unpriced = if stats.cost_incomplete { " (leaves out calls with no known price)" } else { "" };
    let known = |figure: String| Some(figure).filter(|figure| !figure.starts_with(format::UNKNOWN));
    let cost = format!("{}{unpriced}", format::spend(stats.cost_usd, stats.cost_incomplete, stats.credits));
    let assets =
        stats.assets_used.into_iter().take(MOST_ASSETS).map(|asset| view! { <span class="pill">{asset}</span> });
    view! {
        <div class="sheet">
            <dl class="facts">
                <Fact name="Status" value=Some(stats.status.as_str().to_owned()) />
                <Fact name="Error" value=stats.error />
                <Fact name="Turns" value=(stats.turns > 1).then(|| stats.turns.to_string()) />
                <Fact name="Runtime" value=known(format::duration(Some(stats.runtime_ms))) />
                <Fact name="API calls" value=Some(format::number(Some(stats.api_calls))) />
                <Fact name="Tokens" value=known(format::tokens(stats.input_tokens, stats.output_tokens)) />
                <Fact name="Cost" value=known(cost) />
                <Fact name="Slowest step" value=stats.slowest.as_ref().map(|it| step(it, format::duration(it.duration_ms))) />
                <Fact name="Dearest step" value=stats.dearest.as_ref().map(|it| step(it, format::spend(it.cost_usd, false, it.credits))) />
                <Fact name="Session" value=stats.session_id.map(|id| view! { <span class="code">{id.clone()}</span> <CopyButton what="session id" text=id /> }) />
                <Fact name="Environment" value=stats.environment />
                <Fact name="Finished" value=stats.finished_at.map(clock::full) />
                <Fact name="Assets used" value=Some(assets.collect_view()) />
                <Fact name="Parameters" value=stats.params.map(|params| view! { <JsonTree value=Arc::new(params) open_depth=1 /> }) />
            </dl>
            {plan.map(|tasks| view! { <div><h3>"Plan"</h3><Checklist tasks /></div> })}
            <Breakdown caption="By agent" parts=stats.by_agent />
            <Breakdown caption="By model" parts=stats.by_model />
            <Breakdown caption="By tool" parts=stats.by_tool />
            <p class="muted small">"Time that overlaps counts once within each figure."</p>
        </div>
    }
}

#[component]
fn Breakdown(caption: &'static str, parts: Vec<Part>) -> impl IntoView {
    let row = |part: Part| {
        view! {
            <tr>
                <td>{part.name}</td>
                <td>{format::number(Some(part.api_calls))}</td>
                <td>{format::number(Some(part.errors))}</td>
                <td>{format::duration(Some(part.runtime_ms))}</td>
                <td>{format::tokens(part.input_tokens, part.output_tokens)}</td>
                <td>{format::spend(part.cost_usd, part.unpriced_calls != 0, part.credits)}</td>
            </tr>
        }
    };
    (!parts.is_empty()).then(|| {
        view! {
            <Table caption columns=&["Name", "API calls", "Failed", "Runtime", "Tokens", "Cost"]>
                {parts.into_iter().take(MOST_ROWS).map(row).collect_view()}
            </Table>
        }
    })
}
