//! Sends one recorded model call again, perhaps changed. Nothing is stored and no tool runs.

use std::time::Instant;

use formats::{
    rules::unmask::holds_mask,
    sources::{RecordedCall, with_calls_together},
};
use reqwest::Url;
use trace::{
    Kind, MASK, SpanDetail,
    commands::{ModelAnswer, Replay, Replayed},
    message::{Request, Role},
    shorten, shown,
};

use crate::{
    agent::Host,
    config::{Config, Model},
    refusal::Refusal,
};

/// The names that only one provider serves, by how they begin.
const MAKERS: [(&str, &str); 7] = [
    ("gpt-", "openai"),
    ("chatgpt-", "openai"),
    ("o1", "openai"),
    ("o3", "openai"),
    ("o4", "openai"),
    ("claude", "anthropic"),
    ("gemini", "gemini"),
];

#[derive(Debug, thiserror::Error)]
pub(super) enum UnknownRoute {
    #[error("the source did not record the model; give `model`")]
    NoModel,
    #[error("the source did not record who serves {0}; give `model`, as PROVIDER:NAME")]
    NoProvider(String),
    #[error("this call went to the provider `{0}`, which is not configured; add it under [providers], or give `model`")]
    NotConfigured(String),
    #[error("this call went to {address}, which is not the address of the provider `{provider}`; give `model`")]
    OtherAddress { provider: String, address: String },
}

pub async fn replay(host: &Host, turn_id: &str, span_id: &str, change: Replay) -> Result<Replayed, Refusal> {
    let detail = host.live.span(turn_id, span_id).await?.ok_or_else(|| Refusal::no_span(turn_id, span_id))?;
    if detail.span.kind != Kind::Llm {
        return Err(Refusal::invalid("only a model call can be replayed"));
    }
    let recorded = RecordedCall::read(&detail.payload);
    let mut request = recorded.request.clone();
    if let Some(messages) = &change.messages {
        request.messages =
            with_calls_together(messages.iter().map(|message| shown::read_message(message, Role::User)).collect());
    }
    if let Some(tools) = &change.tools {
        let nameless = || Refusal::invalid("each of `tools` needs a `name`");
        request.tools =
            tools.iter().map(|tool| shown::read_tool(tool).ok_or_else(nameless)).collect::<Result<_, _>>()?;
    }
    if request.messages.is_empty() {
        return Err(Refusal::invalid("the source did not record this call's messages; give `messages`"));
    }
    let original_model = original_model(&detail, &recorded, &host.config());
    let original_provider = original_model.as_ref().ok().and_then(|model| model.provider().map(String::from));
    let model = match &change.model {
        Some(model) => model.parse::<Model>().map_err(Refusal::invalid)?,
        None => original_model.map_err(Refusal::invalid)?,
    };
    let mut notes = notes(&request, &recorded);
    if model.provider() != original_provider.as_deref()
        && !std::mem::take(&mut request.settings.extra).is_empty()
        && change.settings.is_none()
    {
        notes.push("The `extra` settings were left out, since they are for another provider.".into());
    }

    if let Some(settings) = change.settings {
        request.settings = settings;
    }
    let started = Instant::now();
    let call = host.ask(&model, &request).await.map_err(Refusal::invalid)?;
    let duration_ms = Some(started.elapsed().as_secs_f64() * 1e3);
    let redactor = &host.live.rules().redactor;
    if let Some(error) = &call.error {
        return Err(Refusal::Upstream(redactor.text(error).into_owned()));
    }
    let mut output = shown::write_message(&call.message);
    redactor.value(&mut output);
    let replay = ModelAnswer {
        model: Some(call.model),
        output: Some(output),
        usage: call.usage,
        cost_usd: call.cost_usd,
        duration_ms,
    };
    Ok(Replayed { original: original_answer(detail), replay, notes })
}

/// What the call was sent, in the form that a replay takes.
pub async fn replay_form(host: &Host, turn_id: &str, span_id: &str) -> Result<Replay, Refusal> {
    let detail = host.live.span(turn_id, span_id).await?.ok_or_else(|| Refusal::no_span(turn_id, span_id))?;
    let recorded = RecordedCall::read(&detail.payload);
    let model = original_model(&detail, &recorded, &host.config()).ok();
    let Request { messages, tools, settings } = recorded.request;
    Ok(Replay {
        messages: Some(messages.iter().flat_map(shown::write_messages).collect()),
        model: model.map(|model| model.to_string()),
        tools: Some(tools.iter().map(|tool| serde_json::json!(tool)).collect()),
        settings: Some(settings),
    })
}

fn original_answer(SpanDetail { span, payload }: SpanDetail) -> ModelAnswer {
    let duration_ms = span.duration_ms();
    ModelAnswer { model: span.model, output: payload.output, usage: span.usage, cost_usd: span.cost_usd, duration_ms }
}

/// A call's messages, and the server's key, go only where the call itself went.
pub(super) fn original_model(
    SpanDetail { span, payload }: &SpanDetail,
    recorded: &RecordedCall,
    config: &Config,
) -> Result<Model, UnknownRoute> {
    if let Some(own) = payload.attributes.get("provider_model").and_then(|model| model.as_str()?.parse().ok()) {
        return Ok(own);
    }
    let name = span.model.clone().ok_or(UnknownRoute::NoModel)?;
    let maker = MAKERS.iter().find(|(start, _)| name.starts_with(start)).map(|(_, maker)| maker.to_string());
    let provider = recorded.provider.clone().or(maker).ok_or_else(|| UnknownRoute::NoProvider(shorten(&name, 80)))?;
    let configured = config.provider(&provider).map_err(|_| UnknownRoute::NotConfigured(shorten(&provider, 80)))?;
    match &recorded.address {
        Some(address) if host_of(address) != host_of(&configured.endpoint.url) => {
            Err(UnknownRoute::OtherAddress { provider, address: shorten(address, 200) })
        }
        _ => Ok(Model::Served { provider, name }),
    }
}

/// Conventions record a host alone, or a whole URL.
fn host_of(address: &str) -> Option<String> {
    let url = if address.contains("://") { Url::parse(address) } else { Url::parse(&format!("http://{address}")) };
    url.ok()?.host_str().map(Into::into)
}

fn notes(request: &Request, recorded: &RecordedCall) -> Vec<String> {
    let mut notes = Vec::new();
    if !recorded.dropped_settings.is_empty() {
        notes.push(format!("These settings of the original were not sent: {}.", recorded.dropped_settings.join(", ")));
    }
    // A reader leaves the part's type in brackets where the trace does not hold its content.
    let is_stand_in = |line: &&str| {
        let kind = line.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or_default();
        let is_type = !kind.is_empty() && kind.chars().all(|c| c.is_ascii_lowercase() || c == '_');
        *line != MASK && (is_type || kind.starts_with("Document"))
    };
    let texts: Vec<String> = request.messages.iter().map(|message| message.text()).collect();
    if let Some(stand_in) = texts.iter().flat_map(|text| text.lines()).find(is_stand_in) {
        notes.push(format!(
            "The trace does not hold an image or a file of the original, so the text {stand_in} was sent for it."
        ));
    }
    if holds_mask(&shown::write_request(request)) {
        notes.push(format!("The model was sent {MASK} where the original had a secret."));
    }
    notes
}
