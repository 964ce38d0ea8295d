//! Where a person or a replay has stepped in, the program's history differs from the model's. Each later request is
//! amended, so that the model goes on seeing what really happened.

use std::{ops::Range, sync::Arc};

use serde_json::Value;
use trace::message::{Message, Role, ToolResult};

use super::{
    prints::{ReplyPrint, dialogue, of_text},
    stored::StoredResponses,
};
use crate::wire::{Codec, Edit, history, is_made_up};

#[derive(Debug)]
pub enum Amendment {
    /// The model is sent `text` where the program gives `given` as a result.
    Result {
        tool: String,
        arguments: Value,
        given: ToolResult,
        text: String,
    },
    PutBack(PutBack),
    /// A stream keeps the id that it began with, though the program's reply came from a later response.
    ResponseId {
        handed: String,
        real: String,
    },
}

#[derive(Debug)]
pub struct PutBack {
    /// The reply as the program got it.
    pub handed: Message,
    /// The user's latest message before it.
    pub question: String,
    /// The model's replies in its place, with the results of the calls that the program never saw.
    pub truth: Vec<Message>,
    /// The positions of those calls in the last of the replies.
    pub withheld: Vec<usize>,
}

/// Whether the provider keeps the history, and the request has only what is new.
pub fn is_stateful(body: &Value) -> bool {
    body["previous_response_id"].is_string() || !body["conversation"].is_null()
}

pub fn amend(
    codec: &dyn Codec,
    body: &mut Value,
    model: &str,
    amendments: &[Arc<Amendment>],
    stored: &StoredResponses,
) {
    replace_results(codec, body, amendments);
    let mut places = Vec::new();
    for amendment in amendments {
        if let Amendment::ResponseId { handed, real } = &**amendment
            && body["previous_response_id"] == *handed
        {
            body["previous_response_id"] = real.as_str().into();
        }
        let Amendment::PutBack(put_back) = &**amendment else { continue };
        match put_back.find(codec, history::items(codec, body), &places, stored) {
            Some(reply) => places.push((reply, put_back)),
            None if is_stateful(body) => {
                let mut written = codec.write_history(model, &put_back.truth);
                let results = written.split_off(written.len().saturating_sub(put_back.withheld.len()));
                history::replace_reply(codec, body, 0..0, results, &put_back.withheld);
            }
            // The program has trimmed it from its history.
            None => {}
        }
    }
    places.sort_by_key(|(reply, _)| reply.start);
    for (reply, put_back) in places.into_iter().rev() {
        history::replace_reply(codec, body, reply, codec.write_history(model, &put_back.truth), &put_back.withheld);
    }
}

fn replace_results(codec: &dyn Codec, body: &mut Value, amendments: &[Arc<Amendment>]) {
    if !amendments.iter().any(|amendment| matches!(**amendment, Amendment::Result { .. })) {
        return;
    }
    let messages = history::read(codec, history::items(codec, body));
    let mut unchanged: Vec<&ToolResult> = messages.iter().flat_map(Message::results).collect();
    for amendment in amendments {
        let Amendment::Result { tool, arguments, given, text } = &**amendment else { continue };
        // A made-up id depends on how much of the history is left.
        let is_same_call = |id: &str| {
            let mut calls = messages.iter().flat_map(Message::calls).filter(|call| call.id == id);
            let is_alike =
                calls.any(|call| call.name == *tool && call.parsed_arguments().is_ok_and(|it| it == *arguments));
            if is_made_up(id) { is_alike } else { id == given.call_id }
        };
        if let Some(at) = unchanged.iter().position(|result| result.text == given.text && is_same_call(&result.call_id))
        {
            let edit = Edit::Result { call_id: unchanged.remove(at).call_id.clone(), text: text.clone() };
            codec.edit_request(body, &edit).ok();
        }
    }
}

impl PutBack {
    fn find(
        &self,
        codec: &dyn Codec,
        items: &[Value],
        taken: &[(Range<usize>, &Self)],
        stored: &StoredResponses,
    ) -> Option<Range<usize>> {
        let print = ReplyPrint::of(&self.handed);
        let read = |range: Range<usize>| dialogue(&history::read(codec, &stored.with_items(&items[range])));
        let mut alike = history::replies(codec, items);
        alike.retain(|reply| {
            let is_free = taken.iter().all(|(other, _)| other != reply);
            is_free && read(reply.clone()).first().is_some_and(|message| ReplyPrint::of(message) == print)
        });
        let follows_question = |reply: &&Range<usize>| {
            let before = (0..reply.start).rev().flat_map(|at| read(at..at + 1));
            let question = before.into_iter().find(|message| message.role == Role::User);
            question.is_some_and(|question| of_text(&question.text()) == of_text(&self.question))
        };
        alike.iter().find(follows_question).or(alike.last().filter(|_| alike.len() == 1)).cloned()
    }
}

/// Makes a request into the one that follows it, where the program saw none of the reply's calls.
pub fn follow_up(codec: &dyn Codec, body: &mut Value, model: &str, exchange: &[Message]) {
    let mut written = codec.write_history(model, exchange);
    // The provider has added the request and the reply to this conversation already.
    if !body["conversation"].is_null() {
        written.retain(|item| !codec.is_reply_item(item));
        body[codec.history_key()] = Value::Array(Vec::new());
    }
    history::append(codec, body, written);
}
