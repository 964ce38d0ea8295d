//! What each kind of card shows under its heading.

use std::sync::Arc;

use leptos::prelude::*;
use serde::Deserialize;
use serde_json::Value;
use trace::{Kind, Payload, PlanTask, Preview, Span, TaskStatus, Turn, chat, format, shorten, text_of};

use super::state_card::state_body;
use crate::ui::{
    api::{self, Tasks},
    live_turn::Cell,
    widgets::{dynamic, images, markdown, span, status_mark, when},
};

const CLAMP: usize = 300;
/// A card loads no more than this by itself; the detail panel does on request.
const LARGEST_LOADED: usize = 300_000;

/// One line, with an object's keys unquoted as a person would write them.
pub fn compact(preview: &Preview) -> String {
    let field = |(key, value): (&String, &Value)| format!("{key}: {value}");
    let text = match preview.value() {
        Some(Value::Object(fields)) => format!("{{{}}}", fields.iter().map(field).collect::<Vec<_>>().join(", ")),
        _ => preview.with_ellipsis(),
    };
    shorten(&text, CLAMP)
}

/// The span's payload, loaded once a preview is cut and `is_wanted`.
pub(super) fn payload_if_cut(it: Signal<Arc<Span>>, is_wanted: Signal<bool>) -> RwSignal<Option<Payload>> {
    let (payload, tasks) = (RwSignal::new(None), Tasks::new());
    Effect::new(move || {
        let it = it.get();
        let sizes = [it.input_preview.as_ref().filter(|_| it.kind == Kind::State), it.output_preview.as_ref()];
        let size: usize = sizes.into_iter().flatten().filter_map(|preview| preview.bytes).sum();
        if is_wanted.get() && (1..LARGEST_LOADED).contains(&size) {
            tasks.replace(async move {
                payload.set(api::span(&it.turn_id, &it.id).await.ok().map(|detail| detail.payload))
            });
        }
    });
    payload
}

/// A span's text: as it streams, then as stored, and in full once `is_wanted`.
pub fn whole_output(cell: &Cell, is_wanted: Signal<bool>) -> Memo<String> {
    let (it, draft) = (Signal::from(cell.span.clone()), cell.draft.clone());
    let payload = payload_if_cut(it, is_wanted);
    Memo::new(move |_| {
        let (it, draft): (Arc<Span>, String) = (it.get(), draft.get());
        let loaded = payload.read().as_ref().and_then(|payload| {
            let output = payload.output.as_ref()?;
            if it.kind == Kind::Llm { chat::reply_text(output) } else { Some(text_of(output).into_owned()) }
        });
        match &it.output_preview {
            Some(preview) if !preview.is_cut() => preview.text.clone(),
            Some(preview) => {
                loaded.unwrap_or_else(|| if draft.len() > preview.text.len() { draft } else { preview.with_ellipsis() })
            }
            None => draft,
        }
    })
}

fn clamped(cell: &Cell) -> AnyView {
    let is_whole = RwSignal::new(false);
    let text = whole_output(cell, is_whole.into());
    let (view, is_cut) = markdown(text.into(), Signal::derive(move || (!is_whole.get()).then_some(CLAMP)));
    let toggle = move || {
        let label = move || if is_whole.get() { "Show less" } else { "Show more" };
        view! { <button type="button" class="text" aria-expanded=move || is_whole.get().to_string() on:click=move |_| is_whole.update(|whole| *whole = !*whole)>{label}</button> }.into_any()
    };
    let expand = move |event: web_sys::MouseEvent| {
        if is_cut.get_untracked() && !crate::ui::widgets::has_selection() {
            event.stop_propagation();
            is_whole.set(true);
        }
    };
    view! { <div on:click=expand>{view}</div>{when(move || is_cut.get() || is_whole.get(), toggle)} }.into_any()
}

fn labelled(label: &'static str, text: Option<String>) -> Option<AnyView> {
    text.filter(|text| !text.is_empty())
        .map(|text| view! { <p class="labelled"><span class="label">{label}</span><span>{text}</span></p> }.into_any())
}

pub fn checklist(tasks: &[PlanTask]) -> AnyView {
    let row = |task: &PlanTask| {
        let word = match task.status {
            TaskStatus::Pending => "pending",
            TaskStatus::Running => "running",
            TaskStatus::Done => "ok",
            TaskStatus::Failed => "error",
            TaskStatus::Skipped => "skipped",
        };
        let attempts = (task.attempts > 1).then(|| span("pill", format!("attempt {}", task.attempts)));
        view! {
            <li data-task=word>
                {status_mark(word.into())}
                <div>{shorten(&task.task, CLAMP)}" "{span("pill", task.worker.clone())}" "{attempts}<p class="muted">{shorten(&task.expected_outcome, CLAMP)}</p></div>
            </li>
        }
    };
    view! { <ol class="checklist">{tasks.iter().map(row).collect_view()}</ol> }.into_any()
}

