//! The ids of users and conversations as they are stored. One that must be masked goes by a pseudonym.

use std::sync::Arc;

use formats::rules::{Identity, PseudonymKey};

use super::Live;
use crate::store::StoreError;

impl Live {
    /// The id as it is stored from now on.
    pub fn stored_id(&self, identity: Identity, id: &str) -> String {
        self.pseudonyms.read().stored(identity, id, &self.rules().redactor)
    }

    /// The pseudonyms that the id may be stored under.
    pub(super) fn aliases(&self, identity: Identity, id: &str) -> Vec<String> {
        self.pseudonyms.read().aliases(identity, id, &self.rules().redactor)
    }

    /// All that the id may be stored as, the current form first. Before a pattern masked it, it was stored as it is.
    pub fn stored_ids(&self, identity: Identity, id: &str) -> Vec<String> {
        let mut ids = self.aliases(identity, id);
        ids.push(id.into());
        ids
    }

    pub fn pseudonym_keys(&self) -> Vec<PseudonymKey> {
        self.pseudonyms.read().keys().copied().collect()
    }

    pub async fn import_pseudonym_keys(&self, keys: &[PseudonymKey]) -> Result<(), StoreError> {
        self.store.import_pseudonym_keys(keys).await?;
        let pseudonyms = self.store.pseudonyms().await?;
        *self.pseudonyms.write() = Arc::new(pseudonyms);
        Ok(())
    }
}
