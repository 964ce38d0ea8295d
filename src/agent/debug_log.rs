//! Debug levels. Level 1 logs what is new in each call, shortened; level 2 logs all of it, whole.

use std::time::Duration;

use serde_json::Value;
use trace::{chat, format, shorten};

use super::{
    agent_loop::Place,
    model_step::{Ask, ModelRecord},
    run::Run,
    tools::Outcome,
};

const SHORT: usize = 300;

fn level(run: &Run) -> u8 {
    run.request.debug.unwrap_or(run.agents.settings.debug)
}

fn log(run: &Run, place: &Place, what: &str, mut content: Value) {
    run.agents.live.rules().redactor.value(&mut content);
    // As JSON, so that no text can forge a log line or steer the terminal.
    let content = if level(run) > 1 { content.to_string() } else { shorten(&content.to_string(), SHORT) };
    tracing::info!(turn = run.turn_id, agent = place.agent, "{what}: {content}");
}

pub fn request(run: &Run, place: &Place, ask: Ask<'_>) {
    if level(run) == 0 {
        return;
    }
    let all = Value::from(ask.messages);
    for message in if level(run) > 1 { ask.messages } else { chat::newest(&all) } {
        log(run, place, &format!("to {}", ask.model), message.clone());
    }
    if level(run) > 1 {
        log(run, place, "tools offered", ask.tools.into());
    }
}

pub fn reply(run: &Run, place: &Place, record: &ModelRecord, took: Duration) {
    if level(run) > 0 {
        let usage = record.usage.unwrap_or_default();
        let what = format!(
            "reply in {} (first token {}), {} input and {} output tokens, {}",
            format::duration(Some(took.as_secs_f64() * 1e3)),
            format::duration(record.ttft_ms),
            format::number(usage.input_tokens),
            format::number(usage.output_tokens),
            format::usd(record.cost_usd),
        );
        log(run, place, &what, record.error.clone().map_or_else(|| record.output(), Into::into));
    }
}

pub fn tool(run: &Run, place: &Place, name: &str, outcome: &Outcome, took: Duration) {
    if level(run) > 0 {
        let verb = if outcome.error.is_some() { "failed" } else { "returned" };
        let what = format!("tool {name:?} {verb} in {}", format::duration(Some(took.as_secs_f64() * 1e3)));
        log(run, place, &what, outcome.error.clone().map_or_else(|| outcome.result.clone(), Into::into));
    }
}
