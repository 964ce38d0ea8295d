//! Shows a remote agent's spans as this turn's own.

use std::collections::BTreeMap;

use serde_json::Value;
use trace::{Kind, SpanUpdate, Status, TeamRole, Verdict, text_of};

use super::dialogue::Answered;
use crate::{
    agent::run::{Run, Stop, Streamed},
    journal::StepId,
    live::Progress,
};

/// Bounds the walk up a sender's parents, which may go in a circle.
const DEEPEST_NESTING: usize = 16;

pub struct Mirror<'a> {
    run: &'a Run,
    /// The latest of each span.
    spans: BTreeMap<String, SpanUpdate>,
    verdicts: BTreeMap<String, Verdict>,
}

impl<'a> Mirror<'a> {
    pub fn new(run: &'a Run) -> Self {
        Self { run, spans: BTreeMap::new(), verdicts: BTreeMap::new() }
    }

    /// For spans that were shown before a pause.
    pub fn take_over(&mut self, changed: Vec<SpanUpdate>) {
        self.spans.extend(changed.into_iter().map(|span| (span.id.clone(), span)));
    }

    pub fn paused(&self) -> Vec<SpanUpdate> {
        self.spans.values().filter(|span| span.status == Some(Status::Paused)).cloned().collect()
    }

    pub fn is_decided(&self, span: &SpanUpdate) -> bool {
        self.verdicts.contains_key(&span.id)
    }

    pub fn note_decisions(&mut self, answers: &[Answered]) {
        self.verdicts.extend(answers.iter().map(|answered| (answered.span.id.clone(), answered.decided.verdict)));
    }

    fn is_in_member(&self, span: &SpanUpdate) -> bool {
        let ancestry = std::iter::successors(Some(span), |span| self.spans.get(span.parent_id.as_ref()?));
        ancestry.take(DEEPEST_NESTING).any(|span| span.role == Some(TeamRole::Member))
    }

    pub async fn show(&mut self, changed: Vec<SpanUpdate>) -> Result<(), Stop> {
        let known: Vec<bool> = changed.iter().map(|span| self.spans.contains_key(&span.id)).collect();
        self.take_over(changed.clone());
        let mut updates = Vec::new();
        let mut growing = Vec::new();
        for (span, is_known) in changed.iter().zip(known) {
            let is_finished = span.status.is_some_and(Status::is_finished);
            match self.text_of(span) {
                Some(text) if !is_finished => {
                    growing.push(text);
                    if !is_known {
                        updates.push(SpanUpdate { output: None, ..span.clone() });
                    }
                }
                text => {
                    if let Some(text) = text {
                        self.run.stream(text, Progress::Whole).await;
                    }
                    updates.extend(self.update_for(span.clone()));
                }
            }
        }
        if !updates.is_empty() {
            self.run.show(updates).await?;
        }
        for text in growing {
            self.run.stream(text, Progress::Growing).await;
        }
        Ok(())
    }

    fn text_of<'s>(&self, span: &'s SpanUpdate) -> Option<Streamed<'s>> {
        let kind = span.kind.filter(|kind| matches!(kind, Kind::Message | Kind::Reasoning))?;
        let so_far = span.output.as_ref()?.as_str()?;
        Some(Streamed { span_id: &span.id, kind, so_far, in_member: self.is_in_member(span) })
    }

    /// The run itself ends the root and shows pauses, once it is ready for what follows them.
    fn update_for(&self, mut span: SpanUpdate) -> Option<SpanUpdate> {
        if StepId::of_span(&span.id).is_root() {
            return Some(SpanUpdate {
                status: None,
                ended_at: None,
                agent: None,
                error: None,
                output: None,
                pause: None,
                ..span
            });
        }
        if span.status == Some(Status::Paused) {
            return None;
        }
        // A decision has already said what became of its call, where the agent says nothing more.
        match (self.verdicts.get(&span.id), span.status) {
            // If it reports a result all the same, the card must show that.
            (Some(Verdict::Reject), _) => {
                let output = Some(span.output?);
                return Some(SpanUpdate { output, ..SpanUpdate::new(span.turn_id, span.id) });
            }
            (Some(Verdict::Answer), Some(Status::Cancelled)) => span.status = Some(Status::Ok),
            _ => {}
        }
        span.note = span.note.filter(|_| span.kind != Some(Kind::Tool));
        span.pause = None;
        Some(span)
    }

    /// How the agent's run ended.
    pub fn answer(&self, url: &str) -> Result<String, Stop> {
        let root = self.spans.get(StepId::root().as_str()).cloned().unwrap_or_default();
        match root.status {
            Some(Status::Ok) => {}
            Some(Status::Cancelled) => return Err(Stop::Cancelled),
            Some(Status::Error) => {
                return Err(Stop::failed(root.error.as_deref().unwrap_or("The agent reported an error.")));
            }
            _ if self.spans.is_empty() => {
                return Err(Stop::Failed(format!("{url} sent no events that could be read.")));
            }
            _ => return Err(Stop::failed("The agent's stream ended before its run did.")),
        }
        let messages = self.spans.values().filter(|span| span.kind == Some(Kind::Message) && !self.is_in_member(span));
        let last_message = messages.max_by_key(|span| span.started_at).and_then(|span| span.output.clone());
        let answer = root.output.filter(Value::is_string).or(last_message);
        Ok(answer.map(|text| text_of(&text).into_owned()).unwrap_or_default())
    }
}
