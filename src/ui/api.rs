//! The browser's side of the JSON API. An error is a sentence to show.

use gloo_net::http::{Request, Response};
use leptos::prelude::*;
use serde::{Serialize, de::DeserializeOwned};
use trace::{SpanDetail, links};

pub type Result<T> = std::result::Result<T, String>;

const UNREACHABLE: &str = "The server cannot be reached. Check that agent-steps is running, then try again.";

fn sentence(text: &str) -> String {
    let mut chars = text.trim().chars();
    let first: String = chars.next().into_iter().flat_map(char::to_uppercase).collect();
    format!("{first}{}{}", chars.as_str(), if text.trim().ends_with(['.', '?']) { "" } else { "." })
}

/// A server function's answer, or why there is none.
pub fn settle<T>(answer: std::result::Result<Result<T>, ServerFnError>) -> Result<T> {
    match answer {
        Ok(answer) => answer.map_err(|refusal| sentence(&refusal)),
        Err(error) if error.to_string().contains("the token is missing") => {
            // The page itself then shows the sign-in form.
            window().location().reload().ok();
            Err("You are signed out.".into())
        }
        Err(_) => Err(UNREACHABLE.into()),
    }
}

async fn success(response: std::result::Result<Response, gloo_net::Error>) -> Result<Response> {
    let response = response.map_err(|_| UNREACHABLE)?;
    if response.ok() {
        return Ok(response);
    }
    let text = response.text().await.map_err(|_| UNREACHABLE)?;
    let said = parse::<serde_json::Value>(&text).ok().and_then(|json| json["error"].as_str().map(sentence));
    Err(said.unwrap_or_else(|| format!("The server answered HTTP {}.", response.status())))
}

async fn text(response: std::result::Result<Response, gloo_net::Error>) -> Result<String> {
    success(response).await?.text().await.map_err(|_| UNREACHABLE.into())
}

fn unreadable(error: serde_json::Error) -> String {
    format!("The server's answer could not be read ({error}). Reload the page.")
}

pub fn parse<T: DeserializeOwned>(json: &str) -> Result<T> {
    serde_json::from_str(json).map_err(unreadable)
}

/// For a large answer, which would take long to hand over as one string.
pub async fn get_bytes(path: &str) -> Result<Vec<u8>> {
    // `Request::get` rewrites the query, after which it no longer matches a preload.
    let request = Request::from(web_sys::Request::new_with_str(path).map_err(|_| UNREACHABLE)?);
    success(request.send().await).await?.binary().await.map_err(|_| UNREACHABLE.into())
}

pub async fn get_text(path: &str) -> Result<String> {
    text(Request::get(path).send().await).await
}

pub async fn get<T: DeserializeOwned>(path: &str) -> Result<T> {
    parse(&get_text(path).await?)
}

pub async fn post_body(path: &str, body: wasm_bindgen::JsValue) -> Result<String> {
    text(Request::post(path).body(body).map_err(|error| error.to_string())?.send().await).await
}

pub async fn post(path: &str, body: &impl Serialize) -> Result<String> {
    post_body(path, serde_json::to_string(body).map_err(unreadable)?.into()).await
}

pub async fn delete(path: &str) -> Result<String> {
    text(Request::delete(path).send().await).await
}

pub async fn span(turn_id: &str, id: &str) -> Result<SpanDetail> {
    SpanDetail::from_json(&get_text(&links::span(turn_id, id)).await?).map_err(unreadable)
}

/// Runs in the browser, and is dropped if the component that made this goes away first.
#[derive(Clone, Copy)]
pub struct Tasks(StoredValue<Vec<futures::future::AbortHandle>>);

impl Tasks {
    pub fn new() -> Self {
        let tasks = Self(StoredValue::default());
        on_cleanup(move || tasks.abort());
        tasks
    }

    pub fn abort(self) {
        self.0.try_update_value(|handles| handles.drain(..).for_each(|handle| handle.abort()));
    }

    pub fn spawn(self, work: impl Future<Output = ()> + 'static) {
        self.spawn_boxed(Box::pin(work));
    }

    fn spawn_boxed(self, work: futures::future::LocalBoxFuture<'static, ()>) {
        let (work, handle) = futures::future::abortable(work);
        let mark_done = handle.clone();
        let keep = |handles: &mut Vec<futures::future::AbortHandle>| {
            handles.retain(|handle| !handle.is_aborted());
            handles.push(handle);
        };
        if self.0.try_update_value(keep).is_some() {
            leptos::task::spawn_local(async move {
                work.await.ok();
                mark_done.abort();
            });
        }
    }

    /// Drops the earlier work, whose answer is out of date.
    pub fn replace(self, work: impl Future<Output = ()> + 'static) {
        self.abort();
        self.spawn(work);
    }
}

/// A request that a button starts: whether it is under way, and why it failed.
#[derive(Clone, Copy)]
pub struct Attempt {
    pub is_busy: RwSignal<bool>,
    pub error: RwSignal<Option<String>>,
    tasks: Tasks,
}

impl Attempt {
    pub fn new() -> Self {
        Self { is_busy: RwSignal::new(false), error: RwSignal::new(None), tasks: Tasks::new() }
    }

    pub fn run(self, work: impl Future<Output = Result<()>> + 'static) {
        self.run_boxed(Box::pin(work));
    }

    fn run_boxed(self, work: futures::future::LocalBoxFuture<'static, Result<()>>) {
        if self.is_busy.get_untracked() {
            return;
        }
        self.is_busy.set(true);
        self.error.set(None);
        self.tasks.spawn(async move {
            self.error.try_set(work.await.err());
            self.is_busy.try_set(false);
        });
    }

    pub fn problem(self) -> AnyView {
        (move || self.error.get().map(|error| view! { <p class="problem" role="alert">{error}</p> })).into_any()
    }
}
