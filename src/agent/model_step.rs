//! One model call as a step: streamed to readers, with each attempt visible, and recorded.

use std::time::Instant;

use futures::StreamExt;
use serde_json::json;
use trace::{Kind, SpanUpdate, Status, message::Request, progress::TRYING_AGAIN, shown};

use super::{
    debug_log, demo,
    host::server_of,
    place::Place,
    run::{Run, Stop, Streamed},
};
use crate::{
    config::Model,
    journal::{Entry, ModelCall, Recipe, StepId},
    live::{self, now},
    models::{self, Progress},
    playback::comparable,
};

/// Whom a reply's text is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Speaker {
    User,
    /// It is read by the code that asked, and gets no message card.
    Program,
}

#[derive(Clone, Copy)]
pub struct Ask<'a> {
    pub model: &'a Model,
    pub request: &'a Request,
    pub speaks_to: Speaker,
}

/// The model's thinking or its answer, each of which has a card.
struct Text {
    step: StepId,
    kind: Kind,
    name: &'static str,
    content: String,
}

struct Step<'a> {
    run: &'a Run,
    place: &'a Place,
    ask: Ask<'a>,
}

pub async fn call(run: &Run, place: &Place, ask: Ask<'_>) -> Result<ModelCall, Stop> {
    let step = Step { run, place, ask };
    let id = place.parent.model_call();
    let recorded = run.state().journal.model_call(&id).cloned();
    let call = match recorded {
        Some(call) => call,
        None => {
            let call = step.perform().await?;
            run.record(Entry::Model(id.clone(), call.clone()), step.endings(&call)).await?;
            call
        }
    };
    if run.is_reused(&id) {
        step.show_reused(&call).await?;
    } else {
        run.state().spend.add(&call);
    }
    match call.error {
        Some(error) => Err(Stop::Failed(error)),
        None => Ok(call),
    }
}

/// Sets the model, its tokens and their cost. A cost from the price list is left to be worked out on the way in.
pub fn billed(run: &Run, call: &ModelCall, update: SpanUpdate) -> SpanUpdate {
    let mut update =
        SpanUpdate { model: Some(call.model.clone()), usage: call.usage, cost_usd: call.cost_usd, ..update };
    let Some(usage) = &call.usage else { return update };
    if call.is_demo {
        let cost = demo::RATE.cost(usage);
        update.input_cost_usd = Some(cost.input_usd);
        update.output_cost_usd = Some(cost.output_usd);
        update.simulated = Some(true);
    } else if run.live().rules().prices.cost(&call.model, usage, now()).map(|cost| cost.total_usd()) == call.cost_usd {
        update.cost_usd = None;
    }
    update
}

