//! Pausing a run at one of its calls until a person has decided.

use std::time::Duration;

use trace::SpanUpdate;

use super::run::{Run, Stop};
use crate::journal::{Decided, Entry, Journal, JournalError, StepId};

/// With nothing else at work for this long, a paused run lets go of its task.
const IDLE: Duration = Duration::from_millis(50);
const RECHECK: Duration = Duration::from_secs(1);

/// The decision on a call, waiting for it only while other work keeps the run alive. `paused_span` is shown if the call
/// has not paused before.
pub async fn decided(run: &Run, paused_span: SpanUpdate) -> Result<Decided, Stop> {
    run.check_not_stopping()?;
    let step = StepId::of_span(&paused_span.id);
    let has_paused = run.state().journal.has_paused(&step);
    if !has_paused {
        run.record(Entry::Paused(step.clone()), vec![paused_span]).await?;
    }
    let mut working = run.watch_work();
    loop {
        let news = run.live().run_news.notified();
        match Journal::stored_decision(run.live(), &run.turn_id, &step).await {
            Ok(Some(decided)) => return Ok(decided),
            Ok(None) | Err(JournalError::Store(_)) => {}
            Err(unreadable) => return Err(Stop::failed(unreadable)),
        }
        let is_idle = *working.borrow_and_update() == 0;
        tokio::select! {
            () = news => {}
            _ = working.changed() => {}
            () = tokio::time::sleep(if is_idle { IDLE } else { RECHECK }) => if is_idle {
                run.state().awaited.push(step);
                return Err(Stop::Paused);
            },
        }
    }
}
