//! Reads the turns that older readers stored again, newest first, in the background.

use std::{sync::Arc, time::Duration};

use formats::sources::otlp::{READER_VERSION, reread_turn};
use trace::SpanUpdate;

use super::{
    Live, LiveError, View,
    jobs::{Job, Receipt},
};

/// Leaves the writer mostly to new spans.
const BREATH: Duration = Duration::from_millis(20);
const AFTER_FAILURE: Duration = Duration::from_secs(30);

pub(super) async fn reread_old_turns(live: Arc<Live>) {
    loop {
        match live.reread_some().await {
            Ok(0) => return,
            Ok(_) => tokio::time::sleep(BREATH).await,
            Err(error) => {
                tracing::error!(%error, "reading old turns again failed");
                tokio::time::sleep(AFTER_FAILURE).await;
            }
        }
    }
}

impl Live {
    /// Returns how many turns it looked at. Replicas may look at the same ones, which changes nothing twice.
    async fn reread_some(&self) -> Result<usize, LiveError> {
        let turns = self.store.turns_to_reread(READER_VERSION).await?;
        let mut updates = Vec::new();
        let mut readable = Vec::new();
        for (_, id) in &turns {
            match self.whole(id, View::Stored).await {
                Ok(Some((turn, spans))) => {
                    readable.push(id.clone());
                    let spans: Vec<SpanUpdate> = spans.into_iter().map(Into::into).collect();
                    updates.extend(
                        tokio::task::spawn_blocking(move || reread_turn(&turn, &spans)).await.unwrap_or_default(),
                    );
                }
                Ok(None) => {}
                Err(error @ crate::store::StoreError::Damaged(_)) => {
                    tracing::warn!(%error, id, "a turn was not read again")
                }
                Err(error) => return Err(error.into()),
            }
        }
        self.amend(updates).await?;
        self.refresh(readable).await?;
        if let Some(&(oldest, _)) = turns.last() {
            self.store.note_reread_from(oldest).await?;
        }
        Ok(turns.len())
    }

    /// Works out what earlier versions did not keep, such as a prompt's version.
    pub async fn refresh(&self, turn_ids: Vec<String>) -> Result<(), LiveError> {
        if !turn_ids.is_empty() {
            self.commit(Job::Refresh(turn_ids), Receipt::default()).await?;
        }
        Ok(())
    }

    /// Changes turns that exist, without counting as word from their senders.
    pub async fn amend(&self, updates: Vec<SpanUpdate>) -> Result<Receipt, LiveError> {
        let mut receipt = Receipt::default();
        let updates = self.admit(updates, &mut receipt);
        if updates.is_empty() {
            return Ok(receipt);
        }
        self.commit(Job::Amend(updates), receipt).await
    }
}