fn reasoning_step(step: &Value) -> AnyView {
    let text = |key: &str| step.get(key).map(|value| text_of(value).into_owned());
    let confidence = step["confidence"].as_f64().map(|confidence| {
        view! { <p class="labelled"><span class="label">"Confidence"</span><span><meter aria-label="Confidence" value=confidence></meter>{format!(" {confidence:.2}")}</span></p> }
    });
    let lines = [("Result", "result"), ("Action", "action"), ("Next", "next_action")]
        .map(|(label, key)| labelled(label, text(key)));
    view! { <p>{text("reasoning")}</p>{Vec::from(lines)}{confidence} }.into_any()
}

/// A role's or a member's task, thought and result.
fn work(it: &Span, output: Option<&Value>, has_turn_ended: bool, has_children: bool) -> AnyView {
    let mut tasks =
        output.filter(|_| it.kind == Kind::Plan).and_then(|output| Vec::<PlanTask>::deserialize(output).ok());
    tasks.iter_mut().flatten().filter(|_| has_turn_ended).for_each(PlanTask::settle);
    let verdict = output.and_then(|output| output["approved"].as_bool()).map(|approved| {
        let feedback = output.and_then(|output| output["feedback"].as_str()).unwrap_or_default();
        format!("{} {feedback}", if approved { "Approved." } else { "Sent back." })
    });
    let orders = output.and_then(|output| output["assignments"].as_array()).map(|orders| {
        let order =
            |order: &Value| format!("task {} to {}", order["task"], order["worker"].as_str().unwrap_or("its worker"));
        if orders.is_empty() {
            "Finish.".into()
        } else {
            format!("Assign {}.", orders.iter().map(order).collect::<Vec<_>>().join(", "))
        }
    });
    let said = verdict.or(orders).or(output.and_then(|output| output["feedback"].as_str()).map(Into::into));
    // An agent's text is on a message card among its steps.
    let is_shown_below = has_children
        && it.kind == Kind::Agent
        && it.credits.is_none()
        && it.output_preview.as_ref().is_some_and(|output| !output.json);
    let result =
        said.or_else(|| it.output_preview.as_ref().filter(|_| tasks.is_none() && !is_shown_below).map(compact));
    let lines = [
        labelled("Task", it.task_preview.clone()),
        labelled("Thought", it.thought_preview.clone()),
        labelled("Output", result),
    ];
    (Vec::from(lines), tasks.map(|tasks| checklist(&tasks))).into_any()
}

pub fn body(kind: Kind, cell: &Cell, turn: Signal<Arc<Turn>>, has_children: Memo<bool>) -> AnyView {
    let it = Signal::<Arc<Span>>::from(cell.span.clone());
    let is_structured = Memo::new(move |_| it.read().output_preview.as_ref().is_some_and(|output| output.json));
    let structured = move || {
        let payload = payload_if_cut(it, is_structured.into());
        Memo::new(move |_| {
            it.read()
                .output_preview
                .as_ref()
                .and_then(Preview::value)
                .or_else(|| payload.read().as_ref()?.output.clone())
        })
    };
    match kind {
        Kind::Message | Kind::Knowledge => clamped(cell),
        Kind::State => state_body(it),
        Kind::Reasoning => {
            let (cell, step) = (cell.clone(), structured());
            let shown = dynamic(move || step.read().as_ref().filter(|step| step.is_object()).map(reasoning_step));
            (shown, when(move || !is_structured.get(), move || clamped(&cell))).into_any()
        }
        Kind::Tool => dynamic(move || {
            let it = it.read();
            let size = it.output_preview.as_ref().and_then(|output| output.bytes).filter(|&bytes| bytes > 10_000);
            let output = it.output_preview.as_ref().map(|output| view! { <p class="result"><span class="code">{compact(output)}</span>{size.map(|size| span("pill", format::bytes(size)))}</p> });
            Some((labelled("Thought", it.thought_preview.clone()), output, images(&it)).into_any())
        }),
        Kind::Agent | Kind::Plan | Kind::Review if !it.read_untracked().may_be_root() => {
            let output = structured();
            let has_turn_ended = Memo::new(move |_| kind == Kind::Plan && turn.read().status.is_finished());
            dynamic(move || Some(work(&it.read(), output.read().as_ref(), has_turn_ended.get(), has_children.get())))
        }
        _ => ().into_any(),
    }
}
