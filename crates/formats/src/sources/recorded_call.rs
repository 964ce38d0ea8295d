//! A traced model call as a request that can be sent again. Conventions keep its provider and settings in attributes.

use serde_json::Value;
use trace::{
    Payload,
    message::{Message, Part, Request, Role},
    shown,
};

use crate::json::{self, Loose};

const PROVIDER_ATTRIBUTES: [&str; 5] =
    ["gen_ai.provider.name", "llm.provider", "ai.model.provider", "gen_ai.system", "llm.system"];
const ADDRESS_ATTRIBUTES: [&str; 3] = ["server.address", "gen_ai.openai.api_base", "llm.base_url"];
/// Settings that are not sent again, since each API has its own name and range for them.
const OTHER_SETTINGS: [&str; 10] = [
    "top_p",
    "top_k",
    "seed",
    "stop",
    "stop_sequences",
    "frequency_penalty",
    "presence_penalty",
    "response_format",
    "tool_choice",
    "thinking",
];

pub struct RecordedCall {
    pub request: Request,
    /// In lower case.
    pub provider: Option<String>,
    /// The server that the call went to, where that was recorded.
    pub address: Option<String>,
    /// The names of settings that the call had and `request` lacks.
    pub dropped_settings: Vec<&'static str>,
}

impl RecordedCall {
    pub fn read(payload: &Payload) -> Self {
        let attributes = Value::Object(payload.attributes.clone());
        let parameters = json::unpacked(&attributes["llm.invocation_parameters"]);
        let setting = |name: &str| {
            let in_attributes = attributes.field(&[&format!("gen_ai.request.{name}"), &format!("llm.request.{name}")]);
            in_attributes.present().unwrap_or(&parameters[name]).clone()
        };
        let mut request = shown::read_request(payload.input.as_ref().unwrap_or(&Value::Null));
        request.messages = with_calls_together(request.messages);
        let settings = &mut request.settings;
        let limits = ["max_tokens", "max_completion_tokens", "max_output_tokens"];
        settings.temperature = settings.temperature.or(setting("temperature").number());
        settings.max_output_tokens =
            settings.max_output_tokens.or(limits.iter().find_map(|name| setting(name).count()));
        settings.reasoning_effort = settings.reasoning_effort.take().or(setting("reasoning_effort").text());
        Self {
            request,
            provider: attributes.field(&PROVIDER_ATTRIBUTES).as_str().map(provider_name),
            address: attributes.field(&ADDRESS_ATTRIBUTES).text(),
            dropped_settings: OTHER_SETTINGS.into_iter().filter(|name| !setting(name).is_null()).collect(),
        }
    }
}

/// Conventions write `openai.chat`, `gcp.gemini` and `google.generative-ai`.
fn provider_name(recorded: &str) -> String {
    let recorded = recorded.to_lowercase();
    match recorded.as_str() {
        "gcp.gemini" | "gcp.gen_ai" | "google" | "google-gla" | "google.generative-ai" => "gemini".into(),
        other => other.split('.').next().unwrap_or_default().into(),
    }
}

/// Some conventions record each of a reply's parallel calls as a message of its own, which providers refuse.
pub fn with_calls_together(messages: Vec<Message>) -> Vec<Message> {
    let mut joined: Vec<Message> = Vec::new();
    for message in messages {
        let has_calls = message.parts.iter().any(|part| matches!(part, Part::Call(_)));
        match joined.last_mut() {
            Some(last) if has_calls && last.role == Role::Assistant => last.parts.extend(message.parts),
            _ => joined.push(message),
        }
    }
    joined
}
