//! Debug levels. Level 1 logs what is new in each call, shortened; level 2 logs all of it, whole.

use std::time::Duration;

use serde_json::Value;
use trace::{chat, format, message::Request, shorten, shown};

use super::{place::Place, run::Run};
use crate::{
    config::Model,
    journal::{ModelCall, Outcome},
};

const SHORT: usize = 300;

fn level(run: &Run) -> u8 {
    run.request.debug.unwrap_or(run.host.options.debug)
}

fn log(run: &Run, place: &Place, what: &str, mut content: Value) {
    run.live().rules().redactor.value(&mut content);
    // As JSON, so that no text can forge a log line or steer the terminal.
    let content = if level(run) > 1 { content.to_string() } else { shorten(&content.to_string(), SHORT) };
    tracing::info!(turn = run.turn_id, agent = place.agent, "{what}: {content}");
}

fn duration(took: Duration) -> String {
    format::duration(Some(took.as_secs_f64() * 1e3))
}

pub fn request(run: &Run, place: &Place, model: &Model, request: &Request) {
    if level(run) == 0 {
        return;
    }
    let sent = shown::write_request(request);
    for message in if level(run) > 1 { chat::listed(&sent) } else { chat::newest(&sent) } {
        log(run, place, &format!("to {model}"), message.clone());
    }
    if level(run) > 1 {
        log(run, place, "tools offered", sent["tools"].clone());
    }
}

pub fn retry(run: &Run, place: &Place, error: &str) {
    if level(run) > 0 {
        log(run, place, "no reply", error.into());
    }
}

pub fn reply(run: &Run, place: &Place, call: &ModelCall, took: Duration) {
    if level(run) == 0 {
        return;
    }
    let usage = call.usage.unwrap_or_default();
    let what = format!(
        "reply in {} (first token {}), {} input and {} output tokens, {}",
        duration(took),
        format::duration(call.ttft_ms),
        format::number(usage.input_tokens),
        format::number(usage.output_tokens),
        format::usd(call.cost_usd),
    );
    log(run, place, &what, call.error.clone().map_or_else(|| shown::write_message(&call.message), Into::into));
}

pub fn tool(run: &Run, place: &Place, name: &str, outcome: &Outcome, took: Duration) {
    if level(run) == 0 {
        return;
    }
    let (verb, content) = match &outcome.error {
        Some(error) => ("failed", error.as_str().into()),
        None => ("returned", outcome.result.clone()),
    };
    log(run, place, &format!("tool {name:?} {verb} in {}", duration(took)), content);
}
