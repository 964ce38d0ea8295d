//! Calls that another program has paused, and holds until it has read their decision.

use std::time::Duration;

use trace::{Decision, Origin, SpanUpdate, Status, Verdict, keys::Role};

use crate::{
    live::{Condition, Control, Live, now},
    refusal::Refusal,
};

/// The reason that a waiting call is rejected with when its turn is stopped.
pub const STOPPED: &str = "The turn was stopped.";
/// Well within the silence after which a sender is stale.
const RECHECK: Duration = Duration::from_secs(1);

/// `None` if nobody decides within `patience`. While this waits, the program counts as alive.
pub async fn await_decision(
    live: &Live,
    turn_id: &str,
    span_id: &str,
    patience: Duration,
) -> Result<Option<Decision>, Refusal> {
    let decision = async {
        let turn = live.listed_turn(turn_id).await?.ok_or_else(|| Refusal::no_span(turn_id, span_id))?;
        loop {
            let news = live.run_news.notified();
            let (span, payload) =
                live.stored_span(turn_id, span_id).await?.ok_or_else(|| Refusal::no_span(turn_id, span_id))?;
            if let Some(decision) = payload.decision {
                return Ok(*decision);
            }
            if span.status == Status::Paused && turn.origin == Origin::Live && live.caller.role != Role::Read {
                live.note_poll(turn_id).await?;
            }
            tokio::time::timeout(RECHECK, news).await.ok();
        }
    };
    match live.closing.run_until_cancelled(tokio::time::timeout(patience, decision)).await {
        Some(Ok(decision)) => decision.map(Some),
        Some(Err(_)) | None => Ok(None),
    }
}

/// Ends a turn whose program is gone or waits for us. A call that waits is rejected, in case the program still asks.
pub async fn stop_outside_turn(live: &Live, turn_id: &str) -> Result<(), Refusal> {
    let state = live.stored_turn(turn_id).await?.ok_or_else(|| Refusal::no_turn(turn_id))?.state;
    if state.head.origin == Origin::File || !state.awaits_answer() && !state.turn().stale {
        return Err(Refusal::conflict("this turn is run by another program, and only that program can stop it"));
    }
    let paused = state.unfinished().map(|at| state.stored(at).0).filter(|span| span.status == Status::Paused);
    let mut updates = Vec::new();
    let mut only_if = Vec::new();
    for span in paused {
        let reason = Some(STOPPED.into());
        let decision = Decision {
            decision: Verdict::Reject,
            at: now(),
            reason,
            original_input: None,
            input: None,
            output: None,
            key_name: live.caller.key_name.clone(),
        };
        updates.push(SpanUpdate { decision: Some(Box::new(decision)), ..SpanUpdate::new(turn_id, &span.id) });
        only_if.push(Condition::Paused(span.id.clone()));
    }
    let control = Control { only_if, updates, end_unfinished: Some((Status::Cancelled, None)), ..Control::of(turn_id) };
    if !live.control(control).await? {
        return Err(Refusal::conflict("someone decided on a call of this turn just now; look at it again"));
    }
    live.announce_run_news().await;
    Ok(())
}
