//! One round of an agent's loop, recorded or derived.

use leptos::{html, prelude::*};
use trace::{Kind, Span, Status, format, outline::Item, stats::plus};

use super::turn::Tree;
use crate::ui::widgets::{span, status_mark, status_word, timer, when};

/// Model calls and timing lie among an iteration's first steps, however many tools follow.
const STEPS_READ: usize = 200;

#[derive(Clone, Default, PartialEq)]
struct Summary {
    state: (Status, trace::Time, Option<f64>),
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
        Some(_) => format!("{} · {}", format::tokens(input, output), format::spend(cost, false, credits)),
        None => String::new(),
    };
    let mut state = (lead.status, lead.started_at, lead.duration_ms());
    if is_derived {
        let open = [Status::Paused, Status::Running]
            .into_iter()
            .find(|&status| steps.iter().any(|step| step.status == status));
        let end = steps.iter().filter_map(|step| step.ended_at).max();
        state = (open.unwrap_or(lead.status), lead.started_at, end.map(|end| end.ms_since(lead.started_at)));
    }
    Summary { state, is_stale: lead.stale, is_thinking: calls().any(|call| call.status == Status::Running), spend }
}

/// `at` is the iteration's span, or for a derived one its model call.
pub fn iteration(tree: Tree, item: Item, at: usize) -> AnyView {
    let (is_derived, is_open, head) = (item != Item::Span(at), tree.is_open(item), NodeRef::<html::Div>::new());
    let is_selected = (!is_derived).then(|| tree.reveal(at, head));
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
    let word = Memo::new(move |_| summary.with(|it| status_word(it.state.0, it.is_stale)));
    let exit_reason = move || {
        about.get().exit_reason.map(|reason| span(if reason == "errored" { "pill failed" } else { "pill" }, reason))
    };
    let spend = move || summary.with(|it| if it.spend.is_empty() { String::new() } else { format!("{} ·", it.spend) });
    view! {
        <div class="card plain" data-kind="iteration" data-status=move || summary.read().state.0.as_str() class:selected=move || is_selected.is_some_and(|it| it.get())>
            <div class="head" node_ref=head>
                <button type="button" class="main stop caret" aria-expanded=move || is_open.get().to_string() on:click=move |_| tree.toggle(item)>
                    <span class="name">"Iteration "{move || about.read().number}</span>
                    {exit_reason}
                    {when(move || summary.read().is_thinking, || span("shimmer", "thinking..."))}
                </button>
                <button type="button" class="meta" title="Show details" on:click=move |_| tree.select(at)>
                    <span class="spend">{spend}</span>
                    {timer(Signal::derive(move || summary.read().state))}
                    {status_mark(word.into())}
                </button>
            </div>
            {when(move || is_open.get(), move || view! { <div class="children">{tree.children(item)}</div> }.into_any())}
        </div>
    }
    .into_any()
}
