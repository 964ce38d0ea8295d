//! One attempt at a model call: the request, and its stream of events.

use std::time::Duration;

use formats::wire::{self, Codec, EventSplitter, Reply, WireRequest, event_data};
use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use reqwest::{Response, Url};
use trace::message::Request;

use super::error::ModelError;
use crate::{
    config::{Endpoint, Provider},
    http::{self, Failure, root_cause},
};

/// A local model may take minutes over a long prompt.
const LONGEST_SILENCE: Duration = Duration::from_secs(300);
const LARGEST_STREAM: usize = 128 << 20;

/// A model within this process, which streams the chunks of Chat Completions.
pub type Script = fn(&Request) -> BoxStream<'static, String>;

#[derive(Clone, Copy)]
pub enum Server<'a> {
    Provider(&'a Provider),
    Scripted(Script),
}

impl Server<'_> {
    pub(super) fn codec(self, model: &str) -> &'static dyn Codec {
        match self {
            Self::Provider(provider) => provider.codec_for(model),
            Self::Scripted(_) => wire::codec("chat").expect("it is built in"),
        }
    }
}

pub(super) struct Call {
    codec: &'static dyn Codec,
    /// The data of each event.
    events: BoxStream<'static, Result<String, ModelError>>,
}

impl Call {
    pub async fn open(server: Server<'_>, model: &str, request: &Request) -> Result<Self, ModelError> {
        let codec = server.codec(model);
        let provider = match server {
            Server::Scripted(script) => return Ok(Self { codec, events: script(request).map(Ok).boxed() }),
            Server::Provider(provider) => provider,
        };
        let mut written = codec.write_request(model, request);
        let response = match send(provider, codec, &written).await {
            Err(ModelError::Status { failure, .. })
                if failure.status == 400 && codec.relax_request(&mut written.body, &failure.said) =>
            {
                send(provider, codec, &written).await?
            }
            other => other?,
        };
        Ok(Self { codec, events: events(response) })
    }

    /// Takes one event into the reply. Returns false at the end. Cancelling loses nothing.
    pub async fn advance(&mut self, reply: &mut Reply) -> Result<bool, ModelError> {
        match tokio::time::timeout(LONGEST_SILENCE, self.events.next()).await {
            Ok(Some(Ok(data))) => {
                self.codec.read_data(&data, reply)?;
                Ok(!reply.is_closed)
            }
            _ if reply.ending.is_some() => Ok(false),
            Ok(Some(Err(error))) => Err(error),
            Ok(None) => Err(ModelError::Unfinished("it ended before the reply did")),
            Err(_) => Err(ModelError::Unfinished("nothing came for 5 minutes")),
        }
    }
}

/// The base URL's query stays last. A version that ends the base URL takes the place of the API's own.
fn address(base: &str, request: &WireRequest) -> Option<String> {
    let is_version =
        |segment: &str| segment.strip_prefix('v').is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
    let mut url = Url::parse(base).ok()?;
    let base_path = url.path().trim_end_matches('/').to_owned();
    let path = match request.path[1..].split_once('/') {
        Some((version, rest)) if is_version(version) && base_path.rsplit('/').next().is_some_and(is_version) => rest,
        _ => &request.path[1..],
    };
    url.set_path(&format!("{base_path}/{path}"));
    let query: Vec<&str> = [request.query, url.query()].into_iter().flatten().collect();
    let query = query.join("&");
    url.set_query(Some(query.as_str()).filter(|query| !query.is_empty()));
    Some(url.into())
}

async fn send(provider: &Provider, codec: &dyn Codec, written: &WireRequest) -> Result<Response, ModelError> {
    let Provider { endpoint, key_setting, url_setting, .. } = provider;
    if provider.key.is_none() && endpoint.headers.is_empty() && provider.is_at_maker() {
        return Err(ModelError::NoKey { key_setting: key_setting.clone(), url_setting: url_setting.clone() });
    }
    let url = &endpoint.written_url;
    let unreachable =
        |cause: String| ModelError::Unreachable { url: url.clone(), cause, url_setting: url_setting.clone() };
    let address = address(&endpoint.url, written).ok_or_else(|| unreachable("that is not a URL".into()))?;
    let mut request = http::post(&Endpoint { url: address, ..endpoint.clone() })?.json(&written.body);
    let key = provider.key.as_deref().map(|key| codec.key_header(key));
    for (name, value) in written.headers.iter().map(|&(name, value)| (name, value.to_owned())).chain(key) {
        // A header that the user has set replaces ours, except for the list of betas, to which both add.
        if name.ends_with("-beta") || !endpoint.headers.keys().any(|set| set.eq_ignore_ascii_case(name)) {
            request = request.header(name, value);
        }
    }

    let response = match tokio::time::timeout(LONGEST_SILENCE, request.send()).await {
        Ok(Ok(response)) => response,
        Ok(Err(error)) if error.is_connect() || error.is_builder() => return Err(unreachable(root_cause(&error))),
        Ok(Err(error)) => return Err(ModelError::Dropped { url: url.clone(), cause: root_cause(&error) }),
        Err(_) => return Err(unreachable("it gave no answer".into())),
    };
    if response.status().is_success() {
        if response.headers().get("content-type").is_some_and(|kind| kind.as_bytes().starts_with(b"text/html")) {
            return Err(ModelError::WebPage { url: url.clone(), url_setting: url_setting.clone() });
        }
        return Ok(response);
    }
    let retry_after = response.headers().get("retry-after").and_then(|value| wait(value.to_str().ok()?));
    let advice = match response.status().as_u16() {
        401 | 403 => format!(" The API key was refused: check {key_setting}."),
        404 => format!(" Check the model's name and {url_setting} (now {url})."),
        _ => String::new(),
    };
    Err(ModelError::Status { failure: Failure::read(response).await, advice, retry_after })
}

/// `Retry-After` is seconds or a date.
fn wait(value: &str) -> Option<Duration> {
    let until_date = || {
        let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(value).ok()?;
        Some(date.duration_since(jiff::Timestamp::now()).as_secs_f64().max(0.0))
    };
    Duration::try_from_secs_f64(value.trim().parse().ok().or_else(until_date)?).ok()
}

fn events(response: Response) -> BoxStream<'static, Result<String, ModelError>> {
    let content_type = response.headers().get("content-type");
    // Some servers ignore the request to stream.
    let is_whole = content_type.is_some_and(|value| value.as_bytes().starts_with(b"application/json"));
    let mut size = 0;
    let bytes = response.bytes_stream().map(move |chunk| {
        let chunk = chunk.map_err(|error| ModelError::Broken(root_cause(&error)))?;
        size += chunk.len();
        if size < LARGEST_STREAM { Ok(chunk) } else { Err(ModelError::Unfinished("it went on for more than 128 MiB")) }
    });
    if is_whole {
        let body = futures::stream::once(bytes.map_ok(Vec::from).try_concat());
        return body.map_ok(|body| formats::text::decode_lossy(&body).into_owned()).boxed();
    }
    let events = async_stream::try_stream! {
        let mut splitter = EventSplitter::default();
        for await chunk in bytes {
            for event in splitter.push(&chunk?) {
                yield event_data(&event);
            }
        }
    };
    events.boxed()
}
