//! What every model API can do.

use serde_json::{Value, json};
use trace::message::{Message, Part, Request};

use super::{
    errors::{CodecError, ServerError},
    reply::Reply,
};

/// The company whose API it is. It is a provider without being configured.
#[derive(Clone, Copy, Debug)]
pub struct Maker {
    pub name: &'static str,
    pub base_url: &'static str,
    /// Each variable that some SDK reads its base URL from, the maker's own first.
    pub base_url_variables: &'static [&'static str],
    pub key_variable: &'static str,
}

/// A request for a streamed reply, less its address and key.
#[derive(Clone, Debug)]
pub struct WireRequest {
    /// Follows the path of the provider's base URL.
    pub path: String,
    pub query: Option<&'static str>,
    pub headers: Vec<(&'static str, &'static str)>,
    pub body: Value,
}

/// One server-sent event.
#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub name: Option<String>,
    pub data: String,
}

impl Event {
    pub(super) fn unnamed(data: &Value) -> Self {
        Self { name: None, data: data.to_string() }
    }

    /// Named after its `type`.
    pub(super) fn typed(data: &Value) -> Self {
        Self { name: data["type"].as_str().map(Into::into), data: data.to_string() }
    }

    pub fn to_text(&self) -> String {
        let name = self.name.as_ref().map(|name| format!("event: {name}\n")).unwrap_or_default();
        format!("{name}data: {}\n\n", self.data)
    }
}

/// The form in which a client wants its reply.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Framing {
    Whole,
    Events,
    /// The events as one JSON list.
    List,
}

const MADE_UP: &str = "unnamed_call_";

/// An id for a call that came with none. It never goes on the wire.
pub fn made_up_id(number: usize) -> String {
    format!("{MADE_UP}{number}")
}

pub fn is_made_up(call_id: &str) -> bool {
    call_id.is_empty() || call_id.starts_with(MADE_UP)
}

#[derive(Clone, Debug)]
pub enum Edit {
    /// Replaces the system prompt, or adds one.
    Instructions(String),
    /// Replaces the result of one tool call.
    Result { call_id: String, text: String },
}

pub trait Codec: Sync {
    /// Its name in a provider's `api`.
    fn api(&self) -> &'static str;

    fn maker(&self) -> Option<Maker>;

    /// The `api` to use for one of the maker's own models. `is_at_maker` is false once a base URL is set.
    fn api_for(&self, _model: &str, _is_at_maker: bool) -> &'static str {
        self.api()
    }

    /// The header that carries a key.
    fn key_header(&self, key: &str) -> (&'static str, String);

    fn write_request(&self, model: &str, request: &Request) -> WireRequest;

    /// Takes out of a refused request something that we added and can do without. Returns false if there is nothing.
    fn relax_request(&self, _body: &mut Value, _refusal: &ServerError) -> bool {
        false
    }

    fn read_request(&self, body: &Value) -> Result<Request, CodecError>;

    /// One piece of a message's content, if it has this API's shape.
    fn read_part(&self, part: &Value) -> Option<Part>;

    /// Changes someone else's request, and keeps the fields that we do not know.
    fn edit_request(&self, body: &mut Value, edit: &Edit) -> Result<(), CodecError>;

    /// Makes someone else's request acceptable although what came before its earlier thinking may have changed.
    /// Returns a header that it then needs.
    fn unbind_thinking(&self, _body: &mut Value, _model: &str) -> Option<(&'static str, &'static str)> {
        None
    }

    /// Feeds one event of a stream, or a reply that came whole, into the reply so far.
    fn read_event(&self, event: &Value, reply: &mut Reply) -> Result<(), CodecError>;

    /// The events that a client lacks of `reply`, which begins with the blocks that it was `sent`.
    fn write_events(&self, reply: &Reply, sent: &Reply) -> Vec<Event>;

    fn write_whole(&self, reply: &Reply) -> Value;

    /// An error within a stream that has begun. Its data also serves as a whole body.
    fn write_error(&self, message: &str) -> Event {
        Event::unnamed(&error_body(message))
    }

    /// Whether this path is where the API gives a model's reply.
    fn serves(&self, path: &str) -> bool;

    fn read_framing(&self, _path_and_query: &str, body: &Value) -> Framing {
        if body["stream"] == true { Framing::Events } else { Framing::Whole }
    }

    fn read_model(&self, _path_and_query: &str, body: &Value) -> String {
        body["model"].as_str().unwrap_or_default().into()
    }

    fn set_model(&self, _path_and_query: &mut String, body: &mut Value, model: &str) {
        body["model"] = model.into();
    }

    /// The field of a request that lists its history.
    fn history_key(&self) -> &'static str;

    /// Where one item of the history holds all the results of a reply, the field that lists them.
    fn results_key(&self) -> Option<&'static str> {
        None
    }

    /// Whether the model wrote this item of the history.
    fn is_reply_item(&self, item: &Value) -> bool {
        item["role"] == "assistant"
    }

    /// Messages as items of the history. Instructions are not among them.
    fn write_history(&self, model: &str, messages: &[Message]) -> Vec<Value>;

    /// The same as `read_event`, from an event's text.
    fn read_data(&self, data: &str, reply: &mut Reply) -> Result<(), CodecError> {
        match data.trim() {
            "" => Ok(()),
            "[DONE]" => {
                reply.close();
                Ok(())
            }
            text => {
                let event: Value = crate::json::parse(text).map_err(|_| CodecError::not_json(text))?;
                let events = event.as_array().map_or(std::slice::from_ref(&event), Vec::as_slice);
                events.iter().try_for_each(|event| match ServerError::within(event) {
                    Some(error) => Err(error.into()),
                    None => self.read_event(event, reply),
                })
            }
        }
    }
}

/// Each SDK finds its own fields in this. Google's looks for `error` at the very start.
pub(super) fn error_body(message: &str) -> Value {
    let error = json!({"message": message, "type": "invalid_request_error", "code": 400, "status": "ABORTED"});
    json!({"error": error, "type": "error", "code": "aborted", "message": message, "sequence_number": 0})
}

/// Adds a request's `extra` settings. Tables merge, so that one added field does not undo its neighbours.
pub(super) fn add_extra(body: &mut Value, request: &Request) {
    json_patch::merge(body, &request.settings.extra.clone().into());
}

/// Leaves a value out where it is unknown.
pub(super) fn set(object: &mut Value, key: &str, value: Option<impl Into<Value>>) {
    if let Some(value) = value {
        object[key] = value.into();
    }
}

/// The major and minor version in a name such as `gpt-5.6-sol` or `claude-haiku-4-5-20251001`.
pub(super) fn version_of(model: &str, family: &str) -> Option<(u32, u32)> {
    const LONGEST_NUMBER: usize = 2;
    let (_, after_family) = model.split_once(family)?;
    let words = after_family.split(['-', '.', '@']).skip_while(|word| !word.starts_with(|c: char| c.is_ascii_digit()));
    let mut numbers = words.map(|word| word.parse().ok().filter(|_| word.len() <= LONGEST_NUMBER));
    Some((numbers.next()??, numbers.next().flatten().unwrap_or(0)))
}

/// A call's arguments for an API that takes only an object. The model was told if they were not one.
pub(super) fn arguments_object(arguments: &str) -> Value {
    Value::Object(serde_json::from_str(arguments).unwrap_or_default())
}
