//! What each framework's attributes mean. To add a dialect, write a file with a `read` and list it below.

mod botpress;
mod claude_code;
pub(super) mod claude_code_logs;
mod crew_ai;
mod gen_ai;
mod general;
mod google_adk;
mod labels;
mod laminar;
mod langfuse;
mod langgraph;
mod langsmith;
mod mastra;
mod metadata;
mod mlflow;
mod open_inference;
mod open_llmetry;
mod pydantic_ai;
mod spring_ai;
mod strands;
mod unknown;
mod vercel;

use serde_json::Value;
use trace::{Kind, SpanUpdate};

use super::{Raw, contents, evaluation, losses, outcome, provider_ids, refused_calls, time};
use crate::json::{self, Loose};

/// Senders mix conventions, so every dialect sees every span. The first to fill a field has it.
const DIALECTS: [fn(&Raw, &mut SpanUpdate); 19] = [
    botpress::read,
    crew_ai::read,
    open_inference::read,
    vercel::read,
    open_llmetry::read,
    pydantic_ai::read,
    langfuse::read,
    langsmith::read,
    mlflow::read,
    google_adk::read,
    claude_code::read,
    spring_ai::read,
    strands::read,
    gen_ai::read,
    laminar::read,
    mastra::read,
    unknown::read,
    general::read,
    labels::read,
];

/// The span, and the cards that it implies. Its attributes and its resource's are not in it yet.
pub(super) fn interpret(raw: &mut Raw) -> (SpanUpdate, Vec<SpanUpdate>) {
    raw.metadata = metadata::gather(&raw.attributes);
    let mut update = SpanUpdate {
        parent_id: Some(raw.parent_id.clone()).filter(|_| raw.has_parent()),
        remote_parent: (raw.has_parent() && raw.has_remote_parent).then_some(true),
        started_at: Some(time(raw.start_ns)),
        ended_at: (raw.end_ns != 0).then(|| time(raw.end_ns)),
        warnings: losses::warnings(raw),
        scores: evaluation::scores_on(raw),
        ..SpanUpdate::new(&raw.trace_id, &raw.span_id)
    };
    for read in DIALECTS {
        read(raw, &mut update);
    }
    let name = update.name.get_or_insert_with(|| raw.name.clone());
    if update.kind == Some(Kind::Tool) && name.starts_with("search_knowledge") {
        update.kind = Some(Kind::Knowledge);
    }
    let state_card = langgraph::arrange(raw, &mut update);
    contents::unwrap(raw, &mut update);
    outcome::settle(raw, &mut update);
    // While it ran, it may have looked like plumbing.
    update.folded = update.folded.or(update.ended_at.map(|_| false));
    provider_ids::add(raw, &mut update);
    let derived = refused_calls::cards(&update).into_iter().chain(state_card).collect();
    (update, derived)
}

fn fill<T>(slot: &mut Option<T>, value: impl FnOnce() -> Option<T>) {
    if slot.is_none() {
        *slot = value();
    }
}

/// The first of these attributes, with JSON text unpacked.
fn content(raw: &Raw, names: &[&str]) -> Option<Value> {
    raw.get(names).present().map(json::unpacked)
}

/// The same, for senders that write plain text as JSON too, in quotes.
fn json_content(raw: &Raw, names: &[&str]) -> Option<Value> {
    let quoted = raw.get(names).as_str().filter(|text| text.starts_with('"'));
    let unquoted = quoted.and_then(|text| serde_json::from_str(text).ok());
    unquoted.map(|text| json::unpacked(&text)).or_else(|| content(raw, names))
}

/// The words that tracing SDKs use for a span's type. A chain or a plain span has no kind of its own.
fn kind_named(name: &str) -> Option<Kind> {
    match name.to_lowercase().as_str() {
        "llm" | "chat_model" | "generation" => Some(Kind::Llm),
        "tool" => Some(Kind::Tool),
        "agent" => Some(Kind::Agent),
        "retriever" => Some(Kind::Knowledge),
        "guardrail" | "evaluator" => Some(Kind::Review),
        _ => None,
    }
}

/// For a sender that gives every span a type, which settles its kind.
fn take_type(raw: &Raw, update: &mut SpanUpdate, name: &str) {
    fill(&mut update.kind, || kind_named(name).or(Some(plain_kind(raw))));
    if update.kind == Some(Kind::Agent) {
        fill(&mut update.agent, || Some(raw.name.clone()));
    }
}

fn plain_kind(raw: &Raw) -> Kind {
    if raw.has_parent() { Kind::Other } else { Kind::Handler }
}
