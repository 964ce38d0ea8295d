//! The spans of one round: its model call, the reply's texts, and its tool cards.

use std::{sync::Arc, time::Instant};

use formats::traffic::{Card, Place, RoundId};
use serde_json::{Value, json};
use trace::{Delta, Kind, SpanUpdate, Status, Time};

use super::{secrets::Secrets, state::Proxy};
use crate::{
    journal::{Entry, Outcome, StepId, ToolCallRecord},
    live::now,
};

/// Reports for one request, with its credentials masked.
#[derive(Clone)]
pub struct Reporter {
    pub proxy: Arc<Proxy>,
    pub secrets: Secrets,
}

impl Reporter {
    pub fn show(&self, mut updates: Vec<SpanUpdate>) {
        updates.iter_mut().for_each(|update| self.secrets.mask_update(update));
        self.proxy.outbox.add(updates, Vec::new());
    }

    /// Only a turn that the server runs has a journal.
    pub fn record(&self, entry: impl FnOnce() -> Entry) {
        if self.proxy.settings.rules.is_some() {
            self.proxy.outbox.add(Vec::new(), vec![self.secrets.masked(entry())]);
        }
    }

    /// `update` is of the card, and may say more of it.
    pub fn end_card(&self, update: SpanUpdate, card: &Card, mut outcome: Outcome) {
        let status = match &outcome.error {
            Some(_) if outcome.rejected => Status::Cancelled,
            Some(_) => Status::Error,
            None => Status::Ok,
        };
        // A result may come after the card was given up on.
        self.show(vec![SpanUpdate {
            reopens: !outcome.rejected,
            status: Some(status),
            ended_at: update.ended_at.or(Some(now())),
            output: Some(outcome.result.clone()).filter(|_| outcome.error.is_none()),
            error: outcome.error.clone(),
            ..update
        }]);
        self.record(|| {
            outcome.edited_arguments = card.unedited_arguments.as_ref().map(|_| card.arguments.clone());
            let arguments = card.unedited_arguments.clone().unwrap_or_else(|| card.arguments.clone());
            Entry::Tool(StepId::of_span(&card.span_id), ToolCallRecord { name: card.name.clone(), arguments, outcome })
        });
    }
}

pub struct Steps {
    pub round: RoundId,
    pub place: Place,
    iteration_id: String,
    started: Instant,
    last_start: Time,
    pub ttft_ms: Option<f64>,
    /// The texts that have a span, each with the length that readers have been told of.
    texts: Vec<(Kind, usize)>,
}

impl Steps {
    pub fn new(round: RoundId, place: Place, iteration_id: String) -> Self {
        Self {
            round,
            place,
            iteration_id,
            started: Instant::now(),
            last_start: now(),
            ttft_ms: None,
            texts: Vec::new(),
        }
    }

    pub fn id(&self, step: &str) -> String {
        format!("{}.{step}", self.iteration_id)
    }

    pub fn update(&self, step: &str) -> SpanUpdate {
        self.place.update(&self.id(step))
    }

    pub fn opening(&mut self, step: &str, kind: Kind, name: &str) -> SpanUpdate {
        self.last_start = now().max(Time::from_micros(self.last_start.micros() + 1));
        SpanUpdate {
            parent_id: Some(self.iteration_id.clone()),
            kind: Some(kind),
            name: Some(name.into()),
            agent: self.place.agent.clone(),
            status: Some(Status::Running),
            started_at: Some(self.last_start),
            proxied: Some(true),
            ..self.update(step)
        }
    }

    pub fn card_opening(&mut self, index: usize, card: &Card) -> SpanUpdate {
        let call_id = Some(card.call_id.as_str()).filter(|id| !formats::wire::is_made_up(id));
        SpanUpdate {
            input: Some(card.arguments.clone()),
            attributes: call_id.and_then(|id| json!({"tool_call_id": id}).as_object().cloned()),
            provider_ids: call_id.into_iter().map(Into::into).collect(),
            ..self.opening(&card_step(index), Kind::Tool, if card.name.is_empty() { "tool" } else { &card.name })
        }
    }

    pub fn note_output(&mut self) {
        self.ttft_ms.get_or_insert_with(|| self.started.elapsed().as_micros() as f64 / 1e3);
    }

    /// Opens the span of each text that is new. Returns the texts that have one.
    fn open_texts(&mut self, reasoning: String, text: String, reporter: &Reporter) -> Vec<(Kind, String)> {
        let mut texts = vec![(Kind::Reasoning, reasoning), (Kind::Message, text)];
        texts.retain(|(_, content)| !content.trim().is_empty());
        for &(kind, _) in &texts {
            if self.texts.iter().all(|(opened, _)| *opened != kind) {
                self.texts.push((kind, 0));
                let name = if kind == Kind::Message { "message" } else { "Thinking" };
                reporter.show(vec![self.opening(kind.as_str(), kind, name)]);
            }
        }
        texts
    }

    pub fn stream_texts(&mut self, reasoning: String, text: String, reporter: &Reporter) {
        for (kind, mut text) in self.open_texts(reasoning, text, reporter) {
            let Some((_, told)) = self.texts.iter_mut().find(|(it, told)| *it == kind && *told != text.len()) else {
                continue;
            };
            *told = text.len();
            reporter.secrets.mask_text(&mut text);
            let turn_id = self.place.turn_id.clone();
            reporter.proxy.outbox.draft(Delta { turn_id, span_id: self.id(kind.as_str()), kind, offset: 0, text });
        }
    }

    pub fn text_endings(
        &mut self,
        reasoning: String,
        text: String,
        status: Status,
        reporter: &Reporter,
    ) -> Vec<SpanUpdate> {
        let texts = self.open_texts(reasoning, text, reporter);
        let ending = |(kind, text): (Kind, String)| SpanUpdate {
            status: Some(status),
            ended_at: Some(now().max(self.last_start)),
            output: Some(Value::from(text)),
            ..self.update(kind.as_str())
        };
        texts.into_iter().map(ending).collect()
    }
}

pub fn card_step(index: usize) -> String {
    format!("t{index}")
}
