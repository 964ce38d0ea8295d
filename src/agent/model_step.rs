//! One model call as a step: streamed to readers, retried when the server is busy, and recorded.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};
use trace::{Kind, SpanUpdate, Status, Usage, chat, format};

use super::{
    agent_loop::Place,
    debug_log, demo,
    journal::object,
    models::{self, Failure, Reply},
    run::{Run, Stop},
};
use crate::config::Model;

const ATTEMPTS: u32 = 4;
const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const LONGEST_WAIT: Duration = Duration::from_secs(60);
/// Tokens are gathered for this long before readers are told.
const COALESCE: Duration = Duration::from_millis(30);

#[derive(Clone, Copy)]
pub struct Ask<'a> {
    pub model: &'a Model,
    pub messages: &'a [Value],
    pub tools: &'a [Value],
    /// Its text is a message to the user, rather than something for the program to read.
    pub speaks: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ModelRecord {
    /// The attempt that ended the step.
    pub attempt: u32,
    /// Exactly what goes back to the model in the next request.
    pub message: Value,
    pub reasoning: String,
    pub model: String,
    pub usage: Option<Usage>,
    pub cost_usd: Option<f64>,
    pub is_demo: bool,
    pub ttft_ms: Option<f64>,
    pub finish_reason: Option<String>,
    pub error: Option<String>,
}

impl ModelRecord {
    pub fn of(reply: Reply, model: &Model, live: &crate::live::Live) -> Self {
        let (name, usage) = (reply.model.clone().unwrap_or_else(|| model.name().into()), reply.usage.normalized());
        let (rules, is_demo) = (live.rules(), *model == Model::Demo);
        // A server may answer under a name of its own, which nobody has priced.
        let is_priced = |name: &str| usage.is_some_and(|usage| rules.prices.cost(name, &usage).is_some());
        let name = if !is_priced(&name) && is_priced(model.name()) { model.name().into() } else { name };
        let priced = usage
            .and_then(|usage| if is_demo { Some(demo::RATE.cost(&usage)) } else { rules.prices.cost(&name, &usage) });
        Self {
            attempt: 1,
            message: reply.message(),
            model: name,
            usage,
            cost_usd: reply.cost_usd.or(priced.map(|cost| cost.input_usd + cost.output_usd)),
            is_demo,
            ttft_ms: reply.ttft_ms,
            finish_reason: reply.finish_reason,
            reasoning: reply.reasoning,
            error: None,
        }
    }

    pub fn output(&self) -> Value {
        let mut output = self.message.clone();
        if let Some(fields) = output.as_object_mut().filter(|_| !self.reasoning.is_empty()) {
            fields.insert("reasoning".into(), self.reasoning.as_str().into());
        }
        output
    }

    /// Sets the model, its tokens and their cost. The price table is left to the way in.
    pub fn bill(&self, update: SpanUpdate, live: &crate::live::Live) -> SpanUpdate {
        let demo_cost = self.usage.filter(|_| self.is_demo).map(|usage| demo::RATE.cost(&usage));
        let listed = self.usage.and_then(|usage| live.rules().prices.cost(&self.model, &usage));
        SpanUpdate {
            model: Some(self.model.clone()),
            usage: self.usage,
            cost_usd: self.cost_usd.filter(|&usd| listed.is_none_or(|cost| cost.input_usd + cost.output_usd != usd)),
            input_cost_usd: demo_cost.map(|cost| cost.input_usd),
            output_cost_usd: demo_cost.map(|cost| cost.output_usd),
            simulated: self.is_demo.then_some(true),
            ..update
        }
    }
}

fn name_in_id(attempt: u32) -> String {
    if attempt == 1 { "llm".into() } else { format!("llm.{attempt}") }
}

/// The model's thinking and its text, each with its span's name in the id, its kind and its name.
fn texts<'a>(
    ask: Ask<'_>,
    reasoning: &'a str,
    text: &'a str,
) -> impl Iterator<Item = (&'static str, Kind, &'static str, &'a str)> {
    let texts = [
        ("thinking", Kind::Reasoning, "Thinking", reasoning),
        ("message", Kind::Message, "message", if ask.speaks { text } else { "" }),
    ];
    texts.into_iter().filter(|text| !text.3.trim().is_empty())
}

pub async fn call(run: &Run, place: &Place, ask: Ask<'_>) -> Result<ModelRecord, Stop> {
    let step = place.id("llm");
    let record = match run.recorded::<ModelRecord>(&step) {
        Some(record) => {
            show_again(run, place, ask, &record).await;
            record
        }
        None => {
            let record = attempt_until_done(run, place, ask).await?;
            run.record(&step, &record, endings(run, place, ask, &record)).await;
            record
        }
    };
    if run.reused(&step).is_none() {
        *run.spent_usd.lock() += record.cost_usd.unwrap_or(0.0);
    }
    record.error.clone().map_or(Ok(record), |error| Err(Stop::Failed(error)))
}

fn opening(run: &Run, place: &Place, ask: Ask<'_>, attempt: u32) -> SpanUpdate {
    SpanUpdate {
        model: Some(ask.model.name().into()),
        input: Some(json!({"messages": ask.messages, "tools": ask.tools})),
        note: (attempt > 1).then(|| format!("attempt {attempt}")),
        attributes: object(json!({"provider_model": ask.model})),
        ..place.span(run, &name_in_id(attempt), Kind::Llm, ask.model.name())
    }
}

