//! The host of `run`'s proxy: a server that it reaches through the API.

use std::{sync::Arc, time::Duration};

use futures::{FutureExt, future::BoxFuture};
use parking_lot::RwLock;
use serde::Serialize;
use tokio::{sync::watch, time::timeout};
use trace::{Breakpoints, Decision, Delta, SpanUpdate, links};

use super::{
    client::{Answered, Client},
    outcome::Result,
    terminal,
};
use crate::{
    journal::Decided,
    pause::breakpoints::Versioned,
    proxy::{Host, News, Undelivered},
};

/// The server answers a long poll within 20 s.
const PATIENCE: Duration = Duration::from_secs(25);
const RETRY: Duration = Duration::from_millis(500);

pub struct RemoteHost {
    client: RwLock<Arc<Client>>,
    breakpoints: RwLock<Breakpoints>,
    /// The outcome of the latest attempt to read them. `None` until there has been one.
    pub contact: watch::Sender<Option<std::result::Result<(), String>>>,
}

#[derive(Serialize)]
struct SpansBody<'a> {
    spans: &'a [SpanUpdate],
    heartbeats: &'a [String],
    drafts: &'a [Delta],
}

async fn answered<T>(request: impl Future<Output = Result<T>>) -> std::result::Result<T, Undelivered> {
    let outcome = timeout(PATIENCE, request).await.map_err(|_| Undelivered::ForNow("it did not answer".into()))?;
    outcome.map_err(|error| match error.downcast_ref::<Answered>().map(|answered| answered.status.as_u16()) {
        Some(400 | 401 | 403 | 413) => Undelivered::ForGood(error.to_string()),
        _ => Undelivered::ForNow(error.to_string()),
    })
}

impl RemoteHost {
    pub fn new(client: Client) -> Self {
        Self { client: RwLock::new(client.into()), breakpoints: RwLock::default(), contact: watch::Sender::new(None) }
    }

    pub fn client(&self) -> Arc<Client> {
        self.client.read().clone()
    }

    pub fn move_to(&self, client: Client) {
        *self.client.write() = client.into();
    }

    /// Never returns. While the server is away, the last breakpoints that it gave stand.
    pub async fn follow_breakpoints(self: Arc<Self>) {
        let mut version = String::new();
        loop {
            match answered(self.client().get_json::<Versioned>(&format!("/api/v1/breakpoints?version={version}"))).await
            {
                Ok(latest) => {
                    *self.breakpoints.write() = latest.breakpoints;
                    version = latest.version;
                    self.contact.send_replace(Some(Ok(())));
                }
                Err(problem) => {
                    self.contact.send_replace(Some(Err(problem.to_string())));
                    tokio::time::sleep(RETRY).await;
                }
            }
        }
    }
}

impl Host for RemoteHost {
    fn deliver<'a>(&'a self, news: &'a News) -> BoxFuture<'a, std::result::Result<(), Undelivered>> {
        async move {
            let body = SpansBody { spans: &news.updates, heartbeats: &news.heartbeats, drafts: &news.drafts };
            let client = self.client();
            answered(client.post("/api/v1/spans", &body)).await?;
            // Or the terminal would look hung.
            for call in news.updates.iter().filter(|update| update.status == Some(trace::Status::Paused)) {
                let name = terminal::one_line(call.name.as_deref().unwrap_or("a call"), 80);
                eprintln!("agent-steps: {name} is paused. Decide at {}/?turn={}", client.url(), call.turn_id);
            }
            Ok(())
        }
        .boxed()
    }

    fn decision<'a>(
        &'a self,
        turn_id: &'a str,
        span_id: &'a str,
    ) -> BoxFuture<'a, std::result::Result<Option<Decided>, Undelivered>> {
        async move {
            let body = answered(self.client().get(&format!("{}/decision", links::span(turn_id, span_id)))).await?;
            if body.is_empty() {
                return Ok(None);
            }
            let decision: Decision =
                serde_json::from_str(&body).map_err(|error| Undelivered::ForGood(error.to_string()))?;
            Ok(Some(decision.into()))
        }
        .boxed()
    }

    fn breakpoints(&self, conversation_id: &str) -> Vec<String> {
        self.breakpoints.read().in_force(&[conversation_id.into()]).cloned().collect()
    }
}
