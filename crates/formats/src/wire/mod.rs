//! A codec for each model API. A codec is pure, and works in both directions: as a model's client and as its server.

mod anthropic;
mod chat;
mod codec;
mod errors;
mod gemini;
pub mod history;
mod native;
mod reply;
mod responses;
mod sse;
#[cfg(test)]
mod tests;

pub use codec::{Codec, Edit, Event, Framing, Maker, WireRequest, is_made_up, made_up_id};
pub use errors::{CodecError, ServerError};
pub use reply::{Ending, Reply};
use serde_json::Value;
pub use sse::{EventSplitter, event_data, plain_data};
use trace::message::Part;

/// To add an API, write a file with its [`Codec`] and list it here.
pub static CODECS: &[&dyn Codec] = &[&chat::Chat, &responses::Responses, &anthropic::Anthropic, &gemini::Gemini];

/// The codec that a provider's `api` names.
pub fn codec(api: &str) -> Option<&'static dyn Codec> {
    CODECS.iter().copied().find(|codec| codec.api() == api)
}

/// The codec whose API gives a model's reply at this path.
pub fn codec_serving(path: &str) -> Option<&'static dyn Codec> {
    CODECS.iter().copied().find(|codec| codec.serves(path.trim_end_matches('/')))
}

/// A part of a message in any provider's own shape, as a trace may hold it.
pub fn read_part(part: &Value) -> Option<Part> {
    CODECS.iter().find_map(|codec| codec.read_part(part))
}
