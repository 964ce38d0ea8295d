//! Who is running which of the server's own turns.
//!
//! Invariant: a conversation has at most one run that is not queued.

use trace::Time;

use super::{
    Store,
    db::{Row, Sql, sql},
    error::Result,
    locks::Lock,
    shared::SharedValue,
    write::Writing,
};

const COLUMNS: &str = "turn_id, conversation_id, state, owner, beat_at, stop_asked";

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
    /// Beyond that of its turn.
    pub fn locks(&self) -> Vec<Lock> {
        match self {
            Self::Start { conversation_id, .. } | Self::Queue { conversation_id } | Self::Park { conversation_id } => {
                vec![Lock::Conversation(conversation_id.clone())]
            }
            Self::End { shared } => shared.iter().map(|value| Lock::Scope(value.scope.clone())).collect(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LeaseState {
    /// It waits for its conversation to be free.
    Queued,
    Active,
    /// It waits for a decision, and no process holds it.
    Parked,
}

impl LeaseState {
    fn as_str(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Active => "active",
            Self::Parked => "parked",
        }
    }
}

/// An unfinished run, and the replica that holds or last held it.
#[derive(Clone, Debug)]
pub struct Lease {
    pub turn_id: String,
    pub conversation_id: String,
    pub state: LeaseState,
    pub owner: String,
    pub beat_at: Time,
    pub stop_asked: bool,
}

fn lease(row: &Row) -> Result<Lease> {
    let state = match row.get(2)? {
        "queued" => LeaseState::Queued,
        "active" => LeaseState::Active,
        _ => LeaseState::Parked,
    };
    Ok(Lease {
        turn_id: row.get(0)?,
        conversation_id: row.get(1)?,
        state,
        owner: row.get(3)?,
        beat_at: Time::from_micros(row.get(4)?),
        stop_asked: row.get::<i64>(5)? != 0,
    })
}

fn select() -> Sql {
    sql!("SELECT").and(sql!(COLUMNS)).and(sql!("FROM runs"))
}

impl Writing {
    pub async fn lease(&mut self, turn_id: &str) -> Result<Option<Lease>> {
        self.db.rows(select().and(sql!("WHERE turn_id = ?", turn_id))).await?.first().map(lease).transpose()
    }

    /// Returns false if the change is refused.
    pub async fn change_run(&mut self, turn_id: &str, change: RunChange, now: Time) -> Result<bool> {
        let (conversation_id, state, owner) = match change {
            RunChange::Start { conversation_id, owner } => (conversation_id, LeaseState::Active, owner),
            RunChange::Queue { conversation_id } => (conversation_id, LeaseState::Queued, String::new()),
            RunChange::Park { conversation_id } => (conversation_id, LeaseState::Parked, String::new()),
            RunChange::End { shared } => {
                self.db.run(sql!("DELETE FROM runs WHERE turn_id = ?", turn_id)).await?;
                self.store.write_shared(&mut self.db, shared).await?;
                return Ok(true);
            }
        };
        let busy = sql!("SELECT beat_at FROM runs WHERE conversation_id = ?", &conversation_id);
        if state == LeaseState::Active && self.db.number(busy).await?.is_some() {
            return Ok(false);
        }
        let insert = "INSERT INTO runs (turn_id, conversation_id, state, owner, beat_at) VALUES (?, ?, ?, ?, ?)
            ON CONFLICT DO NOTHING RETURNING turn_id";
        let rows = self.db.rows(sql!(insert, turn_id, conversation_id, state.as_str(), owner, now)).await?;
        Ok(state != LeaseState::Active || !rows.is_empty())
    }
}

impl Store {
    /// One statement about a turn's run, between the commits of that turn.
    async fn write_run(&self, turn_id: &str, statement: Sql) -> Result<Vec<Row>> {
        let mut db = self.db.begin().await?;
        let mut locks = vec![Lock::Turn(turn_id.into())];
        if db.is_postgres() {
            for row in db.rows(sql!("SELECT conversation_id FROM runs WHERE turn_id = ?", turn_id)).await? {
                locks.push(Lock::Conversation(row.get(0)?));
            }
        }
        db.lock(locks).await?;
        let rows = db.rows(statement).await?;
        db.commit().await?;
        Ok(rows)
    }

    /// Oldest first.
    pub async fn leases(&self) -> Result<Vec<Lease>> {
        self.db.rows(select().and(sql!("ORDER BY beat_at"))).await?.iter().map(lease).collect()
    }

    /// Renews the lease on these runs of `owner`.
    pub async fn beat(&self, owner: &str, turn_ids: &[String], now: Time) -> Result<()> {
        let renew = "UPDATE runs SET beat_at = ? WHERE turn_id IN
            (SELECT turn_id FROM runs WHERE state = 'active' AND owner = ? AND turn_id IN";
        // A row that is being changed is renewed in the next round.
        let end = if self.db.is_postgres() { "FOR UPDATE SKIP LOCKED)" } else { ")" };
        self.db.write(sql!(renew, now, owner).list(turn_ids.iter().map(Into::into)).and(sql!(end))).await.map(drop)
    }

    /// Takes a run that nobody is running: a parked one, or the first in the queue of a free conversation.
    pub async fn claim(&self, turn_id: &str, owner: &str, now: Time) -> Result<bool> {
        let claim = "UPDATE runs SET state = 'active', owner = ?, beat_at = ? WHERE turn_id = ? AND (state = 'parked'
            OR state = 'queued' AND NOT EXISTS (SELECT 1 FROM runs r WHERE r.conversation_id = runs.conversation_id
                AND (r.state <> 'queued' OR r.beat_at < runs.beat_at))) RETURNING turn_id";
        Ok(!self.write_run(turn_id, sql!(claim, owner, now, turn_id)).await?.is_empty())
    }

    /// Returns whether the turn is now without a run.
    pub async fn end_parked_run(&self, turn_id: &str) -> Result<bool> {
        self.write_run(turn_id, sql!("DELETE FROM runs WHERE turn_id = ? AND state = 'parked'", turn_id)).await?;
        Ok(self.db.rows(sql!("SELECT state FROM runs WHERE turn_id = ?", turn_id)).await?.is_empty())
    }

    pub async fn park(&self, turn_id: &str, owner: &str) -> Result<()> {
        let park = sql!("UPDATE runs SET state = 'parked' WHERE turn_id = ? AND owner = ?", turn_id, owner);
        self.write_run(turn_id, park).await.map(drop)
    }

    pub async fn ask_to_stop(&self, turn_id: &str) -> Result<Option<Lease>> {
        let ask = sql!("UPDATE runs SET stop_asked = 1 WHERE turn_id = ? RETURNING", turn_id).and(sql!(COLUMNS));
        self.write_run(turn_id, ask).await?.first().map(lease).transpose()
    }
}
