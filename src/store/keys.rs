//! Named keys, by their hashes. A revoked one stays, so that its name in a log can be looked up.

use trace::{
    Time,
    keys::{KeyEntry, NewKey, Role},
};

use super::{
    Result, Store, StoreError,
    db::{Row, sql},
};

const SELECT: &str = "SELECT name, role, project, created_at, revoked_at FROM access_keys";

fn entry(row: &Row) -> Result<KeyEntry> {
    Ok(KeyEntry {
        name: row.get(0)?,
        role: Role::named(row.get(1)?).ok_or_else(|| StoreError::Damaged("a key has no role".into()))?,
        project: row.get(2)?,
        created_at: Time::from_micros(row.get(3)?),
        revoked_at: row.get::<Option<i64>>(4)?.map(Time::from_micros),
    })
}

impl Store {
    /// Returns false if a key in force has that name.
    pub async fn add_key(&self, hash: &str, key: &NewKey, now: Time) -> Result<bool> {
        let insert = "INSERT INTO access_keys (hash, name, role, project, created_at) VALUES (?, ?, ?, ?, ?)
            ON CONFLICT DO NOTHING RETURNING name";
        Ok(!self.db.write(sql!(insert, hash, &key.name, key.role.as_str(), &key.project, now)).await?.is_empty())
    }

    /// Returns false if no key in force has that name.
    pub async fn revoke_key(&self, name: &str, now: Time) -> Result<bool> {
        let _room = self.lend_room();
        let revoke = "UPDATE access_keys SET revoked_at = ? WHERE name = ? AND revoked_at IS NULL RETURNING name";
        Ok(!self.db.write(sql!(revoke, now, name)).await?.is_empty())
    }

    pub async fn keys(&self) -> Result<Vec<KeyEntry>> {
        self.db.rows(sql!(SELECT).and(sql!("ORDER BY created_at"))).await?.iter().map(entry).collect()
    }

    pub async fn key_in_force(&self, hash: &str) -> Result<Option<KeyEntry>> {
        let rows = self.db.rows(sql!(SELECT).and(sql!("WHERE hash = ? AND revoked_at IS NULL", hash))).await?;
        rows.first().map(entry).transpose()
    }

    pub async fn has_keys(&self) -> Result<bool> {
        Ok(!self.db.rows(sql!("SELECT name FROM access_keys LIMIT 1")).await?.is_empty())
    }
}
