//! A tool that is an HTTP endpoint: JSON is posted, and the body is the result.

use futures::{FutureExt, future::BoxFuture};
use serde_json::Value;

use super::{
    backend::{Backend, Configured, Failure, OUTCOME_UNKNOWN, WrongTarget},
    output,
};
use crate::{
    agent::process::LARGEST_OUTPUT,
    config::{self, Takes, Target, ToolKind},
    http::{self, root_cause},
    journal::Outcome,
};

#[derive(Debug, thiserror::Error)]
enum EndpointError {
    #[error("The request to {url} failed: {cause}.")]
    NotSent { url: String, cause: String },
    #[error("The request to {url} failed: {cause}. {OUTCOME_UNKNOWN}")]
    Unanswered { url: String, cause: String },
    #[error("The endpoint answered {0}")]
    Status(http::Failure),
}

pub struct Endpoint;

impl Backend for Endpoint {
    fn kind(&self) -> ToolKind {
        ToolKind { key: "http", takes: Takes::Url, is_server: false }
    }

    fn call<'a>(
        &'a self,
        table: Configured<'a>,
        _: &'a str,
        input: &'a Value,
    ) -> BoxFuture<'a, Result<Outcome, Failure>> {
        async move {
            let Target::Url(endpoint) = &table.tool.target else { return Err(WrongTarget.into()) };
            post(endpoint, input).await
        }
        .boxed()
    }
}

async fn post(endpoint: &config::Endpoint, input: &Value) -> Result<Outcome, Failure> {
    let failed = |error: reqwest::Error| {
        let url = endpoint.written_url.clone();
        let cause = root_cause(&error);
        if error.is_connect() {
            EndpointError::NotSent { url, cause }
        } else {
            EndpointError::Unanswered { url, cause }
        }
    };
    let mut response = http::post(endpoint)?.json(input).send().await.map_err(failed)?;
    if !response.status().is_success() {
        return Err(EndpointError::Status(http::Failure::read(response).await).into());
    }
    let content_type = response.headers().get("content-type").and_then(|value| value.to_str().ok()).map(String::from);
    let mut body = Vec::new();
    while body.len() <= LARGEST_OUTPUT
        && let Some(chunk) = response.chunk().await.map_err(failed)?
    {
        body.extend(chunk);
    }
    Ok(match content_type.filter(|kind| kind.starts_with("image/") && body.len() <= LARGEST_OUTPUT) {
        Some(mime_type) => output::of_image(&mime_type, &body),
        None => output::of_bytes(&body),
    })
}
