//! How a program's output is read as a result, and how a model is told of it.

use std::sync::LazyLock;

use base64::{Engine, prelude::BASE64_STANDARD};
use formats::text::decode_lossy;
use regex::bytes::Regex;
use serde::Deserialize;
use serde_json::Value;
use trace::{
    Image, format,
    message::{Message, ToolResult},
    text_of,
};

use crate::{
    agent::process::LARGEST_OUTPUT,
    journal::{Outcome, State},
    live::flatten_deep,
};

/// The model is shown no more than this, though the card has it all.
const CHARS_FOR_MODEL: usize = 50_000;

/// How a program returns more than a result.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Envelope {
    result: Value,
    state: Option<State>,
    images: Option<Vec<Image>>,
    direct_message: Option<String>,
    cost_usd: Option<f64>,
}

pub fn image_type(bytes: &[u8]) -> Option<&'static str> {
    static SVG: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\A\x{feff}?\s*(?:<[?!][^>]*>\s*)*<svg[\s>]").expect("the pattern is valid"));
    match bytes {
        [0x89, b'P', b'N', b'G', ..] => Some("image/png"),
        [0xff, 0xd8, 0xff, ..] => Some("image/jpeg"),
        [b'G', b'I', b'F', b'8', ..] => Some("image/gif"),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some("image/webp"),
        _ if SVG.is_match(bytes) => Some("image/svg+xml"),
        _ => None,
    }
}

pub fn of_image(mime_type: &str, bytes: &[u8]) -> Outcome {
    let image = Image { mime_type: mime_type.into(), data: BASE64_STANDARD.encode(bytes) };
    Outcome { images: vec![image], ..Outcome::of("An image.") }
}

/// An image, an envelope, or a plain value.
pub fn of_bytes(bytes: &[u8]) -> Outcome {
    if let Some(mime_type) = image_type(bytes).filter(|_| bytes.len() <= LARGEST_OUTPUT) {
        return of_image(mime_type, bytes);
    }
    let value = value_of(bytes);
    let has_more_than_result = value.as_object().is_some_and(|fields| fields.len() > 1);
    match Envelope::deserialize(&value) {
        Ok(Envelope { result, state, images, direct_message, cost_usd }) if has_more_than_result => Outcome {
            state: state.unwrap_or_default(),
            images: images.unwrap_or_default(),
            message: direct_message,
            cost_usd: cost_usd.filter(|usd| (0.0..1e9).contains(usd)),
            ..Outcome::of(result)
        },
        _ => Outcome::of(value),
    }
}

/// A JSON object, list or string, or else text.
pub fn value_of(bytes: &[u8]) -> Value {
    let text = decode_lossy(&bytes[..bytes.len().min(LARGEST_OUTPUT)]);
    let text = text.trim_end();
    if bytes.len() > LARGEST_OUTPUT {
        return format!("{text}\n[The output was cut at {} MiB.]", LARGEST_OUTPUT >> 20).into();
    }
    match serde_json::from_str(text) {
        Ok(mut value @ (Value::Object(_) | Value::Array(_) | Value::String(_))) => {
            flatten_deep(&mut value);
            value
        }
        _ => text.into(),
    }
}

/// The tool message that tells the model.
pub fn result_message(outcome: &Outcome, call_id: &str) -> Message {
    let mut text = match &outcome.error {
        Some(error) => format!("Error: {error}"),
        None => text_of(&outcome.result).into_owned(),
    };
    if let Some((cut, _)) = text.char_indices().nth(CHARS_FOR_MODEL) {
        text = format!("{}\n[Truncated: the whole output is {}.]", &text[..cut], format::bytes(text.len()));
    }
    if !outcome.images.is_empty() {
        text.push_str(&format!("\n[The user was shown {}.]", format::count(outcome.images.len() as u64, "image")));
    }
    if let Some(arguments) = &outcome.edited_arguments {
        text.push_str(&format!("\n[The user changed the arguments to {arguments}.]"));
    }
    Message::of_result(ToolResult { call_id: call_id.into(), text, is_error: outcome.error.is_some() })
}
