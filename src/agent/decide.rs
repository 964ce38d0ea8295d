//! Deciding on a paused tool call. The first decision to commit is the only one.

use std::{sync::Arc, time::Duration};

use formats::rules::MASK;
use trace::{Decision, Origin, Span, SpanUpdate, Status, Verdict, commands::Decide};

use super::{
    Agents, Refusal,
    journal::Journal,
    tool_step::decision_step,
    tools::{Outcome, check_arguments},
    unmask,
};
use crate::{
    live::{Condition, Control, now},
    store::RunChange,
};

impl Agents {
    pub async fn decide(self: &Arc<Self>, turn_id: &str, span_id: &str, choice: Decide) -> Result<(), Refusal> {
        let live = &self.live;
        let turn = live.listed_turn(turn_id).await?.ok_or_else(|| Refusal::no_turn(turn_id))?;
        let (span, payload) =
            live.stored_span(turn_id, span_id).await?.ok_or_else(|| Refusal::no_span(turn_id, span_id))?;
        let not_paused =
            || Refusal::Conflict("this call is not waiting for a decision; someone may have decided already".into());
        if span.status != Status::Paused {
            return Err(not_paused());
        }
        if turn.origin == Origin::File || span.note.as_deref() == Some(Span::CONFIRMED_ELSEWHERE) {
            return Err(Refusal::Conflict(
                "this call waits in the agent's own program, and only that program can answer it".into(),
            ));
        }
        if choice.decision == Verdict::Answer {
            return Err(Refusal::Conflict("this call cannot be given a result; approve or reject it".into()));
        }
        let is_approved = choice.decision == Verdict::Approve;
        let edited = choice.input.filter(|input| is_approved && Some(input) != payload.input.as_ref());
        if let Some(edited) = &edited {
            if payload.attributes.get("editable").is_some_and(|editable| *editable == false) {
                return Err(Refusal::Invalid(
                    "an AG-UI agent or an Agno team takes no edited arguments; approve or reject the call".into(),
                ));
            }
            // A masked value is checked once it has been put back.
            let is_masked = |value: &serde_json::Value| value.as_str().is_some_and(|text| text.contains(MASK));
            let any_object = serde_json::json!({"type": "object"});
            for schema in [Some(&any_object), payload.attributes.get("parameters")].into_iter().flatten() {
                check_arguments(schema, edited, is_masked).map_err(Refusal::Invalid)?;
            }
            if let Some(shown) = payload.input.as_ref().filter(|_| turn.origin.is_own()) {
                unmask::check(edited, shown).map_err(Refusal::Invalid)?;
            }
        }

        let reason = choice.reason.filter(|reason| !reason.trim().is_empty());
        let decision = Decision {
            decision: choice.decision,
            at: now(),
            reason,
            original_input: payload.input,
            input: edited,
            output: None,
        };
        let update = SpanUpdate {
            status: Some(if is_approved { Status::Running } else { Status::Cancelled }),
            error: (!is_approved).then(|| Outcome::rejected(decision.reason.as_deref()).error).flatten(),
            note: Some(
                if !is_approved {
                    "rejected"
                } else if decision.input.is_some() {
                    "edited"
                } else {
                    "approved"
                }
                .into(),
            ),
            input: decision.input.clone(),
            decision: Some(decision.clone().into()),
            ..SpanUpdate::new(turn_id, span_id)
        };
        let mut control =
            Control { only_if: Some(Condition::Paused(span_id.into())), updates: vec![update], ..Control::of(turn_id) };
        if turn.origin.is_own() {
            let mut journal = Journal::default();
            journal.keep_private(live);
            control.journal.push(journal.put(live, &decision_step(span_id), &decision));
            control.run = turn.conversation_id.map(|conversation_id| RunChange::Park { conversation_id });
        }
        if !live.control(control).await? {
            return Err(not_paused());
        }
        if !turn.origin.is_own() || !self.resume(turn_id).await? {
            live.announce_run_news().await;
        }
        Ok(())
    }

    /// For a program that paused a call of its own. `None` if nobody decides within `patience`.
    pub async fn await_decision(
        &self,
        turn_id: &str,
        span_id: &str,
        patience: Duration,
    ) -> Result<Option<Decision>, Refusal> {
        const RECHECK: Duration = Duration::from_secs(2);
        let decision = async {
            loop {
                let news = self.live.run_news.notified();
                let (_, payload) =
                    self.live.stored_span(turn_id, span_id).await?.ok_or_else(|| Refusal::no_span(turn_id, span_id))?;
                if let Some(decision) = payload.decision {
                    return Ok(*decision);
                }
                tokio::time::timeout(RECHECK, news).await.ok();
            }
        };
        self.live
            .closing
            .run_until_cancelled(tokio::time::timeout(patience, decision))
            .await
            .and_then(Result::ok)
            .transpose()
    }
}
