//! Live updates as server-sent events.

use std::{convert::Infallible, time::Duration};

use axum::{
    body::Body,
    extract::Query,
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
};
use serde::Deserialize;
use tokio::time::Instant;
use trace::{Event, Kind, Status};

use super::{
    app::App,
    error::{ApiError, Result},
};
use crate::live::Item;

/// A quiet stream of a revoked key ends within this time. No event is sent before the key has been checked.
const KEY_CHECK: Duration = Duration::from_secs(1);
const HEARTBEAT: Duration = Duration::from_secs(10);

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Options {
    conversation: Option<String>,
    /// Spans and deltas of this turn only.
    spans_of: Option<String>,
    /// Separated by commas. Empty leaves only the turns.
    kinds: Option<String>,
    /// Only the text of answers, and the end of each turn.
    #[serde(default)]
    content_only: bool,
    /// False leaves out what a team's members do.
    members: Option<bool>,
    /// For a browser, which cannot set the header on a new connection.
    last_event_id: Option<String>,
}

struct Filter {
    spans_of: Option<String>,
    kinds: Option<Vec<Kind>>,
    content_only: bool,
    members: bool,
}

impl Filter {
    fn admits(&self, item: &Item) -> bool {
        let has_kind = |kind: Kind| self.kinds.as_ref().is_none_or(|kinds| kinds.contains(&kind));
        let (turn_id, is_wanted) = match &item.event {
            Event::Reset => return true,
            Event::Turn(turn) => return !self.content_only || turn.status != Status::Running,
            Event::Span(span) => (&span.turn_id, !self.content_only && has_kind(span.kind)),
            Event::Delta(delta) => {
                (&delta.turn_id, has_kind(delta.kind) && (!self.content_only || delta.kind == Kind::Message))
            }
        };
        is_wanted && (self.members || !item.audience.in_member) && self.spans_of.as_ref().is_none_or(|id| id == turn_id)
    }
}

/// Follow live updates
///
/// The events `turn`, `span` and `delta` each carry one Turn, Span or Delta. After `reset`, load everything again.
#[utoipa::path(
    get,
    path = "/api/v1/events",
    params(Options, ("Last-Event-ID" = Option<String>, Header, description = "Go on after this event.")),
    responses((status = 200, description = "Server-sent events", content_type = "text/event-stream"))
)]
pub async fn events(app: App, Query(options): Query<Options>, headers: HeaderMap) -> Result<Response> {
    let kind = |name: &str| {
        Kind::deserialize(serde_json::Value::from(name.trim()))
            .map_err(|error| ApiError::invalid(format!("`kinds`: {error}")))
    };
    let kinds =
        options.kinds.map(|names| names.split(',').filter(|name| !name.is_empty()).map(kind).collect()).transpose()?;
    let filter = Filter {
        spans_of: options.spans_of,
        kinds,
        content_only: options.content_only,
        members: options.members.unwrap_or(!options.content_only),
    };
    let last_id =
        headers.get("last-event-id").map(|id| id.to_str().unwrap_or("?")).or(options.last_event_id.as_deref());
    let subscription =
        app.live.subscribe(options.conversation.filter(|id| !id.is_empty()), last_id.filter(|id| !id.is_empty()));
    let crowded = || {
        ApiError::new(
            StatusCode::SERVICE_UNAVAILABLE,
            "as many event streams are open as the limit allows (2,000, or fewer with a low limit on open files); close some",
        )
    };
    let mut subscription = subscription.ok_or_else(crowded)?;

    let frames = async_stream::stream! {
        // A browser asks for what it missed only once it has seen an id.
        let first_id = subscription.start_id().map(|id| format!("id: {id}\n")).unwrap_or_default();
        yield Ok::<_, Infallible>(format!(": connected\n{first_id}\n"));
        let mut beat_at = Instant::now() + HEARTBEAT;
        loop {
            let mut text = String::new();
            let wake_at = if app.has_named_key() { beat_at.min(Instant::now() + KEY_CHECK) } else { beat_at };
            match tokio::time::timeout_at(wake_at, subscription.next()).await {
                Ok(Some(items)) => items.iter().filter(|item| filter.admits(item)).for_each(|item| {
                    text.extend(subscription.id_of(item).map(|id| format!("id: {id}\n")));
                    text.extend(["event: ", item.name(), "\ndata: ", item.json(), "\n\n"]);
                }),
                Ok(None) => break,
                Err(_) if wake_at == beat_at => text.push_str(": heartbeat\n\n"),
                Err(_) => {}
            }
            if !app.is_still_allowed().await {
                break;
            }
            if !text.is_empty() {
                beat_at = Instant::now() + HEARTBEAT;
                yield Ok(text);
            }
        }
    };
    let headers = [
        ("content-type", "text/event-stream"),
        ("cache-control", "no-cache, no-transform"),
        ("x-accel-buffering", "no"),
    ];
    Ok((headers, Body::from_stream(frames)).into_response())
}
