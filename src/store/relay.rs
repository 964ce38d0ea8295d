//! Messages between replicas that share a PostgreSQL database. With SQLite nobody is there to tell.
//!
//! A message is a row, which commits with the change that it tells of. It takes its id under its turn's lock, so one
//! turn's messages are read in order. A NOTIFY only says that there is something to read: it is sent after the commit,
//! since within one it would make all replicas commit one at a time.

use std::time::{Duration, Instant};

use sqlx::postgres::{PgListener, PgPoolOptions};
use tokio::time::timeout;

use super::{
    Result, Store, StoreError, Writing,
    codec::{compress, decompress},
    db::{Pools, sql},
};

/// Messages are kept for a minute.
const LONGEST_ABSENCE: Duration = Duration::from_secs(45);
const QUIET: Duration = Duration::from_secs(4);
const PATIENCE: Duration = Duration::from_secs(3);

pub enum Notice {
    Message(Vec<u8>),
    /// The id of a message that this replica sent.
    Own(i64),
    /// Some messages are gone unread.
    Missed,
}

/// How far a replica has read.
pub struct Inbox {
    snapshot: String,
    read_at: Instant,
}

/// Rings when another replica has sent a message.
pub struct Bell {
    listener: PgListener,
    replica: String,
}

impl Writing {
    /// Sent if and when the transaction commits. Returns the message's id.
    pub async fn tell_replicas(&mut self, replica: &str, message: &[u8]) -> Result<i64> {
        let send = sql!("INSERT INTO changes (replica, body) VALUES (?, ?) RETURNING id", replica, compress(message)?);
        Ok(self.db.number(send).await?.unwrap_or_default())
    }
}

impl Store {
    pub async fn tell_replicas(&self, replica: &str, message: &[u8]) -> Result<()> {
        let send = "WITH new AS (INSERT INTO changes (replica, body) VALUES (?, ?)) SELECT pg_notify(?, ?)";
        self.db.writer().await?.run(sql!(send, replica, compress(message)?, &*self.db.namespace, replica)).await
    }

    /// For after a deletion, since they may quote what was deleted. A replica that finds one empty resets its readers, so
    /// those of the last moment are first given time to be read.
    pub(super) async fn empty_messages(&self) -> Result<()> {
        let empty = "UPDATE changes SET body = '' WHERE id IN (SELECT id FROM changes
            WHERE body <> '' AND at < now() - interval '300 milliseconds' FOR UPDATE SKIP LOCKED)";
        self.db.writer().await?.run(sql!(empty)).await?;
        if !self.db.rows(sql!("SELECT id FROM changes WHERE body <> '' LIMIT 1")).await?.is_empty() {
            tokio::time::sleep(Duration::from_millis(300)).await;
            self.db.writer().await?.run(sql!(empty)).await?;
        }
        Ok(())
    }

    pub async fn forget_old_messages(&self) -> Result<()> {
        let old = "DELETE FROM changes WHERE id IN
            (SELECT id FROM changes WHERE at < now() - interval '1 minute' FOR UPDATE SKIP LOCKED)";
        self.db.writer().await?.run(sql!(old)).await
    }

    /// For what the replicas say from now on.
    pub async fn inbox(&self) -> Result<Inbox> {
        let rows = self.db.rows(sql!("SELECT CAST(txid_current_snapshot() AS TEXT)")).await?;
        Ok(Inbox { snapshot: rows.first().ok_or(StoreError::Silent)?.get(0)?, read_at: Instant::now() })
    }

    /// What has been committed since the last reading. `rings` also tells the others to read.
    pub async fn read_messages(&self, inbox: &mut Inbox, replica: &str, rings: bool) -> Result<Vec<Notice>> {
        let query = "SELECT CAST(txid_current_snapshot() AS TEXT), c.id, CASE WHEN c.replica = ? THEN NULL ELSE c.body END, bell.rung
            FROM (SELECT CASE WHEN ? = 1 THEN concat(pg_notify(?, ?)) END AS rung) AS bell LEFT JOIN changes c
            ON c.xid >= txid_snapshot_xmin(CAST(? AS txid_snapshot)) AND NOT txid_visible_in_snapshot(c.xid, CAST(? AS txid_snapshot))
            ORDER BY c.id";
        let query = sql!(query, replica, rings, &*self.db.namespace, replica, &inbox.snapshot, &inbox.snapshot);
        let rows = timeout(PATIENCE, self.db.rows(query)).await.map_err(|_| StoreError::Silent)??;
        let mut notices = Vec::new();
        if std::mem::replace(&mut inbox.read_at, Instant::now()).elapsed() > LONGEST_ABSENCE {
            notices.push(Notice::Missed);
        }
        for row in rows {
            inbox.snapshot = row.get(0)?;
            let Some(id) = row.get::<Option<i64>>(1)? else { continue };
            notices.push(match row.get::<Option<&[u8]>>(2)? {
                None => Notice::Own(id),
                // A deletion empties the messages, since they may quote what was deleted.
                Some(body) => decompress(body).map_or(Notice::Missed, Notice::Message),
            });
        }
        Ok(notices)
    }

    pub async fn bell(&self, replica: &str) -> Result<Option<Bell>> {
        let Pools::Postgres(pool) = &self.db.pools else { return Ok(None) };
        // A listener that has gone silent never gives its connection back, so it gets a pool of its own.
        let own_pool =
            PgPoolOptions::new().max_connections(1).connect_lazy_with(pool.connect_options().as_ref().clone());
        let listen = async {
            let mut listener = PgListener::connect_with(&own_pool).await?;
            listener.eager_reconnect(false);
            listener.listen(&self.db.namespace).await?;
            Ok(Some(Bell { listener, replica: replica.into() }))
        };
        timeout(2 * PATIENCE, listen).await.map_err(|_| StoreError::Silent)?
    }
}

impl Bell {
    /// After an error, get a new one.
    pub async fn rung(&mut self) -> Result<()> {
        loop {
            match timeout(QUIET, self.listener.try_recv()).await {
                Ok(heard) => {
                    if heard?.ok_or(StoreError::Silent)?.payload() != self.replica {
                        return Ok(());
                    }
                }
                Err(_) => {
                    let check = sqlx::raw_sql("SELECT 1").execute(&mut self.listener);
                    timeout(PATIENCE, check).await.map_err(|_| StoreError::Silent)??;
                }
            }
        }
    }
}
