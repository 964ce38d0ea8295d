//! Values that outlast a conversation: the state of bots and users, and breakpoints.

use serde_json::{Value, json};

use super::{
    Store,
    db::{Connection, OnConflict, Sql, sql},
    error::Result,
    journal::Real,
    locks::Lock,
    tables::SharedRecord,
    write::Writing,
};

#[derive(Clone, Debug, PartialEq)]
pub struct SharedValue {
    pub scope: String,
    pub name: String,
    /// With its secrets masked. Null removes it.
    pub value: Value,
    /// Of the name and the value, as a pair.
    pub real: Real,
    /// Deleting this turn deletes the value.
    pub turn_id: Option<String>,
}

impl SharedValue {
    pub fn new(scope: impl Into<String>, name: impl Into<String>, value: Value) -> Self {
        Self { scope: scope.into(), name: name.into(), value, real: Real::Same, turn_id: None }
    }

    /// The name and the value as they were written, as far as that is known.
    pub fn into_real(self) -> (String, Value) {
        match self.real {
            Real::Differs(mut pair) => (trace::text_of(&pair[0]).into_owned(), pair[1].take()),
            Real::Same | Real::Lost => (self.name, self.value),
        }
    }
}

impl Store {
    async fn read_shared(&self, db: &mut Connection, condition: Sql) -> Result<Vec<SharedValue>> {
        let select = sql!("SELECT scope, name, value, sealed, turn_id FROM shared_values");
        let mut values = Vec::new();
        for row in db.rows(select.and(condition).and(sql!("ORDER BY scope, name"))).await? {
            let name: String = serde_json::from_str(row.get(1)?)?;
            let value: Value = serde_json::from_str(row.get(2)?)?;
            let real = self.opened(&json!([name, value]), row.get(3)?);
            values.push(SharedValue { scope: row.get(0)?, name, value, real, turn_id: row.get(4)? });
        }
        Ok(values)
    }

    pub(super) async fn write_shared(&self, db: &mut Connection, values: Vec<SharedValue>) -> Result<()> {
        for SharedValue { scope, name, value, real, turn_id } in values {
            let sealed = self.sealed(&json!([name, value]), &real)?;
            let name = Value::from(name).to_string();
            // Names may be too long for a unique index, so there is none to replace by. The scope is locked.
            db.run(sql!("DELETE FROM shared_values WHERE scope = ? AND name = ?", &scope, &name)).await?;
            if !value.is_null() {
                db.put([SharedRecord { scope, name, value: value.to_string(), sealed, turn_id }], OnConflict::Keep)
                    .await?;
            }
        }
        Ok(())
    }

    /// The values of one scope, or of all.
    pub async fn shared(&self, scope: Option<&str>) -> Result<Vec<SharedValue>> {
        let condition = scope.map(|scope| sql!("WHERE scope = ?", scope)).unwrap_or_default();
        self.read_shared(&mut self.db.reader().await?, condition).await
    }

    pub async fn share(&self, values: Vec<SharedValue>) -> Result<()> {
        if values.is_empty() {
            return Ok(());
        }
        let _room = values.iter().all(|it| it.value.is_null()).then(|| self.lend_room());
        let mut db = self.db.begin().await?;
        db.lock(values.iter().map(|value| Lock::Scope(value.scope.clone()))).await?;
        self.write_shared(&mut db, values).await?;
        db.commit().await
    }

    pub async fn shared_scopes(&self) -> Result<Vec<String>> {
        self.db.rows(sql!("SELECT DISTINCT scope FROM shared_values")).await?.iter().map(|row| row.get(0)).collect()
    }
}

impl Writing {
    pub async fn shared(&mut self, scope: &str) -> Result<Vec<SharedValue>> {
        self.store.read_shared(&mut self.db, sql!("WHERE scope = ?", scope)).await
    }
}
