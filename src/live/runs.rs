//! What the server's own runs keep in the store: who runs which, their journals, and the values that they share.

use trace::Time;

use super::Live;
use crate::store::{JournalRow, Lease, SharedValue, StoreError};

type Result<T> = std::result::Result<T, StoreError>;

impl Live {
    pub async fn leases(&self) -> Result<Vec<Lease>> {
        self.store.leases().await
    }

    /// Renews this replica's lease on these runs.
    pub async fn beat(&self, turn_ids: &[String], now: Time) -> Result<()> {
        self.store.beat(&self.replica, turn_ids, now).await
    }

    pub async fn claim(&self, turn_id: &str, now: Time) -> Result<bool> {
        self.store.claim(turn_id, &self.replica, now).await
    }

    pub async fn park(&self, turn_id: &str, owner: &str) -> Result<()> {
        self.store.park(turn_id, owner).await
    }

    pub async fn ask_to_stop(&self, turn_id: &str) -> Result<Option<Lease>> {
        self.store.ask_to_stop(turn_id).await
    }

    pub async fn journal(&self, turn_id: &str, step: Option<&str>) -> Result<Vec<JournalRow>> {
        self.store.journal(turn_id, step).await
    }

    pub async fn latest_journal_row(&self, conversation_ids: &[String], step: &str) -> Result<Option<JournalRow>> {
        self.store.latest_journal_row(conversation_ids, step).await
    }

    pub async fn shared(&self, scope: Option<&str>) -> Result<Vec<SharedValue>> {
        // They are the state of the server's own agents.
        if self.caller.reaches_agents() { self.store.shared(scope).await } else { Ok(Vec::new()) }
    }

    pub async fn share(&self, values: Vec<SharedValue>) -> Result<()> {
        self.store.share(values).await
    }
}
