//! One span as a card: a heading that selects it, a body by kind, and the cards below it.

use std::{collections::BTreeSet, sync::Arc};

use leptos::{html, prelude::*};
use trace::{Kind, Origin, Span, Status, format, outline::Item};

use super::{
    bodies::Body,
    breakpoint::Breakpoint,
    decision::{Abandoned, Decision},
    labels::StepSigns,
    output::compact,
    spend::spend_within,
    tree::Tree,
};
use crate::ui::widgets::{SENT_BACK, StatusMark, Timer, Timing, closest, has_selection, span_word};

fn title(it: &Span, kind: Kind) -> String {
    match kind {
        Kind::Message => String::new(),
        Kind::Llm => it.model.clone().unwrap_or_else(|| it.name.clone()),
        _ if it.name.is_empty() => it.id.clone(),
        _ => it.name.clone(),
    }
}

/// What stands beside the name.
fn aside(it: &Span, kind: Kind) -> String {
    match kind {
        Kind::Tool | Kind::Knowledge => it.input_preview.as_ref().map(compact).unwrap_or_default(),
        Kind::Llm => it.usage.map_or_else(String::new, |usage| {
            let part = |tokens: Option<u64>, side, cost| {
                tokens.map(|_| format::known([format!("{} {side}", format::number(tokens)), format::usd(cost)], " "))
            };
            let sides = [
                part(usage.input_tokens, "in", it.input_cost_usd),
                part(usage.output_tokens, "out", it.output_cost_usd),
            ];
            format::known(sides.into_iter().flatten(), " · ")
        }),
        _ => String::new(),
    }
}

fn exact_sides(it: &Span) -> Option<String> {
    Some(format!("in {} · out {}", format::exact_usd(it.input_cost_usd)?, format::exact_usd(it.output_cost_usd)?))
}

fn spend(tree: Tree, at: usize, span: &Span, kind: Kind) -> Option<String> {
    let has_own = span.cost_usd.or(span.credits).is_some() || span.usage.is_some();
    match kind {
        _ if span.reused || kind == Kind::Message || span.may_be_root() && kind != Kind::Llm => None,
        _ if span.cost_usd.is_none() && span.credits == Some(0.0) => None,
        _ if has_own => Some(format::spend(span.cost_usd, false, span.credits)),
        Kind::Agent | Kind::Plan | Kind::Review => {
            spend_within(tree, &[at]).map(|figures| format::known(figures, " · "))
        }
        _ => None,
    }
}

/// The task that a member has and the tools that it used, or the task and the member that a review is of.
fn part_in_team(tree: Tree, at: usize) -> Option<String> {
    let team = tree.team.read();
    let (task, attempt) = team.as_ref()?.try_of(at)?;
    let member = tree.live().cell(attempt.member).span.read_untracked().name.clone();
    if attempt.member != at {
        return Some(format!("task {task}, by {member}"));
    }
    let tools: BTreeSet<String> = tree
        .spans_below(Item::Span(at))
        .into_iter()
        .filter(|it| it.kind.is_tool_call())
        .map(|it| it.name.clone())
        .collect();
    Some(format::known([format!("task {task}"), format::known(tools, ", ")], " · "))
}

fn notes(span: &Span) -> Vec<String> {
    let flags = [(span.reused, "reused"), (span.stale, "stale")].into_iter().filter(|(is_set, _)| *is_set);
    span.note.iter().cloned().chain(flags.map(|(_, word)| word.into())).collect()
}

