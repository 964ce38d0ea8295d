//! Answers that take several reads of the store.

use std::collections::HashMap;

use trace::{
    ConversationEntry, Kind, PlanTask, SpanDetail, Status, Turn, TurnDetail, TurnFilter, chat,
    commands::WaitingCall,
    outline::{Item, Outline},
    shorten,
    stats::Stats,
    text_of,
};

use super::Live;
use crate::store::{StoreError, StoredTurn};

type Result<T> = std::result::Result<T, StoreError>;

/// How to read a turn's spans.
#[derive(Clone, Copy, PartialEq)]
pub enum View {
    Shown,
    /// Without what is derived from silence and pauses.
    Stored,
}

impl Live {
    /// The turn with its message and answer in full.
    async fn whole_turn(&self, StoredTurn { key, state }: &StoredTurn) -> Result<Turn> {
        let mut turn = state.turn();
        if std::mem::take(&mut turn.shortened) {
            let (message, answer) = state.text_spans();
            for (slot, at, is_input) in [(&mut turn.user_message, message, true), (&mut turn.final_text, answer, false)]
            {
                let Some(at) = at.filter(|_| slot.is_some()) else { continue };
                let payload = self.store.payloads(*key, &[at]).await?.pop().unwrap_or_default();
                *slot = match (state.stored(at).0.kind, is_input) {
                    (Kind::Llm, true) => payload.input.as_ref().and_then(chat::last_user_text),
                    (Kind::Llm, false) => payload.output.as_ref().and_then(chat::reply_text),
                    (_, true) => payload.input.map(|value| text_of(&value).into_owned()),
                    (_, false) => payload.output.map(|value| text_of(&value).into_owned()),
                };
            }
        }
        Ok(turn)
    }

    pub async fn turn(&self, id: &str) -> Result<Option<TurnDetail>> {
        let Some(stored) = self.store.turn(id).await? else { return Ok(None) };
        let (turn, mut spans, state) = (self.whole_turn(&stored).await?, stored.state.shown_spans(), &stored.state);
        if spans.iter().any(|span| span.kind == Kind::Iteration) {
            let outline = Outline::of(&turn, &spans);
            for (at, span) in spans.iter_mut().enumerate() {
                if let Some(iteration) =
                    outline.iteration(Item::Span(at)).filter(|it| it.exit_reason != span.exit_reason)
                {
                    std::sync::Arc::make_mut(span).exit_reason.clone_from(&iteration.exit_reason);
                }
            }
        }
        let mut stats = Stats::of(&turn, &spans);
        let root = self.store.payloads(stored.key, state.root().as_slice()).await?.pop();
        stats.params = root.and_then(|mut root| root.attributes.remove("params"));

        let has_tasks =
            |span: &&std::sync::Arc<trace::Span>| span.output_preview.as_ref().is_some_and(|plan| plan.json);
        let plan = spans
            .iter()
            .rev()
            .filter(|span| span.kind == Kind::Plan)
            .find(has_tasks)
            .and_then(|span| state.position(&span.id));
        let plan = self.store.payloads(stored.key, plan.as_slice()).await?.pop();
        let mut plan: Option<Vec<PlanTask>> = plan.and_then(|plan| serde_json::from_value(plan.output?).ok());
        plan.iter_mut().flatten().for_each(|task| task.settle(turn.status));
        Ok(Some(TurnDetail { turn, spans, stats, plan, forks: self.store.forks(&state.head.id).await? }))
    }

    pub async fn span(&self, turn_id: &str, span_id: &str) -> Result<Option<SpanDetail>> {
        let Some((mut span, mut payload)) = self.store.span(turn_id, span_id).await? else { return Ok(None) };
        // How an unfinished span stands depends on the rest of its turn.
        if !span.status.is_finished()
            && let Some(StoredTurn { state, .. }) = self.store.turn(turn_id).await?
            && let Some(at) = state.position(span_id)
        {
            span = trace::Span { pause: span.pause, ..state.shown(at).as_ref().clone() };
            payload.error = payload.error.or_else(|| span.error_preview.clone());
        }
        payload.message_pieces.clear();
        Ok(Some(SpanDetail { span, payload }))
    }

