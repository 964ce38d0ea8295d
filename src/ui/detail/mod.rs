//! The detail panel: one span in full, and what can be done from it.

mod actions;
mod fork;
mod messages;
mod replay;
mod resize;

use std::sync::Arc;

use leptos::prelude::*;
use trace::{Kind, Payload, Span, Verdict, format};

use super::{
    api::{self, Tasks},
    clock,
    live_turn::LiveTurn,
    steps::{Panel, kind_label},
    widgets::{
        button, copy_button, dynamic, facts, images, long_text, notice, span, status_mark, status_word, timer,
        value_section,
    },
};

/// A step whose previews stand for more than this loads only when asked for.
const LOADS_BY_ITSELF: usize = 1_000_000;

/// `find` gives a turn that the page has loaded.
pub fn detail_panel(find: impl Fn(&str) -> Option<LiveTurn> + Send + Sync + 'static) -> AnyView {
    let panel = expect_context::<Panel>();
    let chosen = Memo::new(move |_| {
        let selection = panel.selection.get()?;
        let turn = find(&selection.turn_id)?;
        Some((turn.position(&selection.span_id)?, turn))
    });
    let width = resize::stored_width();
    dynamic(move || chosen.get().map(|(at, turn)| untrack(|| details(panel, width, turn, at))))
}

fn details(panel: Panel, width: RwSignal<f64>, turn: LiveTurn, at: usize) -> AnyView {
    let it = Signal::<Arc<Span>>::from(turn.cell(at).span);
    let (loaded, tasks, wants_all) =
        (RwSignal::new(None::<api::Result<Arc<Payload>>>), Tasks::new(), RwSignal::new(false));
    let size = Memo::new(move |_| {
        it.with(|it| {
            [&it.input_preview, &it.output_preview].into_iter().flatten().filter_map(|p| p.bytes).sum::<usize>()
        })
    });
    let is_held_back = Memo::new(move |_| size.get() > LOADS_BY_ITSELF && !wants_all.get());
    Effect::new(move || {
        let (it, _) = (it.get(), wants_all.get());
        if !is_held_back.get() {
            tasks.replace(async move {
                let payload = api::span(&it.turn_id, &it.id).await.map(|detail| Arc::new(detail.payload));
                if loaded.read_untracked().as_ref() != Some(&payload) {
                    loaded.set(Some(payload));
                }
            });
        }
    });
    let content = move || {
        let load = move |label: String| button("", label, move || wants_all.set(true));
        Some(match loaded.get() {
            _ if is_held_back.get() => {
                let start = |preview: &Option<trace::Preview>| {
                    preview.as_ref().map(|it| view! { <pre class="box">{it.with_ellipsis()}</pre> })
                };
                it.with(|it| {
                    (
                        start(&it.input_preview),
                        start(&it.output_preview),
                        load(format!("Load all {}", format::bytes(size.get()))),
                    )
                        .into_any()
                })
            }
            None => notice("Loading…", ""),
            Some(Err(error)) => notice(error, load("Try again".into())),
            Some(Ok(payload)) => untrack(|| sections(&it.read(), &payload)),
        })
    };
    let close = move || {
        // Focus would otherwise fall to the top of the page.
        if let Ok(Some(card)) = document().query_selector(".selected .stop") {
            wasm_bindgen::JsCast::unchecked_into::<web_sys::HtmlElement>(card).focus().ok();
        }
        panel.select.run(None);
    };
    let on_escape = window_event_listener(leptos::ev::keydown, move |event| {
        if event.key() == "Escape" && super::widgets::closest(&event, "input, textarea, .menu").is_none() {
            close();
        }
    });
    on_cleanup(move || on_escape.remove());
    let word = Memo::new(move |_| it.with(|it| status_word(it.status, it.stale)));
    let payload = Signal::derive(move || loaded.get().and_then(Result::ok));
    view! {
        <section class="details" aria-label="Step details" style:width=move || format!("{}px", width.get())>
            {resize::handle(width)}
            <div class="bar">
                <span class="kind" data-of=move || it.read().kind.as_str()>{move || kind_label(it.read().kind)}</span>
                <h2>{move || it.read().name.clone()}</h2>
                {status_mark(word.into())}
                <span class="word" data-mark=word aria-hidden="true">{word}</span>
                <button type="button" class="close" aria-label="Close details" on:click=move |_| close()></button>
            </div>
            <div class="scroll" tabindex="0" role="group" aria-label="Span">
                {dynamic(move || Some(overview(&it.read())))}
                {actions::actions(turn, it, payload)}
                {dynamic(content)}
            </div>
        </section>
    }
    .into_any()
}

fn copyable(what: &str, shown: String, copied: String) -> AnyView {
    (span("code", shown), copy_button(what, move || copied.clone())).into_any()
}