/// `kind` is the span's, except for a model call that stands in for its reply. `children` are the cards below it.
#[component]
pub fn Card(tree: Tree, item: Item, at: usize, kind: Kind, children: ChildrenFn) -> impl IntoView {
    let head = NodeRef::<html::Div>::new();
    let span = Signal::<Arc<Span>>::from(tree.live().cell(at).span);
    let turn = tree.live().turn.get_untracked();
    let origin = turn.origin;
    let is_open = tree.is_open(item);
    let is_selected = if item == Item::Span(at) { tree.reveal(at, head) } else { Memo::new(|_| false) };
    let has_children = Memo::new(move |_| !tree.outline.read().children(item).is_empty());
    let is_root = span.read_untracked().may_be_root();
    let is_plain = matches!(kind, Kind::Handler | Kind::Llm | Kind::Other)
        || is_root && matches!(kind, Kind::Agent | Kind::Trigger);
    let name = Memo::new(move |_| title(&span.read(), kind));

    // The first click shows a step's details, and the next one folds it.
    let activate = move |_| {
        let was_selected = is_selected.get_untracked();
        if was_selected || !is_open.get_untracked() {
            tree.toggle(item);
        }
        if !was_selected {
            tree.select(at);
        }
    };
    let on_click = move |event: web_sys::MouseEvent| {
        if closest(&event, "button, a, label, .decision").is_none() && !has_selection() {
            tree.select(at);
        }
    };
    let error = move || {
        let error = span.read().error_preview.clone()?;
        // A parent repeats the error of the step that caused it.
        let is_repeat = has_children.get() && !is_root && span.read().status == Status::Error && kind != Kind::Agent;
        (!is_repeat && item == Item::Span(at)).then(|| view! { <p class="error-text">{error}</p> })
    };
    let awaits_decision = move || {
        span.read().status == Status::Paused && tree.live().with_spans(|spans| span.read().awaits_decision(spans))
    };
    let fold_label =
        move || format!("{} {} {}", if is_open.get() { "Collapse" } else { "Expand" }, kind.label(), name.get());
    // A team's card says what came of it even while its steps are closed.
    let is_summed_up = Memo::new(move |_| tree.is_summed_up(item));
    let part = Memo::new(move |_| matches!(kind, Kind::Agent | Kind::Review).then(|| part_in_team(tree, at)).flatten());
    let word = Memo::new(move |_| span_word(&span.read()));
    let timing = Signal::derive(move || Timing::of_span(&span.read()));
    let label = move || {
        if kind == Kind::Other && has_children.get() && !tree.panel.is_raw.get() { "Group" } else { kind.label() }
    };
    // Each run of a program that is only watched is another conversation, so its breakpoints are for all.
    let conversation_id = turn.conversation_id.clone().filter(|_| origin.is_own());
    let can_pause = kind.is_tool_call() && (origin == Origin::BuiltIn || span.read_untracked().proxied);
    view! {
        <div
            class="card"
            class:plain=is_plain
            class:root=is_root
            class:selected=is_selected
            class:reused=move || span.read().reused
            class:sent-back=move || word.get() == SENT_BACK
            class:summed=move || is_summed_up.get() && !is_open.get()
            data-kind=kind.as_str()
            data-status=move || span.read().status.as_str()
            data-span=span.read_untracked().id.clone()
        >
            <div class="own" on:click=on_click>
                <div class="head" node_ref=head>
                    <Show when=move || has_children.get() || !is_plain>
                        <button type="button" class="caret" aria-label=fold_label aria-expanded=move || is_open.get().to_string() on:click=move |_| tree.toggle(item)></button>
                    </Show>
                    <button type="button" class="main stop" on:click=activate>
                        <span class="kind">{label}</span>
                        <span class="name">{name}</span>
                        <span class="aside" title=move || exact_sides(&span.read()) class:code=kind.is_tool_call()>{move || part.get().unwrap_or_else(|| aside(&span.read(), kind))}</span>
                        {move || notes(&span.read()).into_iter().map(|note| view! { <span class="pill">{note}</span> }).collect_view()}
                    </button>
                    {can_pause.then(|| view! { <Breakpoint tool=name conversation_id /> })}
                    <span class="meta">
                        <span class="spend" title=move || format::exact_usd(span.read().cost_usd)>{move || spend(tree, at, &span.read(), kind).map(|text| timing.get().after(text))}</span>
                        <Timer timing />
                        <StatusMark word />
                    </span>
                </div>
                {(item == Item::Span(at)).then(|| view! { <StepSigns turn=tree.live().turn.into() span_id=span.read_untracked().id.clone() /> })}
                <Show when=move || is_open.get() || is_summed_up.get()>
                    <div class="body">
                        <Body tree at kind has_children />
                        {error}
                    </div>
                </Show>
                <Show when=awaits_decision>
                    <Decision cell=tree.live().cell(at) origin focus_after=".stop" />
                </Show>
                <Show when=move || kind.is_tool_call() && span.with(|span| span.stale && span.pause.is_some())>
                    <Abandoned turn_id=tree.live().id.to_string() />
                </Show>
            </div>
            <Show when=move || is_open.get() && has_children.get()>{children()}</Show>
        </div>
    }
}
