//! GenAI messages that travel as events, in log records or on the span itself.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use trace::{Kind, SpanUpdate};

use super::{Raw, dialects::claude_code_logs, evaluation, messages};
use crate::{
    json::{self, Loose},
    sources::Reading,
};

#[derive(Default)]
pub(super) struct Exchange {
    pub sent: Vec<Value>,
    pub replies: Vec<Value>,
}

impl Exchange {
    pub fn of(events: &[Raw]) -> Self {
        let mut exchange = Self::default();
        events.iter().for_each(|event| exchange.add(event));
        exchange
    }

    pub fn add(&mut self, event: &Raw) {
        let name = event.get(&["event.name"]).as_str().unwrap_or(&event.name);
        let body = json::unpacked(event.get(&["body", "gen_ai.event.content"]).present().unwrap_or(&event.attributes));
        match name.strip_prefix("gen_ai.").and_then(|rest| rest.strip_suffix(".message")) {
            Some(role) => self.sent.extend(messages::list(&body, role)),
            None if name == "gen_ai.choice" => {
                self.replies.extend(messages::list(body.get("message").unwrap_or(&body), "assistant"));
            }
            None => {
                self.sent.extend(messages::instructions(event.get(&["gen_ai.system_instructions"])));
                self.sent.extend(messages::list(event.get(&["gen_ai.input.messages", "gen_ai.prompt"]), "user"));
                self.replies
                    .extend(messages::list(event.get(&["gen_ai.output.messages", "gen_ai.completion"]), "assistant"));
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.sent.is_empty() && self.replies.is_empty()
    }

    /// Fills in what the update lacks.
    pub fn attach(self, update: &mut SpanUpdate) {
        update.input = update.input.take().or_else(|| (!self.sent.is_empty()).then(|| json!({"messages": self.sent})));
        update.output = update.output.take().or_else(|| messages::reply(self.replies));
    }
}

/// What one request's log records say about a span.
#[derive(Default)]
struct Logged {
    exchange: Exchange,
    /// Sent messages that came one to a record, and so may be spread over requests.
    pieces: BTreeMap<String, Value>,
    user_id: Option<String>,
}

/// The names of events that tell what an agent did. A sender of these is told that they are not kept.
const AGENT_EVENTS: [&str; 4] = ["codex.", "claude_code.", "gemini_cli.", "gen_ai."];

/// By trace and span. Logs that hold no messages are dropped.
#[derive(Default)]
pub(super) struct Logs(BTreeMap<(String, String), Logged>);

impl Logs {
    pub fn add(&mut self, log: Raw, reading: &mut Reading) {
        let names = [log.name.as_str()]
            .into_iter()
            .chain(["event.name", "body"].map(|key| log.get(&[key]).as_str().unwrap_or_default()));
        let family = names.filter_map(|name| AGENT_EVENTS.into_iter().find(|family| name.starts_with(family))).next();
        match family {
            _ if evaluation::is_evaluation(&log) && log.has_trace_id() => {
                reading.scores.push((log.trace_id.clone(), evaluation::score(&log, &log.span_id)));
            }
            _ if evaluation::is_evaluation(&log) => {
                reading.skip("an evaluation event needs the trace id of the turn that it is about".into());
            }
            Some("gen_ai.") | None if log.has_valid_ids() => self.add_messages(log),
            Some("claude_code.") if log.has_valid_ids() => reading.updates.extend(claude_code_logs::card(&log)),
            // With tracing on, it still logs its start-up outside any span.
            Some("claude_code.") if !claude_code_logs::tells_of_turn(&log) => {}
            Some(family) => reading.skip(format!(
                "`{family}*` log events were dropped: turns are made from traces, so turn on the sender's trace exporter"
            )),
            None => {}
        }
    }

    fn add_messages(&mut self, log: Raw) {
        let Logged { exchange, pieces, user_id } =
            self.0.entry((log.trace_id.clone(), log.span_id.clone())).or_default();
        *user_id = log.get(&["user.id"]).text().or(user_id.take());
        let earlier = exchange.sent.len();
        exchange.add(&log);
        if exchange.sent.len() == earlier + 1
            && let Some(message) = exchange.sent.pop()
        {
            // Records with the same time keep the order of their request. Across requests, instructions come first,
            // and the hash tells a new message from one sent again.
            let (place, rank) = (pieces.len(), u8::from(message["role"] != "system"));
            let hash = blake3::hash(message.to_string().as_bytes()).to_hex();
            pieces.insert(format!("{:020}.{place:05}.{rank}.{}", log.start_ns, &hash[..8]), message);
        }
    }

    pub fn into_updates(self) -> impl Iterator<Item = SpanUpdate> {
        let has_messages = |(_, logged): &(_, Logged)| !logged.exchange.is_empty() || !logged.pieces.is_empty();
        self.0.into_iter().filter(has_messages).map(|((trace_id, span_id), logged)| {
            let mut update = SpanUpdate {
                kind: Some(Kind::Llm),
                message_pieces: logged.pieces,
                user_id: logged.user_id,
                ..SpanUpdate::new(trace_id, span_id)
            };
            logged.exchange.attach(&mut update);
            update
        })
    }
}