impl Step<'_> {
    fn attempt_id(&self, attempt: u32) -> StepId {
        let first = self.place.parent.model_call();
        if attempt == 1 { first } else { first.child(&attempt.to_string()) }
    }

    fn texts(&self, reasoning: String, text: String) -> Vec<Text> {
        let parent = &self.place.parent;
        let mut texts =
            vec![Text { step: parent.child("thinking"), kind: Kind::Reasoning, name: "Thinking", content: reasoning }];
        if self.ask.speaks_to == Speaker::User {
            texts.push(Text { step: parent.child("message"), kind: Kind::Message, name: "message", content: text });
        }
        texts.retain(|text| !text.content.trim().is_empty());
        texts
    }

    fn texts_of(&self, call: &ModelCall) -> Vec<Text> {
        self.texts(call.message.reasoning(), call.message.text())
    }

    async fn perform(&self) -> Result<ModelCall, Stop> {
        let Self { run, place, ask } = *self;
        let _working = run.begin_work()?;
        if let Some(call) = self.played_back().await? {
            return Ok(call);
        }
        let server = server_of(&run.config, ask.model)
            .map_err(|unknown| Stop::Failed(format!("The model cannot be asked: {unknown}")))?;
        let mut exchange = std::pin::pin!(models::ask(server, ask.model.name(), ask.request));
        let mut opened = Vec::new();
        let mut started = Instant::now();
        let mut latest_attempt = 1;
        loop {
            match exchange.next().await.ok_or(Stop::Cancelled)? {
                Progress::Counted(usage) => {
                    run.show(vec![SpanUpdate { usage: Some(usage), ..run.update(&self.attempt_id(latest_attempt)) }])
                        .await?;
                }
                Progress::Started { attempt } => {
                    latest_attempt = attempt;
                    run.show(vec![self.opening(attempt)]).await?;
                    debug_log::request(run, place, ask.model, ask.request);
                    started = Instant::now();
                }
                Progress::Wrote { reasoning, text } => {
                    self.stream(self.texts(reasoning, text), &mut opened, live::Progress::Growing).await?;
                }
                Progress::Retrying { attempt, error, wait } => {
                    let error = format!("{error} {TRYING_AGAIN} {:.1}s.", wait.as_secs_f64());
                    debug_log::retry(run, place, &error);
                    run.show(vec![run.ending(&self.attempt_id(attempt), Some(&error))]).await?;
                }
                Progress::Ended(answer) => {
                    let call = run.host.priced(*answer, ask.model);
                    debug_log::reply(run, place, &call, started.elapsed());
                    self.stream(self.texts_of(&call), &mut opened, live::Progress::Whole).await?;
                    return Ok(call);
                }
            }
        }
    }

    /// The recorded reply, in an offline test.
    async fn played_back(&self) -> Result<Option<ModelCall>, Stop> {
        let Self { run, place, ask } = *self;
        let Some(playback) = &run.playback else { return Ok(None) };
        let request = comparable(ask.model.name(), ask.request, &run.live().rules());
        let Some((recorded, warning)) = playback.reply_to(&request).map_err(Stop::failed)? else { return Ok(None) };
        let call = ModelCall { usage: None, cost_usd: Some(0.0), ..recorded.call.clone() };
        let mut updates = vec![SpanUpdate { warnings: Vec::from_iter(warning), ..self.opening(1) }];
        updates.extend(self.texts_of(&call).iter().map(|text| place.opening(run, &text.step, text.kind, text.name)));
        run.show(updates).await?;
        Ok(Some(call))
    }

    /// `opened` are the kinds of text that have their card already.
    async fn stream(&self, texts: Vec<Text>, opened: &mut Vec<Kind>, progress: live::Progress) -> Result<(), Stop> {
        for Text { step, kind, name, content } in texts {
            if !opened.contains(&kind) {
                opened.push(kind);
                self.run.show(vec![self.place.opening(self.run, &step, kind, name)]).await?;
            }
            let text = Streamed { span_id: step.as_str(), kind, so_far: &content, in_member: self.place.in_member };
            self.run.stream(text, progress).await;
        }
        Ok(())
    }

    fn opening(&self, attempt: u32) -> SpanUpdate {
        let model = self.ask.model;
        SpanUpdate {
            model: Some(model.name().into()),
            input: Some(shown::write_request(self.ask.request)),
            note: if attempt > 1 { Some(format!("attempt {attempt}")) } else { None },
            attributes: json!({"provider_model": model}).as_object().cloned(),
            ..self.place.opening(self.run, &self.attempt_id(attempt), Kind::Llm, model.name())
        }
    }

    fn endings(&self, call: &ModelCall) -> Vec<SpanUpdate> {
        let run = self.run;
        let status = Some(if call.error.is_some() { Status::Incomplete } else { Status::Ok });
        let end_text = |text: Text| SpanUpdate { status, output: Some(text.content.into()), ..run.update(&text.step) };
        let mut updates: Vec<SpanUpdate> = self.texts_of(call).into_iter().map(end_text).collect();
        let mut ending = run.ending(&self.attempt_id(call.attempt), call.error.as_deref());
        if call.error.is_none() || !call.message.parts.is_empty() {
            ending.output = Some(shown::write_message(&call.message));
        }
        if let Some(reason) = &call.finish_reason {
            ending.attributes = json!({"finish_reason": reason}).as_object().cloned();
        }
        updates.push(billed(run, call, SpanUpdate { ttft_ms: call.ttft_ms, note: call.note.clone(), ..ending }));
        updates
    }

    /// A fork shows copies of the spans that it took over, with what was sent then.
    async fn show_reused(&self, call: &ModelCall) -> Result<(), Stop> {
        let Self { run, place, .. } = *self;
        let mut opening = SpanUpdate { name: Some(call.model.clone()), ..self.opening(call.attempt) };
        if let Some(fork) = &run.request.fork
            && !matches!(run.request.recipe, Recipe::Trace(_))
            && let Ok(Some(original)) = run.live().span(&fork.turn_id, &opening.id).await
        {
            opening.input = original.payload.input;
            opening.attributes = Some(original.payload.attributes);
        }
        let mut updates = vec![opening];
        updates.extend(self.texts_of(call).iter().map(|text| place.opening(run, &text.step, text.kind, text.name)));
        updates.extend(self.endings(call));
        run.show(updates.into_iter().map(|update| SpanUpdate { reused: Some(true), ttft_ms: None, ..update }).collect())
            .await
    }
}
