//! Fits a log of events to what the store already has under the same ids.

use std::collections::HashMap;

use formats::sources::{ag_ui, agno};
use trace::SpanUpdate;

use crate::{live::Live, store::StoreError};

pub async fn fit_to_stored(live: &Live, updates: &mut [SpanUpdate]) -> Result<(), StoreError> {
    let mut other_ids = HashMap::new();
    let mut starts = HashMap::new();
    for root in updates.iter().filter(|update| update.parent_id.is_none()) {
        let attribute = |name: &str| root.attributes.as_ref()?.get(name);
        // AG-UI clients choose their own ids, and many use the same ones for every run.
        if let Some(print) = attribute(ag_ui::RUN_PRINT).and_then(|print| print.as_str())
            && let Some((_, stored)) = live.stored_span(&root.turn_id, &root.id).await?
            && stored.attributes.get(ag_ui::RUN_PRINT).is_some_and(|other| other != print)
        {
            other_ids.insert(root.turn_id.clone(), format!("{}.{print}", root.turn_id));
        }
        // The log of an Agno run that goes on after a pause does not say when the run and its call began.
        if attribute(agno::CONTINUED).is_some()
            && let Some(detail) = live.turn(&root.turn_id).await?
        {
            starts.extend(detail.spans.iter().map(|span| ((span.turn_id.clone(), span.id.clone()), span.started_at)));
        }
    }
    if other_ids.is_empty() && starts.is_empty() {
        return Ok(());
    }
    for update in updates {
        if let Some(&start) = starts.get(&(update.turn_id.clone(), update.id.clone())) {
            update.started_at = Some(start);
        }
        if let Some(id) = other_ids.get(&update.turn_id) {
            update.turn_id.clone_from(id);
        }
    }
    Ok(())
}