    /// A turn and all its spans in full, in start order.
    pub async fn whole(&self, id: &str, view: View) -> Result<Option<(Turn, Vec<SpanDetail>)>> {
        let Some(stored) = self.store.turn(id).await? else { return Ok(None) };
        let (state, positions) = (&stored.state, Vec::from_iter(0..stored.state.span_count()));
        let payloads = self.store.payloads(stored.key, &positions).await?;
        let span =
            |at| if view == View::Stored { state.stored(at).0.clone() } else { state.shown(at).as_ref().clone() };
        let mut spans: Vec<_> =
            payloads.into_iter().zip(0..).map(|(payload, at)| SpanDetail { span: span(at), payload }).collect();
        // Only with its payload does a pause of the first format say what it allows.
        for (SpanDetail { span, payload }, at) in spans.iter_mut().zip(0..) {
            if state.stored(at).1.is_first_format() && span.pause.is_some() {
                trace::upgrade::stored_span(span, &payload.attributes);
            }
        }
        spans.sort_by(|a, b| a.span.order().cmp(&b.span.order()));
        Ok(Some((self.whole_turn(&stored).await?, spans)))
    }

    pub async fn conversation_stats(&self, id: &str) -> Result<Option<Stats>> {
        let mut filter = TurnFilter { conversation: Some(id.into()), ..TurnFilter::default() };
        let mut total: Option<Stats> = None;
        loop {
            let page = self.turns(&filter).await?;
            for turn in page.turns {
                match (&mut total, self.turn(&turn.id).await?) {
                    (Some(total), Some(detail)) => total.add_earlier(detail.stats),
                    (None, Some(detail)) => total = Some(detail.stats),
                    (_, None) => {}
                }
            }
            filter.cursor = page.next_cursor;
            if filter.cursor.is_none() {
                return Ok(total);
            }
        }
    }

    /// The sums of a conversation's turns, without reading their spans.
    pub async fn conversation_total(&self, id: &str) -> Result<Stats> {
        let mut filter = TurnFilter { conversation: Some(id.into()), limit: Some(1_000), ..TurnFilter::default() };
        let mut total = Stats::default();
        loop {
            let page = self.turns(&filter).await?;
            page.turns.iter().for_each(|turn| total.add_earlier(Stats::of(turn, &[] as &[trace::Span])));
            filter.cursor = page.next_cursor;
            if filter.cursor.is_none() {
                return Ok(total);
            }
        }
    }

    pub async fn conversation_sizes(&self, ids: &[String]) -> Result<HashMap<String, u64>> {
        self.store.conversation_sizes(ids).await
    }

    pub async fn recent_conversations(&self, project: Option<&str>, most: usize) -> Result<Vec<ConversationEntry>> {
        self.store.recent_conversations(project, most).await
    }

    /// Oldest first.
    pub async fn waiting_calls(&self) -> Result<Vec<WaitingCall>> {
        let paused = TurnFilter { status: Some(Status::Paused), limit: Some(1_000), ..TurnFilter::default() };
        let mut calls = Vec::new();
        for turn in self.turns(&paused).await?.turns.into_iter().rev() {
            let call = |tool: &String| WaitingCall {
                turn_id: turn.id.clone(),
                tool: tool.clone(),
                turn_title: shorten(turn.title(), 80),
                since: turn.started_at,
            };
            calls.extend(turn.waiting_calls.iter().map(call));
        }
        Ok(calls)
    }

    /// The turn as lists show it, without reading its spans.
    pub async fn listed_turn(&self, id: &str) -> Result<Option<Turn>> {
        self.store.listed_turn(id).await
    }

    /// The span without what is derived from the rest of its turn.
    pub async fn stored_span(&self, turn_id: &str, span_id: &str) -> Result<Option<(trace::Span, trace::Payload)>> {
        self.store.span(turn_id, span_id).await
    }

    pub async fn stored_turn(&self, id: &str) -> Result<Option<crate::store::StoredTurn>> {
        self.store.turn(id).await
    }

    /// The ids of the turns that were joined to this one.
    pub async fn other_ids(&self, id: &str) -> Result<Vec<String>> {
        self.store.other_ids(id).await
    }

    /// The numbers of turns and spans.
    pub async fn counts(&self) -> Result<(i64, i64)> {
        self.store.counts().await
    }
}
