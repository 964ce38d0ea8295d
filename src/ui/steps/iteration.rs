//! One round of an agent's loop, recorded or derived.

use leptos::{html, prelude::*};
use trace::{Kind, Span, Status, format, outline::Item, stats::plus};

use super::tree::Tree;
use crate::ui::widgets::{StatusMark, Timer, Timing, status_word};

/// Model calls and timing lie among an iteration's first steps, however many tools follow.
const STEPS_READ: usize = 200;

#[derive(Clone, Default, PartialEq)]
struct Summary {
    timing: Timing,
    is_stale: bool,
    is_thinking: bool,
    spend: String,
}

fn summarize(lead: &Span, steps: &[&Span], is_derived: bool) -> Summary {
    let calls = || steps.iter().filter(|step| step.kind == Kind::Llm);
    let (mut input, mut output, mut cost, mut credits) = (None, None, None, None);
    for call in calls() {
        plus(&mut input, call.usage.and_then(|usage| usage.input_tokens));
        plus(&mut output, call.usage.and_then(|usage| usage.output_tokens));
        plus(&mut cost, call.cost_usd);
        plus(&mut credits, call.credits);
    }
    let spend = match input.or(output) {
        _ if calls().any(|call| call.reused) => "reused".into(),
        Some(_) => format::known([format::tokens(input, output), format::spend(cost, false, credits)], " · "),
        None => String::new(),
    };
    let mut timing = Timing::of_span(lead);
    if is_derived {
        let open = [Status::Paused, Status::Running]
            .into_iter()
            .find(|&status| steps.iter().any(|step| step.status == status));
        let end = steps.iter().filter_map(|step| step.ended_at).max();
        timing = Timing {
            status: open.unwrap_or(lead.status),
            since: lead.started_at,
            duration_ms: end.map(|end| end.ms_since(lead.started_at)),
        };
    }
    let is_stale = lead.stale || steps.iter().any(|step| step.stale);
    Summary { timing, is_stale, is_thinking: calls().any(|call| call.status == Status::Running), spend }
}

/// `at` is the iteration's span, or for a derived one its model call.
#[component]
pub fn Iteration(tree: Tree, item: Item, at: usize, children: ChildrenFn) -> impl IntoView {
    let is_derived = item != Item::Span(at);
    let is_open = tree.is_open(item);
    let head = NodeRef::<html::Div>::new();
    let is_selected = if is_derived { Memo::new(|_| false) } else { tree.reveal(at, head) };
    let about = Memo::new(move |_| tree.outline.read().iteration(item).cloned().unwrap_or_default());
    let summary = Memo::new(move |_| {
        let outline = tree.outline.read();
        tree.live().with_spans(|spans| {
            let steps = outline
                .children(item)
                .iter()
                .take(STEPS_READ)
                .filter_map(|step| if let Item::Span(at) = step { spans.get(*at) } else { None });
            summarize(&spans[at], &steps.map(AsRef::as_ref).collect::<Vec<_>>(), is_derived)
        })
    });
    let word = Memo::new(move |_| summary.with(|it| status_word(it.timing.status, it.is_stale)));
    let exit_reason = move || {
        about
            .get()
            .exit_reason
            .map(|reason| view! { <span class="pill" class:failed=reason == "errored">{reason.clone()}</span> })
    };
    let spend = move || summary.with(|it| it.timing.after(it.spend.clone()));
    view! {
        <div class="card plain" data-kind="iteration" data-status=move || summary.read().timing.status.as_str() class:selected=is_selected>
            <div class="head" node_ref=head>
                <button type="button" class="main stop caret" aria-expanded=move || is_open.get().to_string() on:click=move |_| tree.toggle(item)>
                    <span class="name">"Iteration " {move || about.read().number}</span>
                    {exit_reason}
                    <Show when=move || summary.read().is_thinking><span class="shimmer">"thinking..."</span></Show>
                </button>
                <button type="button" class="meta" title="Show details" on:click=move |_| tree.select(at)>
                    <span class="spend">{spend}</span>
                    <Timer timing=Signal::derive(move || summary.read().timing) />
                    <StatusMark word />
                </button>
            </div>
            <Show when=move || is_open.get()>{children()}</Show>
        </div>
    }
}
