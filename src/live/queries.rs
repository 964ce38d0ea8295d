//! Answers that take several reads of the store.

use std::collections::HashMap;

use trace::{
    ConversationEntry, Kind, PlanTask, SpanDetail, Status, Turn, TurnDetail, TurnFilter, audit, chat,
    commands::WaitingCall,
    outline::{Item, Outline},
    shorten,
    stats::Stats,
    text_of,
};

use super::Live;
use crate::store::{OpenedTurn, StoreError, StoredTurn};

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
    pub async fn whole_turn(&self, StoredTurn { key, state }: &StoredTurn) -> Result<Turn> {
        let mut turn = state.turn();
        if std::mem::take(&mut turn.shortened) {
            let (message, answer) = state.text_spans();
            for (slot, at, is_input) in [(&mut turn.user_message, message, true), (&mut turn.final_text, answer, false)]
            {
                let Some(at) = at.filter(|_| slot.is_some()) else { continue };
                let value = self.store.payload_field(*key, at, &[if is_input { "input" } else { "output" }]).await?;
                *slot = match (state.stored(at).0.kind, is_input) {
                    (Kind::Llm, true) => value.as_ref().and_then(chat::last_user_text),
                    (Kind::Llm, false) => value.as_ref().and_then(chat::reply_text),
                    _ => value.map(|value| text_of(&value).into_owned()),
                };
            }
        }
        Ok(turn)
    }

    pub async fn turn(&self, id: &str) -> Result<Option<TurnDetail>> {
        let Some(OpenedTurn { stored, params, forks }) = self.store.opened_turn(id).await? else { return Ok(None) };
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
        let stats = Stats { params, ..Stats::of(&turn, &spans) };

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
        Ok(Some(TurnDetail { turn, spans, stats, plan, forks }))
    }

    pub async fn span(&self, turn_id: &str, span_id: &str) -> Result<Option<SpanDetail>> {
        let Some((mut span, mut payload)) = self.store.span(turn_id, span_id).await? else { return Ok(None) };
        // How an unfinished span stands depends on the rest of its turn.
        if !span.status.is_finished()
            && let Some((head, turn)) = self.store.listed_turn(turn_id).await?
        {
            span.revision = head.revision;
            let is_simply_running = turn.status == Status::Running && head.silent_since.is_none();
            if !is_simply_running
                && let Some(StoredTurn { state, .. }) = self.store.turn(turn_id).await?
                && let Some(at) = state.position(span_id)
            {
                span = trace::Span { pause: span.pause, ..state.shown(at).as_ref().clone() };
                payload.error = payload.error.or_else(|| span.error_preview.clone());
            }
        }
        payload.message_pieces.clear();
        Ok(Some(SpanDetail { span, payload }))
    }

    /// A turn and all its spans in full, in start order.
    pub async fn whole(&self, id: &str, view: View) -> Result<Option<(Turn, Vec<SpanDetail>)>> {
        let Some(stored) = self.store.turn(id).await? else { return Ok(None) };
        let mut spans = self.spans_at(&stored, &Vec::from_iter(0..stored.state.span_count())).await?;
        if view == View::Shown {
            for (at, SpanDetail { span, .. }) in
                spans.iter_mut().enumerate().filter(|(_, it)| !it.span.status.is_finished())
            {
                *span = trace::Span { pause: span.pause.take(), ..stored.state.shown(at).as_ref().clone() };
            }
        }
        spans.sort_by(|a, b| a.span.order().cmp(&b.span.order()));
        Ok(Some((self.whole_turn(&stored).await?, spans)))
    }

    /// In order of time. Of the payloads, it reads only the decisions.
    pub async fn audit(&self, id: &str) -> Result<Option<Vec<audit::Entry>>> {
        let Some(StoredTurn { key, state }) = self.store.turn(id).await? else { return Ok(None) };
        let root_id = state.root().map(|at| &state.stored(at).0.id);
        let mut entries = Vec::new();
        for (index, span) in state.shown_spans().iter().enumerate() {
            let mut decision = None;
            // A tool call of the store's first format has its decision, but no time of waiting.
            let may_have_waited = span.waited_ms.is_some() || span.kind.is_tool_call();
            if let Some(at) = state.position(&span.id).filter(|_| may_have_waited) {
                decision =
                    self.store.payload_field(key, at, &["decision"]).await?.map(serde_json::from_value).transpose()?;
            }
            let stands_for_turn = root_id.map_or(index == 0, |id| *id == span.id);
            entries.extend(audit::entries(span, decision.as_ref(), Some(&state.head).filter(|_| stands_for_turn)));
        }
        entries.sort_by_key(|entry| entry.at);
        Ok(Some(entries))
    }

    /// Some of a turn's spans in full, as they are stored.
    pub async fn spans_at(
        &self,
        StoredTurn { key, state }: &StoredTurn,
        positions: &[usize],
    ) -> Result<Vec<SpanDetail>> {
        let detail = |(payload, &at): (trace::Payload, &usize)| {
            let (span, marks) = state.stored(at);
            let mut span = span.clone();
            // Only with its payload does a pause of the first format say what it allows.
            if marks.is_first_format() && span.pause.is_some() {
                trace::upgrade::stored_span(&mut span, &payload.attributes);
            }
            SpanDetail { span, payload }
        };
        Ok(self.store.payloads(*key, positions).await?.into_iter().zip(positions).map(detail).collect())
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
        Ok(self.store.listed_turn(id).await?.map(|(_, turn)| turn))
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
