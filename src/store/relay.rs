//! Messages between replicas that share a PostgreSQL database. With SQLite nobody is there to tell.
//!
//! A NOTIFY holds under 8 kB, so a message goes into a table and only its id is sent. Notifications arrive in
//! commit order, which ids alone would not give.

use sqlx::postgres::PgListener;

use super::{
    Db, Result, Store, Writing,
    codec::{compress, decompress},
    db::{Connection, sql},
};

pub enum Notice {
    Message(Vec<u8>),
    /// The id of a message that this replica sent.
    Own(i64),
    /// The connection was lost, and with it perhaps some messages.
    Missed,
}

pub struct Notices {
    listener: PgListener,
    db: Db,
    replica: String,
}

async fn send(db: &mut Connection, channel: &str, replica: &str, message: &[u8]) -> Result<i64> {
    let send = "WITH new AS (INSERT INTO changes (body) VALUES (?) RETURNING id)
        SELECT id, pg_notify(?, ? || ' ' || id) FROM new";
    Ok(db.number(sql!(send, compress(message)?, channel, replica)).await?.unwrap_or_default())
}

impl Writing {
    /// Sent if and when the transaction commits. Returns the message's id.
    pub async fn tell_replicas(&mut self, replica: &str, message: &[u8]) -> Result<i64> {
        send(&mut self.db, &self.store.channel, replica, message).await
    }
}

impl Store {
    pub async fn tell_replicas(&self, replica: &str, message: &[u8]) -> Result<()> {
        send(&mut self.db.writer().await?, &self.channel, replica, message).await.map(drop)
    }

    pub async fn forget_old_messages(&self) -> Result<()> {
        self.db.writer().await?.run(sql!("DELETE FROM changes WHERE at < now() - interval '1 minute'")).await
    }

    /// What the replicas say from now on, as `replica` hears it.
    pub async fn listen(&self, replica: &str) -> Result<Option<Notices>> {
        let Db::Postgres(pool) = &self.db else { return Ok(None) };
        let mut listener = PgListener::connect_with(pool).await?;
        listener.listen(&self.channel).await?;
        Ok(Some(Notices { listener, db: self.db.clone(), replica: replica.into() }))
    }
}

impl Notices {
    /// After an error, listen anew.
    pub async fn next(&mut self) -> Result<Notice> {
        loop {
            let Some(notification) = self.listener.try_recv().await? else { return Ok(Notice::Missed) };
            let Some((sender, Ok(id))) = notification.payload().split_once(' ').map(|(it, id)| (it, id.parse())) else {
                continue;
            };
            if sender == self.replica {
                return Ok(Notice::Own(id));
            }
            let rows = self.db.rows(sql!("SELECT body FROM changes WHERE id = ?", id)).await?;
            return rows.first().map_or(Ok(Notice::Missed), |row| Ok(Notice::Message(decompress(row.get(0)?)?)));
        }
    }
}
