//! Stores what was read from a file, a slice at a time so that live spans keep flowing.

use std::collections::HashSet;

use formats::sources::Reading;
use futures::{StreamExt, stream};
use trace::{
    Origin,
    commands::{ImportProgress, Imported},
};

use super::{fitting::fit_to_stored, restore::restore};
use crate::{
    live::{Live, is_valid_id},
    refusal::Refusal,
};

const SPANS_AT_ONCE: usize = 1_000;
const RECORDS_AT_ONCE: usize = 64;
const TURN_IDS_LISTED: usize = 100;

pub struct Import<'a> {
    /// Where the file came in, for the list of arrivals.
    pub route: &'a str,
    pub origin: Origin,
    /// Files the turns under this project.
    pub project: Option<String>,
}

pub async fn import(
    live: &Live,
    reading: Reading,
    how: Import<'_>,
    report: impl Fn(ImportProgress),
) -> Result<Imported, Refusal> {
    let Reading { format, mut updates, mut records, scores, skipped, problems, .. } = reading;
    fit_to_stored(live, &mut updates).await?;
    let mut summary = Imported { format: format.into(), skipped, problems, ..Imported::default() };
    let mut seen = HashSet::new();
    let mut total = 0;
    for update in updates.iter_mut().chain(records.iter_mut().flat_map(|record| &mut record.spans)) {
        update.project = how.project.clone().or(update.project.take());
        total += 1;
        if !seen.contains(&update.turn_id) && is_valid_id(&update.turn_id) && is_valid_id(&update.id) {
            seen.insert(update.turn_id.clone());
            summary.turns += 1;
            if summary.turn_ids.len() < TURN_IDS_LISTED {
                summary.turn_ids.push(update.turn_id.clone());
            }
        }
    }

    // Until its last slice is in, a turn may look cut off; that is derived, and heals.
    let mut updates = updates.into_iter();
    while updates.len() > 0 {
        let slice = Reading { updates: updates.by_ref().take(SPANS_AT_ONCE).collect(), ..Reading::default() };
        summary.add(&live.receive(how.route, how.origin, slice, Vec::new()).await?.into());
        report(ImportProgress { done: summary.spans, total });
    }
    let mut restored = stream::iter(records).map(|record| restore(live, record)).buffered(RECORDS_AT_ONCE);
    while let Some(part) = restored.next().await {
        summary.add(&part?);
        report(ImportProgress { done: summary.spans, total });
    }
    summary.add(&live.score_all(scores).await?.into());
    if summary.spans == 0 && summary.skipped > 0 {
        return Err(Refusal::Invalid(format!("nothing could be imported: {}", summary.problems.join("; "))));
    }
    Ok(summary)
}
