//! One span as a card: a heading that selects it, a body by kind, and the cards below it.

use std::sync::Arc;

use leptos::{html, prelude::*};
use trace::{Kind, Origin, Span, Status, format, ledger::Ledger, outline::Item};

use super::{bodies, decision::decision, turn::Tree};
use crate::ui::{
    api::{Attempt, settle},
    calls,
    shared::use_shared,
    widgets::{closest, has_selection, span, status_mark, status_word, timer, when},
};

/// The sum is redone at every update, so a member with more steps has it in Stats alone.
const MOST_SUMMED: usize = 1_000;

pub fn kind_label(kind: Kind) -> &'static str {
    match kind {
        Kind::Handler => "Handler",
        Kind::Trigger => "Trigger",
        Kind::Agent => "Agent",
        Kind::Iteration => "Iteration",
        Kind::Llm => "Model",
        Kind::Tool => "Tool",
        Kind::Knowledge => "Knowledge",
        Kind::Message => "Message",
        Kind::State => "State",
        Kind::Reasoning => "Reasoning",
        Kind::Plan => "Plan",
        Kind::Review => "Review",
        Kind::Other => "Span",
    }
}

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
        Kind::Tool | Kind::Knowledge => it.input_preview.as_ref().map(bodies::compact).unwrap_or_default(),
        Kind::Llm => it.usage.map_or_else(String::new, |usage| {
            let part = |tokens, side, cost: Option<f64>| {
                format!(
                    "{} {side}{}",
                    format::number(tokens),
                    cost.map(|_| format!(" {}", format::usd(cost))).unwrap_or_default()
                )
            };
            format!(
                "{} · {}",
                part(usage.input_tokens, "in", it.input_cost_usd),
                part(usage.output_tokens, "out", it.output_cost_usd)
            )
        }),
        _ => String::new(),
    }
}

/// The tokens and cost of all that a team member did.
fn spend_within(tree: Tree, item: Item) -> Option<String> {
    let rows = Some(tree.outline.read().rows(item)).filter(|rows| rows.len() <= MOST_SUMMED)?;
    let totals = tree.live().with_spans(|spans| {
        let within = rows.iter().filter_map(|(row, _)| if let Item::Span(at) = row { spans.get(*at) } else { None });
        *Ledger::new(within).totals()
    });
    let (input, output) = (totals.input_tokens.count(), totals.output_tokens.count());
    let spend = format::spend(totals.cost.money(), totals.unpriced > 0, totals.credits.money());
    input.or(output).map(|_| format!("{} · {spend}", format::tokens(input, output)))
}

fn breakpoint(tool: Memo<String>) -> AnyView {
    let (shared, attempt) = (use_shared(), Attempt::new());
    let is_set = Memo::new(move |_| shared.roster.read().breakpoints.contains(&tool.read()));
    let toggle = move |_| {
        attempt.run(async move {
            settle(calls::set_breakpoint(tool.get_untracked(), !is_set.get_untracked()).await)?;
            shared.roster.set(settle(calls::roster().await)?.1);
            Ok(())
        });
    };
    let hint = move || attempt.error.get().unwrap_or_else(|| "Pause before every call of this tool".into());
    let name = move || format!("Breakpoint on {}", tool.get());
    view! { <button type="button" class="breakpoint" aria-label=name title=hint aria-pressed=move || is_set.get().to_string() on:click=toggle></button> }.into_any()
}

