//! Streamed calls to a model. Messages and tools are in the shape of OpenAI's Chat Completions throughout; each
//! provider converts at the wire.

mod anthropic;
mod openai;

use std::time::{Duration, Instant};

use eventsource_stream::Eventsource;
use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use reqwest::{RequestBuilder, Response, StatusCode};
use serde_json::{Value, json};
use trace::{Object, Usage, shorten, text_of};

use super::{Agents, demo, root_cause};
use crate::config::Model;

/// A local model may take minutes over a long prompt.
const LONGEST_SILENCE: Duration = Duration::from_secs(300);
const LARGEST_STREAM: usize = 128 << 20;

#[derive(Debug)]
pub struct Failure {
    pub message: String,
    pub is_temporary: bool,
    pub retry_after: Option<Duration>,
}

impl From<String> for Failure {
    fn from(message: String) -> Self {
        Self { message, is_temporary: false, retry_after: None }
    }
}

#[derive(Debug, Default)]
struct Fragment {
    index: Option<u64>,
    id: String,
    name: String,
    arguments: String,
    extra: Object,
}

/// A reply as far as it has come.
#[derive(Debug, Default)]
pub struct Reply {
    pub text: String,
    pub reasoning: String,
    pub usage: Usage,
    pub cost_usd: Option<f64>,
    pub model: Option<String>,
    pub finish_reason: Option<String>,
    pub ttft_ms: Option<f64>,
    calls: Vec<Fragment>,
    /// Fields that the provider wants back with the tool calls.
    extra: Object,
    is_complete: bool,
}

impl Reply {
    /// The assistant message for the history. A call that came with no id, or another's, gets one here.
    pub fn message(&self) -> Value {
        let mut message = json!({"role": "assistant", "content": self.text});
        let is_cut = is_cut(self.finish_reason.as_deref());
        let calls = self.calls.iter().enumerate().map(|(at, call)| {
            let is_usable = !call.id.is_empty() && self.calls[..at].iter().all(|earlier| earlier.id != call.id);
            let id = if is_usable { call.id.clone() } else { format!("call_{}", &super::new_id()[..20]) };
            let arguments = match call.arguments.trim() {
                // Its arguments never came, which must not pass for having none.
                "" if is_cut && at + 1 == self.calls.len() => "{",
                "" => "{}",
                _ => &call.arguments,
            };
            let mut whole =
                json!({"id": id, "type": "function", "function": {"name": call.name, "arguments": arguments}});
            call.extra.iter().for_each(|(key, value)| whole[key] = value.clone());
            whole
        });
        if !self.calls.is_empty() {
            message["tool_calls"] = calls.collect();
            self.extra.iter().for_each(|(key, value)| message[key] = value.clone());
        }
        message
    }
}

/// Whether a reply ended at the limit on its tokens.
pub fn is_cut(finish_reason: Option<&str>) -> bool {
    matches!(finish_reason, Some("length" | "max_tokens"))
}

pub struct Call {
    /// The data of each event.
    events: BoxStream<'static, Result<String, String>>,
    read: fn(&mut Reply, &Value),
    started: Instant,
}

struct Provider {
    base_variable: &'static str,
    default_base: &'static str,
    key_variable: &'static str,
}

impl Provider {
    /// The base URL and the key. Only the provider's own address is known to need one.
    fn address(&self) -> Result<(String, Option<String>), Failure> {
        let variable =
            |name| std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty());
        match (variable(self.base_variable), variable(self.key_variable)) {
            (None, None) => Err(format!(
                "{} is not set. Set it, or point {} at a server that needs no key.",
                self.key_variable, self.base_variable
            )
            .into()),
            (base, key) => Ok((base.as_deref().unwrap_or(self.default_base).trim_end_matches('/').into(), key)),
        }
    }

    async fn send(&self, request: RequestBuilder, base: &str) -> Result<Response, Failure> {
        let unreachable = |cause: String| {
            format!(
                "Cannot reach the model server at {base}: {cause}. Check {} and that it is running.",
                self.base_variable
            )
        };
        let response = tokio::time::timeout(LONGEST_SILENCE, request.send())
            .await
            .map_err(|_| unreachable("it gave no answer".into()))?;
        let response = response.map_err(|error| unreachable(root_cause(&error)))?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let retry_after = response.headers().get("retry-after").and_then(|value| wait(value.to_str().ok()?));
        let advice = match status {
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                format!(" The API key was refused: check {}.", self.key_variable)
            }
            StatusCode::NOT_FOUND => format!(" Check the model's name and {} (now {base}).", self.base_variable),
            _ => String::new(),
        };
        let is_temporary =
            status.is_server_error() || [StatusCode::TOO_MANY_REQUESTS, StatusCode::REQUEST_TIMEOUT].contains(&status);
        Err(Failure {
            message: format!("The model server answered {}{advice}", error_text(response).await),
            is_temporary,
            retry_after,
        })
    }
}

