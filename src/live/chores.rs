//! What the replicas' background jobs keep in the store, so that each thing is done once among them.

use trace::Time;

use super::{Live, now};
use crate::store::{Alert, StoreError};

type Result<T> = std::result::Result<T, StoreError>;

impl Live {
    /// True for the first to ask, and for nobody else in 30 days.
    pub async fn claim_once(&self, name: &str) -> Result<bool> {
        self.store.claim_once(name, now()).await
    }

    pub async fn is_claimed(&self, name: &str) -> Result<bool> {
        self.store.is_claimed(name).await
    }

    pub async fn sum(&self, name: &str) -> Result<f64> {
        self.store.sum(name).await
    }

    /// Returns the new sum.
    pub async fn add_to_sum(&self, name: &str, amount: f64) -> Result<f64> {
        self.store.add_to_sum(name, amount, now()).await
    }

    /// In real money.
    pub async fn cost_since(&self, start: Time) -> Result<f64> {
        self.catch_up_for_query().await;
        self.store.cost_since(start).await
    }

    pub async fn queue_alert(&self, name: &str, body: &str) -> Result<()> {
        self.store.queue_alert(name, body, now()).await
    }

    pub async fn take_alert(&self, until: Time) -> Result<Option<Alert>> {
        self.store.take_alert(now(), until).await
    }

    pub async fn reschedule_alert(&self, name: &str, due_at: Option<Time>) -> Result<()> {
        self.store.reschedule_alert(name, due_at).await
    }
}
