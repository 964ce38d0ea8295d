//! Passes a reply to the program chunk by chunk, up to the first tool call that may have to be held.

use std::time::Duration;

use axum::{
    body::Bytes,
    http::header,
    response::{IntoResponse, Response},
};
use formats::wire::{Framing, Reply, event_data};
use futures::{Stream, StreamExt};
use serde_json::Value;
use tokio::time::{Instant, timeout, timeout_at};

use super::{
    exchange::Exchange,
    headers,
    hold::{self, Held},
    source::{Broken, Chunks, Refused, Source},
};

/// Blank lines mean nothing to a reader of JSON or of events, where Google's SDK cannot read a comment.
const KEEP_ALIVE: Bytes = Bytes::from_static(b"\n");
const KEEP_ALIVE_EVERY: Duration = Duration::from_millis(500);
const SHOW_TEXT_EVERY: Duration = Duration::from_millis(50);

pub async fn respond(mut exchange: Exchange) -> Result<Response, Refused> {
    let mut source = exchange.ask().await.inspect_err(|_| exchange.close())?;
    let may_change = source.status.is_success() && exchange.reading.is_unpacking() && exchange.may_hold();
    let length = headers::text(&source.headers, "content-length").and_then(|length| length.parse().ok());
    if !exchange.reading.is_stream {
        if may_change {
            return Ok(whole_held(exchange, source).await.into_response());
        }
        source.chunks = whole(exchange, source.chunks, length).boxed();
        return Ok(source.into_response());
    }
    if may_change || exchange.hides_usage && exchange.reading.is_unpacking() {
        headers::forget_body(&mut source.headers);
    }
    // A breakpoint may yet be set, unless the headers have promised these very bytes.
    let is_promised =
        [header::CONTENT_LENGTH, header::CONTENT_ENCODING].iter().any(|name| source.headers.contains_key(name));
    let gate = Gate { is_promised, held: None, sent_of_partial: 0 };
    source.chunks = events(exchange, source.chunks, gate, length).boxed();
    Ok(source.into_response())
}

fn cut_short(exchange: &mut Exchange, broken: &Broken) {
    if exchange.reading.reply.ending.is_none() {
        exchange.reading.fail(format!("The model's stream was cut short: {broken}."));
    }
}

fn finish(exchange: &mut Exchange) {
    exchange.reading.end();
    exchange.hand_over_as_it_is();
    exchange.close();
}

/// A client that knows the length has its reply with the last byte, so the reply is read before that is sent.
fn whole(
    mut exchange: Exchange,
    mut chunks: Chunks,
    length: Option<usize>,
) -> impl Stream<Item = Result<Bytes, Broken>> {
    let mut size = 0;
    if length == Some(0) {
        finish(&mut exchange);
    }
    async_stream::stream! {
        while let Some(chunk) = chunks.next().await {
            match &chunk {
                Ok(bytes) => {
                    size += bytes.len();
                    exchange.reading.push(bytes);
                    if length == Some(size) {
                        finish(&mut exchange);
                    }
                }
                Err(broken) => {
                    cut_short(&mut exchange, broken);
                    exchange.close();
                }
            }
            yield chunk;
        }
        if length != Some(size) {
            finish(&mut exchange);
        }
    }
}

/// The headers wait for the body, since they depend on whether it is held.
async fn whole_held(mut exchange: Exchange, mut source: Source) -> Source {
    let mut received = Vec::new();
    while let Some(chunk) = source.chunks.next().await {
        let is_read = chunk.as_ref().is_ok_and(|bytes| exchange.reading.push(bytes).is_empty())
            && exchange.reading.is_unpacking();
        received.push(chunk);
        if !is_read {
            let rest = futures::stream::iter(received).chain(source.chunks).boxed();
            return Source { chunks: whole(exchange, rest, None).boxed(), ..source };
        }
    }
    exchange.reading.end();
    if !exchange.reading.reply.has_calls() {
        exchange.hand_over_as_it_is();
        exchange.close();
        return Source { chunks: futures::stream::iter(received).boxed(), ..source };
    }
    let framing = if exchange.framing == Framing::List { Framing::List } else { Framing::Whole };
    let held = Held { sent: Reply::default(), bytes: std::mem::take(&mut exchange.reading.whole), framing };
    let plain = Bytes::from(held.bytes.clone());
    let mut rest = settled(exchange, held).boxed();
    // With no call to hold after all, the program gets the upstream's own bytes and headers.
    let first = futures::FutureExt::now_or_never(rest.next()).flatten();
    if first.as_ref().is_some_and(|first| first.as_ref().is_ok_and(|bytes| *bytes == plain)) {
        return Source { chunks: futures::stream::iter(received).boxed(), ..source };
    }
    headers::forget_body(&mut source.headers);
    Source { chunks: futures::stream::iter(first).chain(rest).boxed(), ..source }
}