/// `kind` is the span's, except for a model call that stands in for its reply.
pub fn card(tree: Tree, item: Item, at: usize, kind: Kind) -> AnyView {
    let (live, head) = (tree.live(), NodeRef::<html::Div>::new());
    let cell = live.cell(at);
    let (it, is_open): (RwSignal<Arc<Span>>, _) = (cell.span.clone().into(), tree.is_open(item));
    let is_selected = if item == Item::Span(at) { tree.reveal(at, head) } else { Memo::new(|_| false) };
    let has_children = Memo::new(move |_| !tree.outline.read().children(item).is_empty());
    let (is_root, origin) = (it.read_untracked().may_be_root(), live.turn.read_untracked().origin);
    let is_plain = matches!(kind, Kind::Handler | Kind::Llm | Kind::Other)
        || is_root && matches!(kind, Kind::Agent | Kind::Trigger);
    let name = Memo::new(move |_| title(&it.read(), kind));

    // The first click shows a step's details, and the next one folds it.
    let activate = move || match is_selected.get_untracked() || !is_open.get_untracked() {
        true if is_selected.get_untracked() => tree.toggle(item),
        true => {
            tree.toggle(item);
            tree.select(at);
        }
        false => tree.select(at),
    };
    let on_click = move |event: web_sys::MouseEvent| {
        if closest(&event, "button, a, label, .decision").is_none() && !has_selection() {
            tree.select(at);
        }
    };
    let notes = move || {
        let it = it.read();
        let notes = [it.note.clone(), it.reused.then(|| "reused".into()), it.stale.then(|| "stale".into())];
        notes.into_iter().flatten().map(|note| span("pill", note)).collect_view()
    };
    let spend = move || {
        let it = it.read();
        let has_own = it.cost_usd.or(it.credits).is_some() || it.usage.is_some();
        let text = match kind {
            _ if it.reused || kind == Kind::Message || is_root && kind != Kind::Llm => None,
            _ if has_own => Some(format::spend(it.cost_usd, false, it.credits)),
            Kind::Agent => spend_within(tree, item),
            _ => None,
        };
        text.map(|text| format!("{text} ·"))
    };
    // A parent repeats the error of the step that caused it.
    let error = move || {
        let error = it.read().error_preview.clone()?;
        let is_repeat = has_children.get() && !is_root && it.read().status == Status::Error && kind != Kind::Agent;
        (!is_repeat && item == Item::Span(at)).then(|| view! { <p class="error-text">{error}</p> })
    };
    let awaits_decision =
        move || it.read().status == Status::Paused && tree.live().with_spans(|spans| it.read().awaits_decision(spans));
    let body = move || {
        view! { <div class="body">{bodies::body(kind, &cell, tree.live().turn.into(), has_children)}{error}</div> }
            .into_any()
    };
    let can_fold = move || has_children.get() || !is_plain;
    let caret = move || {
        let label = move || {
            format!("{} {} {}", if is_open.get() { "Collapse" } else { "Expand" }, kind_label(kind), name.get())
        };
        view! { <button type="button" class="caret" aria-label=label aria-expanded=move || is_open.get().to_string() on:click=move |_| tree.toggle(item)></button> }.into_any()
    };
    view! {
        <div class="card" class:plain=is_plain class:root=is_root class:selected=is_selected class:reused=move || it.read().reused
            data-kind=kind.as_str() data-status=move || it.read().status.as_str() data-span=it.read_untracked().id.clone()>
            <div class="own" on:click=on_click>
                <div class="head" node_ref=head>
                    {when(can_fold, caret)}
                    <button type="button" class="main stop" on:click=move |_| activate()>
                        <span class="kind">{kind_label(kind)}</span>
                        <span class="name">{name}</span>
                        <span class=if kind == Kind::Llm { "aside" } else { "aside code" }>{move || aside(&it.read(), kind)}</span>
                        {notes}
                    </button>
                    {(kind.is_tool_call() && origin == Origin::BuiltIn).then(|| breakpoint(name))}
                    <span class="meta">
                        <span class="spend">{spend}</span>
                        {timer(Signal::derive(move || it.with(|it| (it.status, it.started_at, it.duration_ms()))))}
                        {status_mark(Signal::derive(move || it.with(|it| status_word(it.status, it.stale))))}
                    </span>
                </div>
                {when(move || is_open.get(), body)}
                {when(awaits_decision, move || decision(&it.read(), tree.live().turn.read().origin))}
            </div>
            {when(move || is_open.get() && has_children.get(), move || view! { <div class="children">{tree.children(item)}</div> }.into_any())}
        </div>
    }
    .into_any()
}
