//! OpenAI can keep responses, so that a request only refers to them. This keeps the same, to show such a request whole.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
};

use serde_json::Value;
use trace::message::{Message, Part, Request, Role};

use crate::json::Loose;

const BYTES_KEPT: usize = 32 << 20;

struct Response {
    previous_id: Option<String>,
    /// The request's own messages, and the reply.
    messages: Arc<[Message]>,
    item_ids: Vec<String>,
    size: usize,
}

#[derive(Default)]
pub struct StoredResponses {
    responses: HashMap<String, Response>,
    items: HashMap<String, Value>,
    oldest_first: VecDeque<String>,
    size: usize,
}

fn size_of_part(part: &Part) -> usize {
    size_of::<Part>()
        + match part {
            Part::Text(text) | Part::Reasoning(text) | Part::ImageUrl(text) => text.len(),
            Part::Image(image) => image.data.len(),
            Part::Call(call) => call.arguments.len(),
            Part::Result(result) => result.text.len(),
            Part::Opaque(opaque) => opaque.json.len(),
        }
}

fn is_reference(item: &Value) -> bool {
    item["type"] == "item_reference"
}

impl StoredResponses {
    /// `whole` is the response as the program got it, and `messages` are what the provider has of the exchange.
    pub fn keep(&mut self, whole: &Value, previous_id: Option<&str>, mut messages: Vec<Message>) {
        let Some(id) = whole["id"].text().filter(|_| whole["object"] == "response") else { return };
        messages.retain(|message| message.role != Role::System);
        let items = whole["output"].items().iter().filter_map(|item| Some((item["id"].text()?, item.clone())));
        let item_ids = items.clone().map(|(id, _)| id).collect();
        self.items.extend(items);
        let size = messages.iter().flat_map(|message| &message.parts).map(size_of_part).sum::<usize>() * 2;
        let response = Response { previous_id: previous_id.map(Into::into), messages: messages.into(), item_ids, size };
        self.size += size;
        match self.responses.insert(id.clone(), response) {
            Some(replaced) => self.size -= replaced.size,
            None => self.oldest_first.push_back(id),
        }
        while self.size > BYTES_KEPT
            && let Some(old) = self.oldest_first.pop_front().and_then(|id| self.responses.remove(&id))
        {
            self.size -= old.size;
            old.item_ids.iter().for_each(|id| drop(self.items.remove(id)));
        }
    }

    /// Each reference becomes the item that it names, if that is known.
    pub fn with_items(&self, items: &[Value]) -> Vec<Value> {
        let known = |item: &Value| self.items.get(item["id"].as_str().filter(|_| is_reference(item))?);
        items.iter().map(|item| known(item).unwrap_or(item).clone()).collect()
    }

    /// `None` if the body refers to no item.
    pub fn body_with_items(&self, body: &Value) -> Option<Value> {
        let items = Some(body["input"].items()).filter(|items| items.iter().any(is_reference))?;
        let mut body = body.clone();
        body["input"] = self.with_items(items).into();
        Some(body)
    }

    /// Puts the earlier messages into the request. Returns false if some of them are not known.
    pub fn add_history(&self, previous_id: &str, request: &mut Request) -> bool {
        let previous = |response: &&Response| self.responses.get(response.previous_id.as_ref()?);
        let chain = std::iter::successors(self.responses.get(previous_id), previous);
        // A server that repeats its ids makes a circle.
        let newest_first: Vec<&Response> = chain.take(self.responses.len()).collect();
        let start = request.messages.iter().take_while(|message| message.role == Role::System).count();
        let earlier = newest_first.iter().rev().flat_map(|response| response.messages.iter().cloned());
        request.messages.splice(start..start, earlier);
        newest_first.last().is_some_and(|first| first.previous_id.is_none())
    }
}
