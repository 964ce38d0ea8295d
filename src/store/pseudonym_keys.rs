//! The keys that turn ids into pseudonyms. They are in the store, so that its replicas and backups agree.

use formats::rules::{PseudonymKey, Pseudonyms};

use super::{
    Store,
    db::{OnConflict, sql},
    error::{Result, StoreError},
    seal::random_bytes,
    tables::PseudonymKeyRecord,
};

impl Store {
    /// Makes the store's own key if it has none.
    pub async fn pseudonyms(&self) -> Result<Pseudonyms> {
        let own_first = || sql!("SELECT key FROM pseudonym_keys ORDER BY is_own DESC, key");
        let mut rows = self.db.rows(own_first()).await?;
        if rows.is_empty() {
            self.put_keys([PseudonymKeyRecord { key: hex::encode(random_bytes::<32>()), is_own: true }]).await?;
            rows = self.db.rows(own_first()).await?;
        }
        let mut keys = Vec::new();
        for row in rows {
            keys.extend(<PseudonymKey as hex::FromHex>::from_hex(row.get::<&str>(0)?).ok());
        }
        let (own, imported) =
            keys.split_first().ok_or_else(|| StoreError::Damaged("it has no pseudonym key".into()))?;
        Ok(Pseudonyms::new(*own, imported.into()))
    }

    pub async fn import_pseudonym_keys(&self, keys: &[PseudonymKey]) -> Result<()> {
        let records: Vec<_> =
            keys.iter().map(|key| PseudonymKeyRecord { key: hex::encode(key), is_own: false }).collect();
        self.put_keys(records).await
    }

    async fn put_keys(&self, records: impl IntoIterator<Item = PseudonymKeyRecord>) -> Result<()> {
        let mut db = self.db.begin().await?;
        db.put(records, OnConflict::Keep).await?;
        db.commit().await
    }
}
