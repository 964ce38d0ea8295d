//! The host of a proxy within the server.

use std::{sync::Arc, time::Duration};

use formats::{rules::Identity, sources::Reading};
use futures::{FutureExt, future::BoxFuture};
use trace::Origin;

use super::host::{Host, News, Undelivered};
use crate::{
    journal::{Decided, Journal, StepId},
    live::{Condition, Control, Live},
    pause::await_decision,
};

const PATIENCE: Duration = Duration::from_secs(20);

pub struct LiveHost {
    pub live: Arc<Live>,
    /// The turn of a program that the server runs. Without one, the proxy reports as any sender does.
    pub own_turn: Option<String>,
    /// Whose breakpoints apply, beside those for all projects.
    pub project: Option<String>,
}

fn for_now(error: impl ToString) -> Undelivered {
    Undelivered::ForNow(error.to_string())
}

impl Host for LiveHost {
    fn deliver<'a>(&'a self, news: &'a News) -> BoxFuture<'a, Result<(), Undelivered>> {
        let live = &self.live;
        let updates = news.updates.clone();
        async move {
            match &self.own_turn {
                Some(turn_id) if !updates.is_empty() || !news.entries.is_empty() => {
                    let journal =
                        news.entries.iter().map(|entry| Journal::default().put(entry.clone(), live)).collect();
                    let control = Control { only_if: vec![Condition::Held], updates, journal, ..Control::of(turn_id) };
                    live.control(control).await.map_err(for_now)?;
                }
                None if !updates.is_empty() || !news.heartbeats.is_empty() => {
                    let reading = Reading { updates, ..Reading::default() };
                    live.receive("/proxy", Origin::Live, reading, news.heartbeats.clone()).await.map_err(for_now)?;
                }
                _ => {}
            }
            live.stream_drafts(&news.drafts, self.own_turn.as_deref()).await;
            Ok(())
        }
        .boxed()
    }

    fn decision<'a>(
        &'a self,
        turn_id: &'a str,
        span_id: &'a str,
    ) -> BoxFuture<'a, Result<Option<Decided>, Undelivered>> {
        async move {
            if self.live.closing.is_cancelled() {
                return Err(Undelivered::ForGood("the server is stopping".into()));
            }
            let decision = await_decision(&self.live, turn_id, span_id, PATIENCE).await.map_err(for_now)?;
            if self.own_turn.is_none() || decision.is_none() {
                return Ok(decision.map(Into::into));
            }
            // The journal has what was typed, where the span has masks.
            Journal::stored_decision(&self.live, turn_id, &StepId::of_span(span_id)).await.map_err(for_now)
        }
        .boxed()
    }

    fn breakpoints(&self, conversation_id: &str) -> Vec<String> {
        let breakpoints = self.live.breakpoints.borrow().in_project(self.project.as_deref());
        if breakpoints.by_conversation.is_empty() {
            return breakpoints.everywhere;
        }
        breakpoints.in_force(&self.live.stored_ids(Identity::Conversation, conversation_id)).cloned().collect()
    }
}
