//! The browser's side of the JSON API, from which the pages read.

use gloo_net::http::{Request, Response};
use serde::de::DeserializeOwned;
use trace::{SpanDetail, links};

use crate::calls::CallError;

pub type Result<T> = std::result::Result<T, CallError>;

type Sent = std::result::Result<Response, gloo_net::Error>;

async fn success(response: Sent) -> Result<Response> {
    let response = response.map_err(|_| CallError::Unreachable)?;
    if response.ok() {
        return Ok(response);
    }
    let text = response.text().await.map_err(|_| CallError::Unreachable)?;
    let body: serde_json::Value = parse(&text).unwrap_or_default();
    let cause =
        body["error"].as_str().map_or_else(|| format!("The server answered HTTP {}.", response.status()), Into::into);
    Err(CallError::of_status(response.status(), cause))
}

async fn text(response: Sent) -> Result<String> {
    success(response).await?.text().await.map_err(|_| CallError::Unreachable)
}

fn unreadable(error: impl ToString) -> CallError {
    CallError::Unreadable(error.to_string())
}

pub fn parse<T: DeserializeOwned>(json: &str) -> Result<T> {
    serde_json::from_str(json).map_err(unreadable)
}

/// For a large answer, which would take long to hand over as one string.
pub async fn get_bytes(path: &str) -> Result<Vec<u8>> {
    // `Request::get` rewrites the query, after which it no longer matches a preload.
    let request = Request::from(web_sys::Request::new_with_str(path).map_err(|_| CallError::Unreachable)?);
    success(request.send().await).await?.binary().await.map_err(|_| CallError::Unreachable)
}

struct AbortOnDrop(web_sys::AbortController);

impl Drop for AbortOnDrop {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// Dropping the future ends the request, and with it the server's work.
async fn get_text(path: &str) -> Result<String> {
    let request = AbortOnDrop(web_sys::AbortController::new().map_err(|_| CallError::Unreachable)?);
    text(Request::get(path).abort_signal(Some(&request.0.signal())).send().await).await
}

pub async fn get<T: DeserializeOwned>(path: &str) -> Result<T> {
    parse(&get_text(path).await?)
}

pub async fn post_body(path: &str, body: wasm_bindgen::JsValue) -> Result<String> {
    text(Request::post(path).body(body).map_err(unreadable)?.send().await).await
}

pub async fn delete(path: &str) -> Result<()> {
    success(Request::delete(path).send().await).await.map(drop)
}

pub async fn span(turn_id: &str, id: &str) -> Result<SpanDetail> {
    SpanDetail::from_json(&get_text(&links::span(turn_id, id)).await?).map_err(unreadable)
}
