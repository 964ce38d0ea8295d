//! Mends, within a commit, what only shows when a turn's spans are read together.

use trace::{SpanUpdate, asked::with_asked_arguments};

use super::{batch::Batch, jobs::Receipt};
use crate::store::StoreError;

impl Batch<'_> {
    pub async fn reconcile(&mut self) -> Result<(), StoreError> {
        let mut arguments = Vec::new();
        for turn in self.turns.values_mut() {
            for (at, askers) in turn.state.askers(&turn.changed) {
                turn.load_payloads(&mut self.writing, askers.iter().copied()).await?;
                let replies = askers.iter().filter_map(|&asker| turn.payload(asker)?.output.as_ref());
                arguments.extend(with_asked_arguments(turn.state.stored(at).0, replies));
            }
        }
        self.apply(arguments, &mut Receipt::default()).await?;

        let changed =
            self.turns.values().filter(|turn| turn.state.may_need_reconciling(&turn.changed, turn.row.span_count));
        let twins: Vec<SpanUpdate> = changed.flat_map(|turn| turn.state.reconciled()).collect();
        self.apply(twins, &mut Receipt::default()).await
    }
}