fn settled(mut exchange: Exchange, held: Held) -> impl Stream<Item = Result<Bytes, Broken>> {
    async_stream::stream! {
        let mut settling = std::pin::pin!(hold::settle(&mut exchange, held));
        loop {
            match timeout(KEEP_ALIVE_EVERY, &mut settling).await {
                Ok(rest) => break yield Ok(rest),
                Err(_) => yield Ok(KEEP_ALIVE),
            }
        }
    }
}

/// Chooses what the program gets of a stream.
struct Gate {
    is_promised: bool,
    held: Option<Held>,
    /// The program has this many bytes of an event that has not ended.
    sent_of_partial: usize,
}

fn is_only_usage(event: &[u8]) -> bool {
    serde_json::from_str::<Value>(&event_data(event))
        .is_ok_and(|chunk| chunk["choices"] == serde_json::json!([]) && chunk["usage"].is_object())
}

impl Gate {
    fn pass(&mut self, exchange: &mut Exchange, chunk: Bytes) -> Bytes {
        let may_hold = !self.is_promised && exchange.may_hold();
        let mut passed = Vec::new();
        for event in exchange.reading.push(&chunk) {
            self.take(exchange, &event, may_hold, &mut passed);
        }
        if self.is_promised {
            return chunk;
        }
        if self.held.is_none() && !may_hold && !exchange.hides_usage {
            let partial = exchange.reading.splitter.partial();
            passed.extend(&partial[self.sent_of_partial..]);
            self.sent_of_partial = partial.len();
        }
        passed.into()
    }

    fn take(&mut self, exchange: &mut Exchange, event: &[u8], may_hold: bool, passed: &mut Vec<u8>) {
        let reading = &mut exchange.reading;
        let unsent = &event[std::mem::take(&mut self.sent_of_partial)..];
        let is_first_call = || !reading.reply.has_calls() && reading.begins_call(event);
        if may_hold && self.held.is_none() && unsent.len() == event.len() && is_first_call() {
            self.held = Some(Held { sent: reading.reply.clone(), bytes: Vec::new(), framing: Framing::Events });
        }
        reading.read_event(event);
        if exchange.hides_usage && !self.is_promised && reading.reply.ending.is_some() && is_only_usage(event) {
            return;
        }
        self.held.as_mut().map_or(passed, |held| &mut held.bytes).extend(unsent);
    }
}

fn events(
    mut exchange: Exchange,
    mut chunks: Chunks,
    mut gate: Gate,
    length: Option<usize>,
) -> impl Stream<Item = Result<Bytes, Broken>> {
    async_stream::stream! {
        let mut size = 0;
        let mut next_text = Instant::now();
        let mut last_sent = Instant::now();
        let broken = loop {
            let passed = match timeout_at(next_text + SHOW_TEXT_EVERY * 2, chunks.next()).await {
                Ok(Some(Ok(chunk))) => {
                    size += chunk.len();
                    gate.pass(&mut exchange, chunk)
                }
                Ok(Some(Err(broken))) => break Some(broken),
                Ok(None) => break None,
                Err(_) => Bytes::new(),
            };
            let reading = &exchange.reading;
            if reading.reply.has_output() {
                exchange.steps.note_output();
            }
            if !gate.is_promised && !exchange.reading.is_unpacking() {
                break Some(Broken("its events could not be read".into()));
            }
            if gate.held.is_none() {
                exchange.hand_over_as_it_is();
                if exchange.reading.reply.is_closed || gate.is_promised && length == Some(size) {
                    finish(&mut exchange);
                }
            }
            if !passed.is_empty() || gate.held.is_some() && last_sent.elapsed() >= KEEP_ALIVE_EVERY {
                last_sent = Instant::now();
                yield Ok(if passed.is_empty() { KEEP_ALIVE } else { passed });
            }
            if gate.held.is_some() && exchange.reading.reply.is_closed {
                break None;
            }
            if Instant::now() >= next_text {
                exchange.stream_texts();
                // An idle stream's timer starts from here too.
                next_text = Instant::now() + SHOW_TEXT_EVERY;
            }
        };

        let mut passed = Vec::new();
        let last_event = exchange.reading.splitter.finish();
        if broken.is_none() {
            let may_hold = !gate.is_promised && exchange.may_hold();
            gate.take(&mut exchange, &last_event, may_hold, &mut passed);
        }
        broken.iter().for_each(|broken| cut_short(&mut exchange, broken));
        if let Some(held) = gate.held {
            exchange.reading.end();
            for await rest in settled(exchange, held) {
                yield rest;
            }
            return;
        }
        finish(&mut exchange);
        if !passed.is_empty() && !gate.is_promised {
            yield Ok(passed.into());
        }
        if let Some(broken) = broken {
            // Or the error would overtake what was sent just before it.
            tokio::task::yield_now().await;
            yield Err(broken);
        }
    }
}