/// A resumed run has these spans already; a fork gets copies.
async fn show_again(run: &Run, place: &Place, ask: Ask<'_>, record: &ModelRecord) {
    let Some(fork) = run.request.fork.as_ref().filter(|_| run.reused(&place.id("llm")).is_some()) else { return };
    let mut call = SpanUpdate { name: Some(record.model.clone()), ..opening(run, place, ask, record.attempt) };
    if let Ok(Some(original)) = run.agents.live.span(&fork.turn_id, &call.id).await {
        (call.input, call.attributes) = (original.payload.input, Some(original.payload.attributes));
    }
    let text = chat::text(&record.message);
    let texts = texts(ask, &record.reasoning, &text).map(|(id, kind, name, _)| place.span(run, id, kind, name));
    let updates = [call].into_iter().chain(texts).chain(endings(run, place, ask, record));
    run.show(updates.map(|update| SpanUpdate { reused: Some(true), ttft_ms: None, ..update }).collect()).await;
}

fn endings(run: &Run, place: &Place, ask: Ask<'_>, record: &ModelRecord) -> Vec<SpanUpdate> {
    let text = chat::text(&record.message);
    let status = Some(if record.error.is_some() { Status::Incomplete } else { Status::Ok });
    let texts = texts(ask, &record.reasoning, &text);
    let mut updates: Vec<_> = texts
        .map(|(id, _, _, text)| SpanUpdate { status, output: Some(text.into()), ..run.ending(&place.id(id), None) })
        .collect();
    let is_cut = super::models::is_cut(record.finish_reason.as_deref());
    let has_output = record.error.is_none() || !text.is_empty() || !record.reasoning.is_empty();
    let call = SpanUpdate {
        output: has_output.then(|| record.output()),
        ttft_ms: record.ttft_ms,
        note: is_cut.then(|| "stopped at its token limit".into()),
        attributes: record.finish_reason.as_ref().and_then(|reason| object(json!({"finish_reason": reason}))),
        ..run.ending(&place.id(&name_in_id(record.attempt)), record.error.as_deref())
    };
    updates.push(record.bill(call, &run.agents.live));
    updates
}

async fn attempt_until_done(run: &Run, place: &Place, ask: Ask<'_>) -> Result<ModelRecord, Stop> {
    let _working = run.begin_work()?;
    let mut attempt = 1;
    loop {
        run.show(vec![opening(run, place, ask, attempt)]).await;
        debug_log::request(run, place, ask);
        let (started, mut reply) = (Instant::now(), Reply::default());
        let failure = stream(run, place, ask, &mut reply).await.err();
        let has_spoken = reply.ttft_ms.is_some();
        let mut record = ModelRecord { attempt, ..ModelRecord::of(reply, ask.model, &run.agents.live) };
        record.error = failure.as_ref().map(|failure| failure.message.clone());
        debug_log::reply(run, place, &record, started.elapsed());

        let retry = failure.filter(|failure| failure.is_temporary && !has_spoken && attempt < ATTEMPTS);
        let wait = retry.as_ref().map(|failure| failure.retry_after.unwrap_or(FIRST_BACKOFF * 2_u32.pow(attempt - 1)));
        let Some((failure, wait)) = retry.zip(wait) else { return Ok(record) };
        if wait > LONGEST_WAIT {
            let asked = format::duration(Some(wait.as_secs_f64() * 1e3));
            return Ok(ModelRecord {
                error: Some(format!("{} It asks to wait {asked}, which is too long.", failure.message)),
                ..record
            });
        }
        let error = format!("{} Trying again in {:.1}s.", failure.message, wait.as_secs_f64());
        run.show(vec![run.ending(&place.id(&name_in_id(attempt)), Some(&error))]).await;
        tokio::time::sleep(wait).await;
        attempt += 1;
    }
}

async fn stream(run: &Run, place: &Place, ask: Ask<'_>, reply: &mut Reply) -> Result<(), Failure> {
    let mut call = models::Call::open(&run.agents, ask.model, ask.messages, ask.tools).await?;
    let (mut opened, mut tell_at) = (Vec::new(), None::<Instant>);
    loop {
        let progress = match tell_at {
            Some(deadline) => timeout_at(deadline, call.advance(reply)).await.ok(),
            None => Some(call.advance(reply).await),
        };
        let is_over = matches!(progress, Some(Ok(false) | Err(_)));
        let is_first_text = opened.is_empty() && texts(ask, &reply.reasoning, &reply.text).next().is_some();
        if is_over || is_first_text || tell_at.is_some_and(|deadline| deadline <= Instant::now()) {
            for (id, kind, name, text) in texts(ask, &reply.reasoning, &reply.text).collect::<Vec<_>>() {
                if !opened.contains(&id) {
                    opened.push(id);
                    run.show(vec![place.span(run, id, kind, name)]).await;
                }
                run.stream(&place.id(id), kind, text, place.in_member, is_over).await;
            }
            tell_at = None;
        } else {
            tell_at.get_or_insert_with(|| Instant::now() + COALESCE);
        }
        if let Some(outcome) = progress.filter(|_| is_over) {
            return outcome.map(drop);
        }
    }
}
