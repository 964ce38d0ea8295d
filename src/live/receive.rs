//! Takes in what a reader made of a request, and notes its arrival for the Connect page.

use std::collections::HashSet;

use formats::sources::Reading;
use trace::{Arrival, Origin, SpanUpdate, Status, commands::Imported, shorten};

use super::{Live, LiveError, jobs::Receipt, now};

impl Live {
    /// The receipt also counts what could not be read.
    pub async fn receive(
        &self,
        route: &str,
        origin: Origin,
        reading: Reading,
        heartbeats: Vec<String>,
    ) -> Result<Receipt, LiveError> {
        let turn_id = reading.updates.last().map(|update| update.turn_id.clone());
        let mut of_turn = reading.updates.iter().rev().filter(|update| Some(&update.turn_id) == turn_id.as_ref());
        let project = self.caller.project.clone().or_else(|| of_turn.find_map(|update| update.project.clone()));
        let mut receipt = match origin {
            Origin::Batch => self.ingest_otlp(reading.updates).await?,
            _ => self.ingest(origin, reading.updates, heartbeats).await?,
        };
        receipt.add(self.score_all(reading.scores).await?);
        receipt.rejected += reading.skipped;
        receipt.reasons.extend(reading.problems);
        self.metrics.count_spans(0, reading.skipped);

        let redactor = &self.rules().redactor;
        for reason in &mut receipt.reasons {
            *reason = shorten(&redactor.text(reason), 400);
        }
        // The other routes refuse a request with nothing good in it, and that refusal is noted.
        let is_otlp = !route.starts_with("/api");
        if receipt.accepted > 0 || receipt.rejected > 0 && is_otlp {
            self.note_arrival(Arrival {
                at: now(),
                route: route.into(),
                project: project.map(|name| shorten(&redactor.text(&name), 100)),
                turn_id,
                spans: receipt.added.saturating_sub(reading.derived),
                problem: receipt.reasons.first().cloned(),
            });
        }
        Ok(receipt)
    }

    pub fn note_arrival(&self, arrival: Arrival) {
        let project = self.caller.project.clone().or(arrival.project);
        self.metrics.note_arrival(self.caller.project.clone(), Arrival { project, ..arrival });
    }

    /// Newest first. A project's key sees what that project's keys sent, since any other request may have mixed projects.
    pub fn arrivals(&self) -> Vec<Arrival> {
        self.metrics.arrivals(self.caller.project.as_deref())
    }

    /// Only a sender that also beats sends a span before its end. A collector may mix its turns with others.
    async fn ingest_otlp(&self, updates: Vec<SpanUpdate>) -> Result<Receipt, LiveError> {
        let running = updates.iter().filter(|update| update.status == Some(Status::Running));
        let live_turns: HashSet<String> = running.map(|update| update.turn_id.clone()).collect();
        if live_turns.is_empty() {
            return self.ingest(Origin::Batch, updates, Vec::new()).await;
        }
        let (live, ended): (Vec<_>, Vec<_>) = updates.into_iter().partition(|it| live_turns.contains(&it.turn_id));
        let mut receipt = self.ingest(Origin::Live, live, Vec::new()).await?;
        if !ended.is_empty() {
            receipt.add(self.ingest(Origin::Batch, ended, Vec::new()).await?);
        }
        Ok(receipt)
    }
}

impl From<Receipt> for Imported {
    fn from(Receipt { accepted, added, rejected, reasons, .. }: Receipt) -> Self {
        Self { spans: accepted, new_spans: added, skipped: rejected, problems: reasons, ..Self::default() }
    }
}
