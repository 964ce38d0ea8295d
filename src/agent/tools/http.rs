//! A tool that is an HTTP endpoint: JSON is posted, and the body is the result.

use serde_json::Value;

use super::{Outcome, outcome::LARGEST_OUTPUT};
use crate::{
    agent::{models::error_text, root_cause},
    config::Endpoint,
};

pub fn request_to(http: &reqwest::Client, endpoint: &Endpoint) -> reqwest::RequestBuilder {
    endpoint.headers.iter().fold(http.post(&endpoint.url), |request, (name, value)| request.header(name, value))
}

pub(super) async fn call(http: &reqwest::Client, endpoint: &Endpoint, input: &Value) -> Result<Outcome, String> {
    let failed =
        |error: reqwest::Error| format!("The request to {} failed: {}.", endpoint.written_url, root_cause(&error));
    let mut response = request_to(http, endpoint).json(input).send().await.map_err(failed)?;
    if !response.status().is_success() {
        return Err(format!("The endpoint answered {}", error_text(response).await));
    }
    let content_type = response.headers().get("content-type").and_then(|value| value.to_str().ok()).map(String::from);
    let mut body = Vec::new();
    while body.len() <= LARGEST_OUTPUT
        && let Some(chunk) = response.chunk().await.map_err(failed)?
    {
        body.extend(chunk);
    }
    Ok(match content_type.filter(|kind| kind.starts_with("image/") && body.len() <= LARGEST_OUTPUT) {
        Some(mime_type) => Outcome::of_image(&mime_type, &body, "An image."),
        None => Outcome::of_output(&body),
    })
}
