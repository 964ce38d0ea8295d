//! Stores what was read from a file, a slice at a time so that live spans keep flowing.

use std::collections::HashSet;

use formats::sources::{Reading, archive::Record};
use futures::{StreamExt, stream};
use trace::{
    Origin,
    commands::{ImportProgress, Imported},
    keys::Role,
};

use super::{
    fitting::fit_to_stored,
    restore::{fill_in, restore},
};
use crate::{
    live::{Live, is_valid_id},
    refusal::Refusal,
};

const SPANS_AT_ONCE: usize = 1_000;
const RECORDS_AT_ONCE: usize = 64;
const TURN_IDS_LISTED: usize = 100;

/// For a file from a project's key, which may not speak for other keys.
fn distrust(record: &mut Record) {
    for decision in record.spans.iter_mut().filter_map(|span| span.decision.as_mut()) {
        decision.key_name = None;
    }
    // It may store its test runs, but nothing that the server's own agents would go on from.
    if let Some(turn) = record.turn.as_mut().filter(|turn| turn.test_run.is_some()) {
        turn.origin = Origin::File;
        record.journal.clear();
    }
}

/// One file, which may be read in several parts.
pub struct Import<'a> {
    live: &'a Live,
    /// Where the file came in, for the list of arrivals.
    route: &'a str,
    origin: Origin,
    /// Files the turns under this project.
    project: Option<String>,
    seen: HashSet<String>,
    summary: Imported,
}

impl<'a> Import<'a> {
    pub fn new(live: &'a Live, route: &'a str, origin: Origin, project: Option<String>) -> Self {
        Self { live, route, origin, project, seen: HashSet::new(), summary: Imported::default() }
    }

    fn check_rights(&self, records: &[Record]) -> Result<(), Refusal> {
        let caller = &self.live.caller;
        let may_import = |record: &Record| {
            caller.is_admin()
                || record.is_plain_trace()
                || caller.role == Role::Full && (record.is_outside_turn() || record.is_run_alone())
        };
        if records.iter().all(may_import) {
            return Ok(());
        }
        let cause = "an agent-steps export holds state and history; import it with AGENT_STEPS_TOKEN, or a full key for all projects";
        Err(Refusal::Forbidden(cause.into()))
    }

    pub async fn add(&mut self, reading: Reading, report: impl Fn(ImportProgress)) -> Result<(), Refusal> {
        let Reading { format, mut updates, mut records, scores, skipped, problems, share_read, .. } = reading;
        if !self.live.caller.is_admin() {
            records.iter_mut().for_each(distrust);
        }
        self.check_rights(&records)?;
        let (live, summary) = (self.live, &mut self.summary);
        fit_to_stored(live, &mut updates).await?;
        summary.format = format.into();
        summary.go_on_with(&Imported { skipped, problems, ..Imported::default() });
        let (mut records, rests): (Vec<_>, Vec<_>) = records.into_iter().partition(|record| record.rest_of.is_none());
        let mut total = summary.spans;
        for update in updates.iter_mut().chain(records.iter_mut().flat_map(|record| &mut record.spans)) {
            update.project = self.project.clone().or(update.project.take());
            total += 1;
            if !self.seen.contains(&update.turn_id) && is_valid_id(&update.turn_id) && is_valid_id(&update.id) {
                self.seen.insert(update.turn_id.clone());
                summary.turns += 1;
                if summary.turn_ids.len() < TURN_IDS_LISTED {
                    summary.turn_ids.push(update.turn_id.clone());
                }
            }
        }
        let total = share_read.map_or(total, |share| (total as f64 / share) as usize);
        // Until its last slice is in, a turn may look cut off; that is derived, and heals.
        let mut updates = updates.into_iter();
        while updates.len() > 0 {
            let slice = Reading { updates: updates.by_ref().take(SPANS_AT_ONCE).collect(), ..Reading::default() };
            summary.add(&live.receive(self.route, self.origin, slice, Vec::new()).await?.into());
            report(ImportProgress { done: summary.spans, total });
        }
        let mut restored = stream::iter(records).map(|record| restore(live, record)).buffered(RECORDS_AT_ONCE);
        while let Some(part) = restored.next().await {
            summary.add(&part?);
            report(ImportProgress { done: summary.spans, total });
        }
        for rest in rests {
            summary.add(&fill_in(live, rest).await?);
        }
        summary.add(&live.score_all(scores).await?.into());
        Ok(())
    }

    pub fn finish(self) -> Result<Imported, Refusal> {
        if self.summary.spans == 0 && self.summary.skipped > 0 {
            return Err(Refusal::Invalid(format!("nothing could be imported: {}", self.summary.problems.join("; "))));
        }
        Ok(self.summary)
    }
}
