//! Changes the history in someone else's request, and keeps every item that it does not replace.

use std::ops::Range;

use serde_json::{Value, json};
use trace::message::Message;

use super::codec::Codec;
use crate::json::Loose;

pub fn items<'a>(codec: &dyn Codec, body: &'a Value) -> &'a [Value] {
    body[codec.history_key()].items()
}

/// A history that is a lone text becomes a list.
fn items_mut<'a>(codec: &dyn Codec, body: &'a mut Value) -> Option<&'a mut Vec<Value>> {
    let history = body.get_mut(codec.history_key())?;
    if history.is_string() {
        *history = json!([{"role": "user", "content": history}]);
    }
    history.as_array_mut()
}

pub fn read(codec: &dyn Codec, items: &[Value]) -> Vec<Message> {
    codec.read_request(&json!({codec.history_key(): items})).map(|request| request.messages).unwrap_or_default()
}

/// Where each of the model's replies lies. One reply may be several items.
pub fn replies(codec: &dyn Codec, items: &[Value]) -> Vec<Range<usize>> {
    let mut replies: Vec<Range<usize>> = Vec::new();
    for at in (0..items.len()).filter(|&at| codec.is_reply_item(&items[at])) {
        match replies.last_mut() {
            Some(reply) if reply.end == at => reply.end += 1,
            _ => replies.push(at..at + 1),
        }
    }
    replies
}

pub fn append(codec: &dyn Codec, body: &mut Value, written: Vec<Value>) {
    if let Some(items) = items_mut(codec, body) {
        items.extend(written);
    }
}

/// Puts `written` in the place of a reply. It ends with a result for each of `result_positions`, which go in at those
/// positions among the results that follow.
pub fn replace_reply(
    codec: &dyn Codec,
    body: &mut Value,
    reply: Range<usize>,
    mut written: Vec<Value>,
    result_positions: &[usize],
) {
    let Some(items) = items_mut(codec, body) else { return };
    let shared_item = codec.results_key().filter(|key| items.get(reply.end).is_some_and(|item| item[key].is_array()));
    let results = match (codec.results_key(), shared_item) {
        _ if result_positions.is_empty() => Vec::new(),
        (_, Some(key)) => written.pop().map(|item| item[key].items().to_vec()).unwrap_or_default(),
        (Some(_), None) => Vec::new(),
        (None, None) => written.split_off(written.len().saturating_sub(result_positions.len())),
    };
    let after_reply = reply.start + written.len();
    items.splice(reply, written);
    let (list, start) = match shared_item {
        Some(key) => (items[after_reply][key].as_array_mut().expect("it was checked to be a list"), 0),
        None => (items, after_reply),
    };
    for (result, position) in results.into_iter().zip(result_positions) {
        list.insert((start + position).min(list.len()), result);
    }
}
