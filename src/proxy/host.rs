//! What a proxy needs of the process that it runs in.

use futures::future::BoxFuture;
use trace::{Delta, SpanUpdate};

use crate::journal::{Decided, Entry};

/// What has happened since the last delivery.
#[derive(Default)]
pub struct News {
    pub updates: Vec<SpanUpdate>,
    /// Only for a turn that the server runs.
    pub entries: Vec<Entry>,
    /// The whole text so far of each span that has grown.
    pub drafts: Vec<Delta>,
    pub heartbeats: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum Undelivered {
    #[error("{0}")]
    ForNow(String),
    #[error("{0}")]
    ForGood(String),
}

pub trait Host: Send + Sync {
    fn deliver<'a>(&'a self, news: &'a News) -> BoxFuture<'a, Result<(), Undelivered>>;

    /// Waits for a while. `None` if nobody has decided yet.
    fn decision<'a>(
        &'a self,
        turn_id: &'a str,
        span_id: &'a str,
    ) -> BoxFuture<'a, Result<Option<Decided>, Undelivered>>;

    /// The tools that pause in this conversation, as last heard. It must not wait.
    fn breakpoints(&self, conversation_id: &str) -> Vec<String>;
}
