//! GenAI messages that travel as events, in log records or on the span itself.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use trace::{Kind, SpanUpdate};

use super::{Raw, messages};
use crate::json::{self, Loose};

#[derive(Default)]
pub(super) struct Exchange {
    sent: Vec<Value>,
    replies: Vec<Value>,
}

impl Exchange {
    pub fn add(&mut self, event: &Raw) {
        let name = event.get(&["event.name"]).as_str().unwrap_or(&event.name);
        let body = json::unpacked(event.get(&["body", "gen_ai.event.content"]).present().unwrap_or(&event.attributes));
        match name.strip_prefix("gen_ai.").and_then(|rest| rest.strip_suffix(".message")) {
            Some(role) => self.sent.extend(messages::one(&body, role)),
            None if name == "gen_ai.choice" => {
                self.replies.extend(messages::one(&json::unpacked(body.get("message").unwrap_or(&body)), "assistant"));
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
}

/// By trace and span. Logs that hold no messages are accepted and dropped.
#[derive(Default)]
pub(super) struct Logs(BTreeMap<(String, String), Logged>);

impl Logs {
    pub fn add(&mut self, log: Raw) {
        if !log.has_valid_ids() {
            return;
        }
        let Logged { exchange, pieces } = self.0.entry((log.trace_id.clone(), log.span_id.clone())).or_default();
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
                ..SpanUpdate::new(trace_id, span_id)
            };
            logged.exchange.attach(&mut update);
            update
        })
    }
}
