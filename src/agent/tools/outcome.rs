//! What a tool call came to, and how a program's output is read as one.

use std::sync::LazyLock;

use base64::{Engine, prelude::BASE64_STANDARD};
use regex::bytes::Regex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use trace::{Image, format, text_of};

use crate::agent::state::State;

/// Output beyond this is not read.
pub const LARGEST_OUTPUT: usize = 16 << 20;
/// The model is shown no more than this, though the card has it all.
const CHARS_FOR_MODEL: usize = 50_000;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Outcome {
    pub result: Value,
    pub error: Option<String>,
    pub rejected: bool,
    pub edited_arguments: Option<Value>,
    pub state: State,
    pub images: Vec<Image>,
    /// Said to the user at once, without the model.
    pub message: Option<String>,
}

/// How a program returns more than a result.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Envelope {
    result: Value,
    state: Option<State>,
    images: Option<Vec<Image>>,
    direct_message: Option<String>,
}

fn image_type(bytes: &[u8]) -> Option<&'static str> {
    static SVG: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\A\x{feff}?\s*(?:<[?!][^>]*>\s*)*<svg[\s>]").expect("the pattern is valid"));
    match bytes {
        [0x89, b'P', b'N', b'G', ..] => Some("image/png"),
        [0xff, 0xd8, 0xff, ..] => Some("image/jpeg"),
        [b'G', b'I', b'F', b'8', ..] => Some("image/gif"),
        _ => SVG.is_match(bytes).then_some("image/svg+xml"),
    }
}

impl Outcome {
    pub fn of(result: impl Into<Value>) -> Self {
        Self { result: result.into(), ..Self::default() }
    }

    pub fn failed(error: impl Into<String>) -> Self {
        Self { error: Some(error.into()), ..Self::default() }
    }

    pub fn rejected(reason: Option<&str>) -> Self {
        let error = reason
            .map_or("The user rejected this call.".into(), |reason| format!("The user rejected this call: {reason}"));
        Self { rejected: true, ..Self::failed(error) }
    }

    pub fn of_image(mime_type: &str, bytes: &[u8], result: &str) -> Self {
        Self {
            images: vec![Image { mime_type: mime_type.into(), data: BASE64_STANDARD.encode(bytes) }],
            ..Self::of(result)
        }
    }

    /// An image, an envelope, a JSON object or list, or else text.
    pub fn of_output(bytes: &[u8]) -> Self {
        if let Some(mime_type) = image_type(bytes).filter(|_| bytes.len() <= LARGEST_OUTPUT) {
            return Self::of_image(mime_type, bytes, "An image.");
        }
        let text = String::from_utf8_lossy(&bytes[..bytes.len().min(LARGEST_OUTPUT)]);
        let text = text.trim_start_matches('\u{feff}').trim_end();
        if bytes.len() > LARGEST_OUTPUT {
            return Self::of(format!("{text}\n[The output was cut at {} MiB.]", LARGEST_OUTPUT >> 20));
        }
        let Some(mut value) = serde_json::from_str::<Value>(text)
            .ok()
            .filter(|value| value.is_object() || value.is_array() || value.is_string())
        else {
            return Self::of(text);
        };
        crate::live::flatten_deep(&mut value);
        match Envelope::deserialize(&value).ok().filter(|_| value.as_object().is_some_and(|fields| fields.len() > 1)) {
            Some(Envelope { result, state, images, direct_message }) => Self {
                state: state.unwrap_or_default(),
                images: images.unwrap_or_default(),
                message: direct_message,
                ..Self::of(result)
            },
            None => Self::of(value),
        }
    }

    /// The tool message that tells the model.
    pub fn to_message(&self, call_id: &str) -> Value {
        let mut text =
            self.error.as_ref().map_or_else(|| text_of(&self.result).into_owned(), |error| format!("Error: {error}"));
        if let Some((cut, _)) = text.char_indices().nth(CHARS_FOR_MODEL) {
            text = format!("{}\n[Truncated: the whole output is {}.]", &text[..cut], format::bytes(text.len()));
        }
        if !self.images.is_empty() {
            text.push_str(&format!("\n[The user was shown {}.]", format::count(self.images.len() as u64, "image")));
        }
        if let Some(arguments) = &self.edited_arguments {
            text.push_str(&format!("\n[The user changed the arguments to {arguments}.]"));
        }
        let mut message = json!({"role": "tool", "tool_call_id": call_id, "content": text});
        if self.error.is_some() {
            message["is_error"] = true.into();
        }
        message
    }
}
