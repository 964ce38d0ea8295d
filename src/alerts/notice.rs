//! One alert, as it waits in the store.

use serde::{Deserialize, Serialize};

use crate::{live::Live, refusal::Refusal};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Occasion {
    Paused,
    Problem,
    Budget,
}

#[derive(Serialize, Deserialize)]
pub struct Notice {
    pub event: Occasion,
    pub text: String,
    /// From the server's root.
    pub path: String,
}

/// What an event goes by in the store. It is a hash, since the event may be named after an error's text.
pub fn name_of(event: &str) -> String {
    format!("alert {}", &blake3::hash(event.as_bytes()).to_hex()[..32])
}

impl Notice {
    pub async fn queue(self, live: &Live, event: &str) -> Result<(), Refusal> {
        if !live.is_claimed(&name_of(event)).await? {
            live.queue_alert(&name_of(event), &serde_json::json!(self).to_string()).await?;
        }
        Ok(())
    }
}