/// `Retry-After` is seconds or a date.
fn wait(value: &str) -> Option<Duration> {
    let until_date = || {
        let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(value).ok()?;
        Some(date.duration_since(jiff::Timestamp::now()).as_secs_f64().max(0.0))
    };
    Duration::try_from_secs_f64(value.trim().parse().ok().or_else(until_date)?).ok()
}

/// A failed response's status and what its body says, as the end of a sentence.
pub async fn error_text(mut response: Response) -> String {
    let mut body = Vec::new();
    while body.len() < 16_384
        && let Ok(Ok(Some(chunk))) = tokio::time::timeout(Duration::from_secs(5), response.chunk()).await
    {
        body.extend(chunk);
    }
    let text = String::from_utf8_lossy(&body);
    let said = serde_json::from_str::<Value>(&text)
        .ok()
        .and_then(|json| error_in(&json).or(json.get("detail").map(|d| text_of(d).into_owned())));
    let said = shorten(said.as_deref().unwrap_or(&text).trim().trim_end_matches('.'), 1_000);
    format!("HTTP {}{}{said}.", response.status().as_u16(), if said.is_empty() { "" } else { ": " })
}

fn error_in(json: &Value) -> Option<String> {
    let error = json.get("error").filter(|error| !error.is_null())?;
    Some(text_of(error.get("message").unwrap_or(error)).into_owned())
}

impl Call {
    pub async fn open(agents: &Agents, model: &Model, messages: &[Value], tools: &[Value]) -> Result<Self, Failure> {
        let started = Instant::now();
        let (response, read): (_, fn(&mut Reply, &Value)) = match model {
            Model::Demo => {
                return Ok(Self { events: demo::stream(messages, tools).map(Ok).boxed(), read: openai::read, started });
            }
            Model::OpenAi(name) => (openai::send(&agents.http()?, name, messages, tools).await?, openai::read),
            Model::Anthropic(name) => (anthropic::send(&agents.http()?, name, messages, tools).await?, anthropic::read),
        };
        let content_type =
            response.headers().get("content-type").and_then(|value| value.to_str().ok()).unwrap_or_default();
        // Some servers ignore the request to stream.
        if content_type.starts_with("application/json") {
            return Ok(Self {
                events: futures::stream::once(response.text()).map_err(|error| root_cause(&error)).boxed(),
                read,
                started,
            });
        }
        let mut size = 0;
        let bytes = response.bytes_stream().map_err(|error| root_cause(&error)).and_then(move |chunk| {
            size += chunk.len();
            std::future::ready(if size < LARGEST_STREAM {
                Ok(chunk)
            } else {
                Err("it went on for more than 128 MiB".to_owned())
            })
        });
        Ok(Self {
            events: bytes.eventsource().map_ok(|event| event.data).map_err(|error| error.to_string()).boxed(),
            read,
            started,
        })
    }

    /// Takes one event into the reply. Returns false at the end. Cancelling loses nothing.
    pub async fn advance(&mut self, reply: &mut Reply) -> Result<bool, Failure> {
        let cut_short = |cause: &str| Failure::from(format!("The model's stream was cut short: {cause}."));
        let data = match tokio::time::timeout(LONGEST_SILENCE, self.events.next()).await {
            Ok(Some(Ok(data))) if data.trim() == "[DONE]" => return Ok(false),
            Ok(Some(Ok(data))) => data,
            _ if reply.is_complete => return Ok(false),
            Ok(Some(Err(cause))) => return Err(cut_short(&cause)),
            Ok(None) => return Err(cut_short("it ended before the reply did")),
            Err(_) => return Err(cut_short("nothing came for 5 minutes")),
        };
        if data.trim().is_empty() {
            return Ok(true);
        }
        let event: Value = serde_json::from_str(&data)
            .map_err(|_| cut_short(&format!("this is not JSON: {}", shorten(&data, 200))))?;
        if let Some(said) = error_in(&event) {
            let is_temporary =
                ["overloaded_error", "api_error", "server_error"].iter().any(|kind| event["error"]["type"] == *kind);
            return Err(Failure {
                message: format!("The model server reported an error: {said}"),
                is_temporary,
                retry_after: None,
            });
        }
        (self.read)(reply, &event);
        if reply.finish_reason.as_deref() == Some("error") {
            return Err(cut_short("the server ended it with an error"));
        }
        if !reply.text.is_empty() || !reply.reasoning.is_empty() || !reply.calls.is_empty() {
            reply.ttft_ms.get_or_insert_with(|| self.started.elapsed().as_micros() as f64 / 1e3);
        }
        Ok(true)
    }
}
