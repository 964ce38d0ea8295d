//! Reads a reply from its bytes, on the side, while they pass.

use formats::{
    text::decode_lossy,
    wire::{Codec, CodecError, EventSplitter, Framing, Reply, ServerError, event_data},
};

use super::{
    encoding::{Decoder, LARGEST_BODY, Unreadable},
    headers,
    source::Source,
};

/// Why a reply is no answer, other than by its own ending.
#[derive(Debug)]
pub enum Trouble {
    /// A sentence.
    Failed(String),
    Unreadable(Unreadable),
}

pub struct Reading {
    codec: &'static dyn Codec,
    decoder: Option<Decoder>,
    status: u16,
    size: usize,
    pub is_stream: bool,
    pub splitter: EventSplitter,
    /// All of a body that is not a stream of events, unpacked.
    pub whole: Vec<u8>,
    pub reply: Reply,
    pub trouble: Option<Trouble>,
}

impl Reading {
    pub fn empty(codec: &'static dyn Codec) -> Self {
        let (splitter, whole, reply) = Default::default();
        Self { codec, decoder: None, status: 200, size: 0, is_stream: false, splitter, whole, reply, trouble: None }
    }

    /// Some servers ignore a request to stream, and others give a stream no type.
    pub fn of(codec: &'static dyn Codec, source: &Source, asked: Framing) -> Self {
        let kind = headers::text(&source.headers, "content-type").unwrap_or_default().to_lowercase();
        let is_events = kind.contains("event-stream") || asked == Framing::Events && !kind.contains("json");
        let mut reading = Self {
            status: source.status.as_u16(),
            is_stream: is_events && source.status.is_success(),
            ..Self::empty(codec)
        };
        match Decoder::of(&source.headers) {
            Ok(decoder) => reading.decoder = Some(decoder),
            Err(unreadable) => reading.trouble = Some(Trouble::Unreadable(unreadable)),
        }
        reading
    }

    /// False once its bytes cannot even be cut into events.
    pub fn is_unpacking(&self) -> bool {
        self.decoder.is_some()
    }

    /// The events that this chunk ends. They are yet to be read.
    pub fn push(&mut self, chunk: &[u8]) -> Vec<Vec<u8>> {
        let Some(decoder) = &mut self.decoder else { return Vec::new() };
        let is_too_large = self.size > LARGEST_BODY;
        match if is_too_large { Err(Unreadable::TooLarge) } else { decoder.push(chunk) } {
            Ok(bytes) if self.is_stream => {
                let events = self.splitter.push(&bytes);
                // Most of a stream's bytes are framing, which is not kept.
                self.size = self.splitter.partial().len();
                return events;
            }
            Ok(bytes) => {
                self.size += bytes.len();
                self.whole.extend(bytes);
            }
            Err(unreadable) => {
                self.decoder = None;
                self.trouble.get_or_insert(Trouble::Unreadable(unreadable));
            }
        }
        Vec::new()
    }

    pub fn read_event(&mut self, event: &[u8]) {
        self.read(&event_data(event));
    }

    fn read(&mut self, data: &str) {
        match self.codec.read_data(data, &mut self.reply) {
            Ok(()) => {}
            Err(error @ CodecError::Server(_)) => self.trouble = Some(Trouble::Failed(error.to_string())),
            Err(_) if self.trouble.is_none() => {
                self.trouble = Some(Trouble::Unreadable(Unreadable::Content(trace::shorten(data, 80))));
            }
            Err(_) => {}
        }
    }

    /// Call at the end of the body, once every event has been read.
    pub fn end(&mut self) {
        let whole = std::mem::take(&mut self.whole);
        let text = decode_lossy(&whole);
        if !(200..300).contains(&self.status) {
            let said = ServerError::in_body(&text).message;
            let failure = format!("The model server answered HTTP {}: {}", self.status, said.trim_end_matches('.'));
            self.trouble = Some(Trouble::Failed(format!("{}.", failure.trim_end_matches([':', ' ']))));
        } else if !self.is_stream && self.trouble.is_none() {
            self.read(&text);
            if self.reply.has_output() && self.trouble.is_none() {
                self.read("[DONE]");
            }
        }
        if self.reply.ending.is_none() && self.trouble.is_none() {
            self.trouble = Some(match self.is_stream && self.reply.has_output() {
                true => Trouble::Failed("The model's stream was cut short: it ended before the reply did.".into()),
                false => Trouble::Unreadable(Unreadable::Content(trace::shorten(text.trim(), 80))),
            });
        }
        self.whole = whole;
    }

    pub fn fail(&mut self, sentence: String) {
        self.trouble = Some(Trouble::Failed(sentence));
    }

    /// Whether the event begins a tool call.
    pub fn begins_call(&self, event: &[u8]) -> bool {
        let mut alone = Reply::default();
        self.codec.read_data(&event_data(event), &mut alone).is_ok() && alone.has_calls()
    }
}
