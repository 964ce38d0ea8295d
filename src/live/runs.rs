//! What the server's own runs keep in the store: who runs which, their journals, and the values that they share.

use serde_json::Value;
use trace::Time;

use super::Live;
use crate::store::{JournalEntry, Run, SharedValue, StoreError};

type Result<T> = std::result::Result<T, StoreError>;

impl Live {
    pub async fn runs(&self) -> Result<Vec<Run>> {
        self.store.runs().await
    }

    pub async fn beat(&self, owner: &str, turn_ids: &[String], now: Time) -> Result<()> {
        self.store.beat(owner, turn_ids, now).await
    }

    pub async fn claim(&self, turn_id: &str, owner: &str, now: Time) -> Result<bool> {
        self.store.claim(turn_id, owner, now).await
    }

    pub async fn park(&self, turn_id: &str, owner: &str) -> Result<()> {
        self.store.park(turn_id, owner).await
    }

    pub async fn ask_to_stop(&self, turn_id: &str) -> Result<Option<Run>> {
        self.store.ask_to_stop(turn_id).await
    }

    pub async fn journal(&self, turn_id: &str, step: Option<&str>) -> Result<Vec<JournalEntry>> {
        self.store.journal(turn_id, step).await
    }

    pub async fn latest_entry(&self, conversation_id: &str, step: &str) -> Result<Option<Value>> {
        self.store.latest_entry(conversation_id, step).await
    }

    pub async fn shared(&self, scope: Option<&str>) -> Result<Vec<SharedValue>> {
        self.store.shared(scope).await
    }

    pub async fn share(&self, values: Vec<SharedValue>) -> Result<()> {
        self.store.share(values).await
    }
}
