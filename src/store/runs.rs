//! Who is running which of the server's own turns, and the values that runs share.
//!
//! Invariant: a conversation has at most one run that is not queued.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use trace::Time;

use super::{
    Key, Result, Store, Writing,
    db::{Connection, Row, sql},
};

/// A change to a run that commits together with the turn's spans.
#[derive(Clone, Debug)]
pub enum RunChange {
    /// Refused if the conversation is busy.
    Start {
        conversation_id: String,
        owner: String,
    },
    Queue {
        conversation_id: String,
    },
    /// Makes sure that a paused turn has a run to go on with, as an imported one does not.
    Park {
        conversation_id: String,
    },
    End {
        shared: Vec<SharedValue>,
    },
}

impl RunChange {
    pub fn ends(&self) -> bool {
        matches!(self, Self::End { .. })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SharedValue {
    pub scope: String,
    pub name: String,
    /// Null removes it.
    pub value: Value,
}

#[derive(Clone, Debug)]
pub struct Run {
    pub turn_id: String,
    pub owner: String,
    pub conversation_id: String,
    pub is_active: bool,
    pub is_queued: bool,
    pub beat_at: Time,
    pub stop_asked: bool,
}

fn run(row: &Row) -> Result<Run> {
    let state: &str = row.get(2)?;
    Ok(Run {
        turn_id: row.get(0)?,
        owner: row.get(1)?,
        conversation_id: row.get(5)?,
        is_active: state == "active",
        is_queued: state == "queued",
        beat_at: Time::from_micros(row.get(3)?),
        stop_asked: row.get::<i64>(4)? != 0,
    })
}

async fn share(db: &mut Connection, values: Vec<SharedValue>) -> Result<()> {
    for SharedValue { scope, name, value } in values {
        let name = Value::from(name).to_string();
        db.run(sql!("DELETE FROM shared_values WHERE scope = ? AND name = ?", &scope, &name)).await?;
        if !value.is_null() {
            db.run(sql!("INSERT INTO shared_values VALUES (?, ?, ?)", &scope, &name, &value.to_string())).await?;
        }
    }
    Ok(())
}

impl Writing {
    /// Returns false if the change is refused.
    pub async fn change_run(&mut self, key: Key, turn_id: &str, change: RunChange, now: Time) -> Result<bool> {
        let (conversation_id, state, owner) = match change {
            RunChange::Start { conversation_id, owner } => (conversation_id, "active", owner),
            RunChange::Queue { conversation_id } => (conversation_id, "queued", String::new()),
            RunChange::Park { conversation_id } => (conversation_id, "parked", String::new()),
            RunChange::End { shared } => {
                self.db.run(sql!("DELETE FROM runs WHERE turn_id = ?", turn_id)).await?;
                let forget = "UPDATE journal SET private = NULL WHERE turn_key = ? AND private IS NOT NULL";
                self.db.run(sql!(forget, key)).await?;
                return share(&mut self.db, shared).await.map(|()| true);
            }
        };
        let busy = sql!("SELECT beat_at FROM runs WHERE conversation_id = ?", &conversation_id);
        if state == "active" && self.db.number(busy).await?.is_some() {
            return Ok(false);
        }
        let insert = "INSERT INTO runs (turn_id, conversation_id, state, owner, beat_at) VALUES (?, ?, ?, ?, ?)
            ON CONFLICT DO NOTHING";
        self.db.run(sql!(insert, turn_id, &conversation_id, state, &owner, now)).await.map(|()| true)
    }
}

impl Store {
    pub async fn runs(&self) -> Result<Vec<Run>> {
        let all = sql!("SELECT turn_id, owner, state, beat_at, stop_asked, conversation_id FROM runs ORDER BY beat_at");
        self.db.rows(all).await?.iter().map(run).collect()
    }

    /// Renews the lease on these runs of `owner`.
    pub async fn beat(&self, owner: &str, turn_ids: &[String], now: Time) -> Result<()> {
        let renew = sql!("UPDATE runs SET beat_at = ? WHERE state = 'active' AND owner = ? AND turn_id IN", now, owner);
        self.db.write(renew.list(turn_ids.iter().map(Into::into))).await.map(drop)
    }

    /// Takes a run that nobody is running: a parked one, or the first in the queue of a free conversation.
    pub async fn claim(&self, turn_id: &str, owner: &str, now: Time) -> Result<bool> {
        let claim = "UPDATE runs SET state = 'active', owner = ?, beat_at = ? WHERE turn_id = ? AND (state = 'parked'
            OR state = 'queued' AND NOT EXISTS (SELECT 1 FROM runs r WHERE r.conversation_id = runs.conversation_id
                AND (r.state <> 'queued' OR r.beat_at < runs.beat_at))) RETURNING turn_id";
        Ok(!self.db.write(sql!(claim, owner, now, turn_id)).await?.is_empty())
    }

    pub async fn park(&self, turn_id: &str, owner: &str) -> Result<()> {
        self.db
            .write(sql!("UPDATE runs SET state = 'parked' WHERE turn_id = ? AND owner = ?", turn_id, owner))
            .await
            .map(drop)
    }

    pub async fn ask_to_stop(&self, turn_id: &str) -> Result<Option<Run>> {
        let ask = "UPDATE runs SET stop_asked = 1 WHERE turn_id = ? RETURNING turn_id, owner, state, beat_at, stop_asked, conversation_id";
        self.db.write(sql!(ask, turn_id)).await?.first().map(run).transpose()
    }

    /// The values of one scope, or of all.
    pub async fn shared(&self, scope: Option<&str>) -> Result<Vec<SharedValue>> {
        let all = sql!("SELECT scope, name, value FROM shared_values");
        let query = scope.into_iter().fold(all, |all, scope| all.and(sql!("WHERE scope = ?", scope)));
        let value = |row: &Row| {
            let (name, value) = (serde_json::from_str(row.get(1)?)?, serde_json::from_str(row.get(2)?)?);
            Ok(SharedValue { scope: row.get(0)?, name, value })
        };
        self.db.rows(query.and(sql!("ORDER BY scope, name"))).await?.iter().map(value).collect()
    }

    pub async fn share(&self, values: Vec<SharedValue>) -> Result<()> {
        let mut db = self.db.begin().await?;
        share(&mut db, values).await?;
        db.commit().await
    }
}
