//! A model call from its first attempt to its answer, with retries while the server is busy.

use std::time::Duration;

use formats::wire::Reply;
use futures::{Stream, StreamExt};
use tokio::time::{Instant, timeout_at};
use trace::{
    Usage,
    message::{Message, Request},
};

use super::{
    call::{Call, Server},
    error::ModelError,
};

const ATTEMPTS: u32 = 4;
const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const LONGEST_WAIT: Duration = Duration::from_secs(60);
/// Tokens are gathered for this long before they are told of.
const COALESCE: Duration = Duration::from_millis(30);

pub enum Progress {
    Started {
        attempt: u32,
    },
    /// All that there is so far.
    Wrote {
        reasoning: String,
        text: String,
    },
    /// What the server has counted before the reply's end, which a call that is stopped is still billed for.
    Counted(Usage),
    Retrying {
        attempt: u32,
        error: ModelError,
        wait: Duration,
    },
    /// Always the last.
    Ended(Box<Answer>),
}

pub struct Answer {
    pub attempt: u32,
    /// As far as it came. Its calls must not run if there is an error.
    pub message: Message,
    /// The name that the server gave its model.
    pub model: Option<String>,
    pub usage: Option<Usage>,
    /// As the server reported it.
    pub cost_usd: Option<f64>,
    pub ttft_ms: Option<f64>,
    pub finish_reason: Option<String>,
    pub error: Option<ModelError>,
}

/// Dropping the stream ends the call.
pub fn ask<'a>(server: Server<'a>, model: &'a str, request: &'a Request) -> impl Stream<Item = Progress> + 'a {
    async_stream::stream! {
        for attempt in 1.. {
            yield Progress::Started { attempt };
            let mut listener = Listener::new();
            let mut error = match Call::open(server, model, request).await {
                Ok(mut call) => loop {
                    let was_counted = listener.reply.usage.input_tokens.is_some();
                    let gathered = listener.gather(&mut call).await;
                    if !was_counted && matches!(gathered, Ok(true)) && listener.reply.usage.input_tokens.is_some() {
                        yield Progress::Counted(Usage { output_tokens: None, ..listener.reply.usage });
                    }
                    match gathered {
                        Ok(true) => yield Progress::Wrote { reasoning: listener.reply.reasoning(), text: listener.reply.text() },
                        Ok(false) => break listener.ending_error(),
                        Err(error) => break Some(error),
                    }
                },
                Err(error) => Some(error),
            };
            let may_retry = attempt < ATTEMPTS && !listener.reply.has_output();
            if let Some(cause) = error.take_if(|error| may_retry && error.is_temporary()) {
                let wait = wait_after(&cause, attempt);
                if wait <= LONGEST_WAIT {
                    yield Progress::Retrying { attempt, error: cause, wait };
                    tokio::time::sleep(wait).await;
                    continue;
                }
                error = Some(ModelError::WaitTooLong { cause: Box::new(cause), wait });
            }
            yield Progress::Ended(Box::new(listener.into_answer(server, model, attempt, error)));
            break;
        }
    }
}

/// The same, for a caller that wants only the end.
pub async fn answer(server: Server<'_>, model: &str, request: &Request) -> Answer {
    let mut exchange = std::pin::pin!(ask(server, model, request));
    loop {
        if let Progress::Ended(answer) = exchange.next().await.expect("an exchange ends with its answer") {
            return *answer;
        }
    }
}

fn wait_after(error: &ModelError, attempt: u32) -> Duration {
    match error {
        ModelError::Status { retry_after: Some(asked), .. } => *asked,
        _ => FIRST_BACKOFF * 2_u32.pow(attempt - 1),
    }
}

struct Listener {
    started: Instant,
    reply: Reply,
    ttft_ms: Option<f64>,
}

impl Listener {
    fn new() -> Self {
        Self { started: Instant::now(), reply: Reply::default(), ttft_ms: None }
    }

    /// Reads until there is something to tell: the first token at once, and later ones a few together.
    /// Returns false at the end of the reply.
    async fn gather(&mut self, call: &mut Call) -> Result<bool, ModelError> {
        let mut goes_on = call.advance(&mut self.reply).await?;
        while goes_on && !self.reply.has_output() {
            goes_on = call.advance(&mut self.reply).await?;
        }
        if self.ttft_ms.is_none() && self.reply.has_output() {
            self.ttft_ms = Some(self.started.elapsed().as_micros() as f64 / 1e3);
            return Ok(goes_on);
        }
        let deadline = Instant::now() + COALESCE;
        while goes_on && Instant::now() < deadline {
            goes_on = timeout_at(deadline, call.advance(&mut self.reply)).await.unwrap_or(Ok(true))?;
        }
        Ok(goes_on)
    }

    fn ending_error(&self) -> Option<ModelError> {
        ModelError::of_ending(self.reply.ending.as_ref()?, self.reply.finish_reason.as_deref())
    }

    fn into_answer(self, server: Server<'_>, model: &str, attempt: u32, error: Option<ModelError>) -> Answer {
        let new_call_id = || format!("call_{}", &uuid::Uuid::new_v4().simple().to_string()[..20]);
        Answer {
            attempt,
            message: self.reply.message(server.codec(model).api(), model, new_call_id),
            model: self.reply.model,
            usage: self.reply.usage.normalized(),
            cost_usd: self.reply.cost_usd,
            ttft_ms: self.ttft_ms,
            finish_reason: self.reply.finish_reason,
            error,
        }
    }
}