fn overview(it: &Span) -> AnyView {
    let (usage, text) = (it.usage.unwrap_or_default(), |text: &Option<String>| text.clone().map(IntoAny::into_any));
    let tokens = |what, tokens: Option<u64>, cost: Option<f64>| {
        let cost = cost.map(|_| format!(" · {}", format::usd(cost))).unwrap_or_default();
        tokens.map(|count| {
            (format!("{}{cost}", format::number(tokens)), copy_button(what, move || count.to_string())).into_any()
        })
    };
    let share = |tokens: Option<u64>| tokens.map(|_| format::number(tokens).into_any());
    let why = match it {
        Span { reused: true, .. } => " (billed in the original turn)",
        Span { simulated: true, .. } => " (simulated)",
        Span { cost_usd: None, credits: None, .. } => " (this model has no known price)",
        _ => "",
    };
    let has_cost = it.usage.is_some() || it.cost_usd.or(it.credits).is_some();
    facts(vec![
        ("Duration", Some(timer((it.status, it.started_at, it.duration_ms()).into()))),
        ("Started", Some(clock::full(it.started_at).into_any())),
        ("Agent", text(&it.agent)),
        ("Model", text(&it.model)),
        ("First token", it.ttft_ms.map(|ms| format::duration(Some(ms)).into_any())),
        ("Input tokens", tokens("input tokens", usage.input_tokens, it.input_cost_usd)),
        ("Of those, cached", share(usage.cached_tokens)),
        ("Output tokens", tokens("output tokens", usage.output_tokens, it.output_cost_usd)),
        ("Of those, reasoning", share(usage.reasoning_tokens)),
        ("Cost", has_cost.then(|| format!("{}{why}", format::spend(it.cost_usd, false, it.credits)).into_any())),
        ("API calls", it.api_calls.map(|calls| calls.to_string().into_any())),
        ("Exit reason", text(&it.exit_reason)),
        ("Span", Some(copyable("span id", it.id.clone(), it.id.clone()))),
        ("Turn", Some(copyable("turn id", trace::shorten(&it.turn_id, 16), it.turn_id.clone()))),
    ])
}

fn sections(it: &Span, payload: &Payload) -> AnyView {
    let Payload { input, output, error, thought, task, attributes, decision, .. } = payload.clone();
    let preformatted = |title: &'static str, class: &'static str, whole: String| {
        let text = long_text(whole.as_str().into(), 8_000);
        view! { <div class="section"><div class="section-head"><h3>{title}</h3>{copy_button(&title.to_lowercase(), move || whole.clone())}</div><pre class=class>{text}</pre></div> }.into_any()
    };
    let error = error.map(|error| preformatted("Error", "box failed", error));
    let events = attributes.get("otel.events").and_then(|events| events.as_array()).into_iter().flatten();
    let stack = events.rev().find_map(|event| event["attributes"]["exception.stacktrace"].as_str());
    let stack = stack.map(|stack| preformatted("Stack trace", "box", stack.into()));
    let decided = decision.map(|decision| {
        let verdict = if decision.decision == Verdict::Approve { "Approved" } else { "Rejected" };
        let said = facts(vec![
            (verdict, Some(clock::full(decision.at).into_any())),
            ("Reason", decision.reason.map(IntoAny::into_any)),
        ]);
        let original = decision.original_input.filter(|_| decision.input.is_some());
        (said, original.map(|original| value_section("Arguments before the edit", original, None))).into_any()
    });
    let names = match it.kind {
        Kind::Llm => ["Sent", "Reply"],
        Kind::State => ["Before", "After"],
        _ => ["Input", "Output"],
    };
    let exchange = names.into_iter().zip([input, output]).map(|(name, value)| {
        let is_chat =
            it.kind == Kind::Llm && value.as_ref().is_some_and(|value| !trace::chat::listed(value).is_empty());
        let view: fn(&serde_json::Value) -> AnyView = if name == "Sent" { messages::sent } else { messages::reply };
        value.map(|value| value_section(name, value, is_chat.then_some(("Chat", view))))
    });
    // A reply would otherwise lie below the whole history.
    let mut exchange: Vec<_> = exchange.collect();
    if it.kind == Kind::Llm {
        exchange.reverse();
    }
    let prose = [("Task", task), ("Thought", thought)]
        .map(|(name, text)| text.map(|text| value_section(name, text.into(), None)));
    let attributes = (!attributes.is_empty()).then(|| value_section("Attributes", attributes.into(), None));
    let parts = [error, stack, decided].into_iter().chain(prose).chain(exchange).chain([Some(images(it)), attributes]);
    parts.flatten().collect_view().into_any()
}
