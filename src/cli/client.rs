//! Talks to a running server if there is one, and otherwise to the same router in this process.

use std::time::Duration;

use axum::{
    Router,
    body::{Body, Bytes},
    http::{Method, Request, StatusCode},
};
use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use serde::{Serialize, de::DeserializeOwned};
use tower::ServiceExt;
use trace::shorten;

use super::{
    flags::{Common, DEFAULT_PORT, token},
    open::{open_app, source},
    outcome::Result,
    serve::running_url,
};
use crate::{
    api::{self, Access, App},
    config::Source,
    http::{client_for, root_cause},
    live::Process,
    store::{IfMissing, Location},
};

pub type Chunks = BoxStream<'static, std::result::Result<Bytes, BrokenStream>>;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BrokenStream(String);

/// The server was reached, and refused.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Answered {
    pub status: StatusCode,
    message: String,
}

pub enum Client {
    Remote { http: reqwest::Client, url: String },
    InProcess { app: App, router: Router },
}

impl Client {
    pub async fn connect(common: &Common) -> Result<Self> {
        match Self::running_server(common).await? {
            Some(client) => Ok(client),
            None => Self::in_process(common, source(common).checked()?, IfMissing::Create).await,
        }
    }

    /// Reading makes no store. It needs no configuration, so a broken one is no obstacle.
    pub async fn for_reading(common: &Common) -> Result<Self> {
        match Self::running_server(common).await? {
            Some(client) => Ok(client),
            None => Self::in_process(common, source(common), IfMissing::Refuse).await,
        }
    }

    /// Empty where no server is running.
    pub fn url(&self) -> &str {
        if let Self::Remote { url, .. } = self { url } else { "" }
    }

    pub fn at(url: &str) -> Result<Self> {
        Ok(Self::Remote { http: client_for(url)?, url: url.trim_end_matches('/').into() })
    }

    pub async fn in_process(common: &Common, source: Source, if_missing: IfMissing) -> Result<Self> {
        let app = open_app(common, source, if_missing, Access::default(), Process::Command).await?;
        app.agents.cut_off_abandoned().await?;
        Ok(Self::InProcess { router: api::router(&app), app })
    }

    pub async fn running_server(common: &Common) -> Result<Option<Self>> {
        let remote = |url: &str| Self::at(url).map(Some);
        let location = common.location()?;
        let on_directory = if let Location::Directory(directory) = &location { running_url(directory) } else { None };
        let names_a_store = common.data_dir.is_some() || common.database_url.is_some();
        let by_port = format!("http://{}:{}", common.host, common.port.unwrap_or(DEFAULT_PORT));
        match (&common.url, on_directory) {
            (Some(url), _) => return remote(url),
            _ if common.port.is_some() && !names_a_store => return remote(&by_port),
            (None, Some(url)) => return remote(&url),
            (None, None) => {}
        }
        // A server on the usual port may have been started with a data directory of its own.
        if !names_a_store
            && let Ok(health) =
                client_for(&by_port)?.get(format!("{by_port}/healthz")).timeout(Duration::from_secs(1)).send().await
            && health.text().await.is_ok_and(|text| text.starts_with("agent-steps"))
        {
            return remote(&by_port);
        }
        Ok(None)
    }

    /// The body of a successful answer, as it arrives.
    pub async fn open(&self, method: Method, path: &str, body: Vec<u8>) -> Result<Chunks> {
        let (status, chunks): (_, Chunks) = match self {
            Self::Remote { http, url } => {
                let mut request = http.request(method, format!("{url}{path}"));
                if let Some(token) = token("AGENT_STEPS_TOKEN").or(token("AGENT_STEPS_INGEST_TOKEN")) {
                    request = request.bearer_auth(token);
                }
                let response = request
                    .body(body)
                    .send()
                    .await
                    .map_err(|error| format!("cannot reach agent-steps at {url}: {}", root_cause(&error)))?;
                (response.status(), response.bytes_stream().map_err(|error| BrokenStream(root_cause(&error))).boxed())
            }
            Self::InProcess { router, .. } => {
                let response =
                    router.clone().oneshot(Request::builder().method(method).uri(path).body(Body::from(body))?).await?;
                (
                    response.status(),
                    response.into_body().into_data_stream().map_err(|error| BrokenStream(root_cause(&error))).boxed(),
                )
            }
        };
        if status.is_success() {
            return Ok(chunks);
        }
        let text = collect(chunks).await?;
        let said = serde_json::from_str::<serde_json::Value>(&text)
            .ok()
            .and_then(|json| json["error"].as_str().map(String::from));
        let advice = if status == 401 { " (set AGENT_STEPS_TOKEN)" } else { "" };
        let said = said.unwrap_or_else(|| format!("the server answered {status}: {}", shorten(&text, 200)));
        Err(Answered { status, message: format!("{said}{advice}") }.into())
    }

    pub async fn get(&self, path: &str) -> Result<String> {
        collect(self.open(Method::GET, path, Vec::new()).await?).await
    }

    pub async fn get_json<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        Ok(serde_json::from_str(&self.get(path).await?)?)
    }

    pub async fn post(&self, path: &str, body: &impl Serialize) -> Result<String> {
        collect(self.open(Method::POST, path, serde_json::to_vec(body)?).await?).await
    }

    pub async fn close(&self) {
        if let Self::InProcess { app, .. } = self {
            app.agents.drain().await;
            app.live.close_store().await;
        }
    }
}

pub async fn collect(chunks: Chunks) -> Result<String> {
    Ok(String::from_utf8(chunks.map_ok(Vec::from).try_concat().await?)?)
}
