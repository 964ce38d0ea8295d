//! What a PostgreSQL transaction locks until it ends, so that replicas wait only for each other's turns. A SQLite
//! transaction has the whole store to itself.

use std::collections::{BTreeMap, HashSet};

use super::{
    Result,
    db::{Connection, sql},
};

/// The database has room for only some thousands of locks, so more than this many become one on the whole store.
const MOST_LOCKS: usize = 600;

/// The turn need not exist yet.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Lock {
    Turn(String),
    /// Which of its runs is the one at work.
    Conversation(String),
    /// The shared values of one scope, or the attempts of one test run.
    Scope(String),
}

impl Connection {
    fn lock_number(&self, lock: Option<&Lock>) -> i64 {
        let (kind, name) = match lock {
            None => ("store", ""),
            Some(Lock::Turn(id)) => ("turn", id.as_str()),
            Some(Lock::Conversation(id)) => ("conversation", id.as_str()),
            Some(Lock::Scope(scope)) => ("scope", scope.as_str()),
        };
        trace::hash::of([&self.namespace, kind, name]) as i64
    }

    /// Runs `query` over the locks' numbers in order, unless no single locks are needed. Returns those that it gives.
    async fn over_locks(
        &mut self,
        query: &'static str,
        locks: impl IntoIterator<Item = Lock>,
    ) -> Result<HashSet<Lock>> {
        if !self.is_postgres() {
            return Ok(HashSet::new());
        }
        let mut locks: BTreeMap<i64, Lock> =
            locks.into_iter().map(|lock| (self.lock_number(Some(&lock)), lock)).collect();
        let store = self.lock_number(None);
        if locks.len() > MOST_LOCKS {
            self.run(sql!("SELECT pg_advisory_xact_lock(?)", store)).await?;
            return Ok(HashSet::new());
        }
        let mut given = HashSet::new();
        if !locks.is_empty() {
            let list = locks.keys().map(i64::to_string).collect::<Vec<_>>().join(",");
            let numbers = sql!("SELECT n FROM unnest(CAST(string_to_array(?, ',') AS BIGINT[])) AS n", list);
            for row in self.rows(numbers.and(sql!(query, store))).await? {
                given.extend(locks.remove(&row.get::<i64>(0)?));
            }
        }
        Ok(given)
    }

    /// Takes those that are free, and returns the others.
    pub async fn try_lock(&mut self, locks: impl IntoIterator<Item = Lock>) -> Result<HashSet<Lock>> {
        let is_busy =
            "WHERE CASE WHEN pg_try_advisory_xact_lock_shared(?) THEN NOT pg_try_advisory_xact_lock(n) ELSE true END";
        self.over_locks(is_busy, locks).await
    }

    /// Waits for each, and fails after a few seconds.
    pub async fn lock(&mut self, locks: impl IntoIterator<Item = Lock>) -> Result<()> {
        let wait = "WHERE concat(pg_advisory_xact_lock_shared(?), pg_advisory_xact_lock(n)) IS NULL";
        self.over_locks(wait, locks).await.map(drop)
    }
}
