//! Posts the queued alerts, in the form that Slack's webhooks take, and tries again while that fails.

use std::{sync::Arc, time::Duration};

use serde_json::json;

use super::notice::Notice;
use crate::{
    agent::Host,
    config::Alerts,
    http::{self, root_cause},
    live::now,
    refusal::Refusal,
};

const LOOK_AGAIN: Duration = Duration::from_millis(300);
const PATIENCE: Duration = Duration::from_secs(10);
/// No other replica takes an alert for this long, unless its sender gives it back.
const HELD_MS: f64 = 30_000.0;
/// The waits double from one second, so the last attempt comes after about an hour.
const ATTEMPTS: u32 = 13;

pub async fn deliver(host: Arc<Host>, own_url: String) {
    loop {
        let sent = match &host.source.config().alerts {
            Some(alerts) => send_next(&host, alerts, &own_url).await.unwrap_or(false),
            None => false,
        };
        if !sent {
            tokio::time::sleep(LOOK_AGAIN).await;
        }
    }
}

/// Returns whether there was one.
async fn send_next(host: &Host, alerts: &Alerts, own_url: &str) -> Result<bool, Refusal> {
    let live = &host.live;
    let Some(alert) = live.take_alert(now().plus_ms(HELD_MS)).await? else { return Ok(false) };
    let mut next_attempt = None;
    if let Ok(notice) = serde_json::from_str(&alert.body)
        && let Err(cause) = post(host, alerts, own_url, notice).await
    {
        next_attempt =
            Some(now().plus_ms(500.0 * 2_f64.powi(alert.attempts as i32))).filter(|_| alert.attempts < ATTEMPTS);
        let cause = live.rules().redactor.text(&cause).into_owned();
        tracing::warn!(cause, attempt = alert.attempts, gives_up = next_attempt.is_none(), "the alert webhook failed");
    }
    live.reschedule_alert(&alert.name, next_attempt).await?;
    Ok(true)
}

async fn post(host: &Host, alerts: &Alerts, own_url: &str, Notice { event, text, path }: Notice) -> Result<(), String> {
    let url = format!("{}{path}", alerts.public_url.as_deref().unwrap_or(own_url));
    // Slack shows only `text`, and would take `<!channel>` or `<URL|words>` in it for a mention or a link.
    let text = format!("{}\n{url}", html_escape::encode_text(&host.live.rules().redactor.text(&text)));
    let request = http::post(&alerts.webhook).map_err(|error| error.to_string())?.timeout(PATIENCE);
    let response = request
        .json(&json!({"event": event, "text": text, "url": url}))
        .send()
        .await
        .map_err(|error| root_cause(&error.without_url()))?;
    if response.status().is_success() { Ok(()) } else { Err(http::Failure::read(response).await.to_string()) }
}
