//! Tells a webhook of calls that wait, of new problems and jumps, and of a budget that is spent.
//!
//! Invariant: an alert is queued in the store under a name for its event, so all replicas together send it once, and a
//! restart loses none.

mod delivery;
mod notice;
mod watching;

use std::sync::Arc;

use crate::agent::{Host, TurnNews};

/// `own_url` is the server's address, for where the configuration names no other.
pub fn start(host: &Arc<Host>, own_url: &str) {
    let closing = &host.live.closing;
    let news = || TurnNews::new(host.clone(), |config| config.alerts.is_some());
    tokio::spawn(closing.clone().run_until_cancelled_owned(watching::pauses(host.clone(), news())));
    tokio::spawn(closing.clone().run_until_cancelled_owned(watching::figures(host.clone(), news())));
    tokio::spawn(closing.clone().run_until_cancelled_owned(delivery::deliver(host.clone(), own_url.into())));
}
