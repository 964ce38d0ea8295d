//! A codec for each model API. A codec is pure, and works in both directions: as a model's client and as its server.

mod anthropic;
mod chat;
mod codec;
mod errors;
mod gemini;
mod native;
mod reply;
mod responses;
#[cfg(test)]
mod tests;

pub use codec::{Codec, Edit, Event, Maker, WireRequest};
pub use errors::{CodecError, ServerError};
pub use reply::{Ending, Reply};
use serde_json::Value;
use trace::message::Part;

/// To add an API, write a file with its [`Codec`] and list it here.
pub static CODECS: &[&dyn Codec] = &[&chat::Chat, &responses::Responses, &anthropic::Anthropic, &gemini::Gemini];

/// The codec that a provider's `api` names.
pub fn codec(api: &str) -> Option<&'static dyn Codec> {
    CODECS.iter().copied().find(|codec| codec.api() == api)
}

/// A part of a message in any provider's own shape, as a trace may hold it.
pub fn read_part(part: &Value) -> Option<Part> {
    CODECS.iter().find_map(|codec| codec.read_part(part))
}
