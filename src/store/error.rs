//! What can go wrong with a store.

use std::path::PathBuf;

use sqlx::{error::DatabaseError, migrate::MigrateError, sqlite::SqliteError};

use crate::memory::NoRoom;

pub type Result<T> = std::result::Result<T, StoreError>;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("{0}")]
    Database(sqlx::Error),
    #[error("stored data is damaged ({0}); docs/operating.md#damage says how to save the rest")]
    Damaged(String),
    #[error("the disk is full; delete some turns, or set --keep-megabytes")]
    DiskFull,
    #[error("the database did not answer")]
    Silent,
    #[error("another replica is writing this turn, and has not finished")]
    Locked,
    #[error(transparent)]
    NoRoom(#[from] NoRoom),
    #[error("the cursor is not one that this server gave out; start again without it")]
    BadCursor,
}

impl StoreError {
    pub fn is_damage(&self) -> bool {
        matches!(self, Self::Damaged(_))
    }

    /// The kinds of failure that trying again does not mend.
    pub(super) fn lasting(error: &sqlx::Error) -> Option<Self> {
        const SQLITE_CORRUPT: u32 = 11;
        const SQLITE_FULL: u32 = 13;
        const SQLITE_NOTADB: u32 = 26;
        let error = error.as_database_error()?;
        let Some(sqlite) = error.try_downcast_ref::<SqliteError>() else {
            let is_corrupt = ["XX001", "XX002"].contains(&&*error.code()?);
            return is_corrupt.then(|| Self::Damaged(error.message().into()));
        };
        match sqlite.code()?.parse::<u32>().ok()? & 0xff {
            SQLITE_CORRUPT | SQLITE_NOTADB => Some(Self::Damaged(error.message().into())),
            SQLITE_FULL => Some(Self::DiskFull),
            _ => None,
        }
    }
}

impl From<sqlx::Error> for StoreError {
    fn from(error: sqlx::Error) -> Self {
        Self::lasting(&error).unwrap_or(Self::Database(error))
    }
}

impl From<serde_json::Error> for StoreError {
    fn from(error: serde_json::Error) -> Self {
        Self::Damaged(error.to_string())
    }
}

impl From<std::io::Error> for StoreError {
    fn from(error: std::io::Error) -> Self {
        Self::Damaged(error.to_string())
    }
}

impl From<postcard::Error> for StoreError {
    fn from(error: postcard::Error) -> Self {
        Self::Damaged(error.to_string())
    }
}

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("cannot write to the data directory {0}: {1}. Choose another with --data-dir.")]
    Directory(PathBuf, String),
    #[error("there is no store in {0}; name its directory with --data-dir")]
    NoStore(PathBuf),
    #[error("{0} cannot be written, and no copy of its store could be made for reading: {1}")]
    NoCopy(PathBuf, std::io::Error),
    #[error("there is no store in that PostgreSQL database; check --database-url")]
    NoTables,
    #[error("cannot use the PostgreSQL database: {0}. Check --database-url and that the server is up.")]
    Postgres(#[from] sqlx::Error),
    #[error("--database-url has the parameter `{0}`, which is not known")]
    UnknownParameter(String),
    #[error("--database-url asks for `{0}`, which agent-steps cannot provide")]
    Unsupported(String),
    #[error("the database's encoding is {0}, which cannot hold every text; create it with ENCODING 'UTF8'")]
    Encoding(String),
    #[error(
        "the database does not deliver notifications, as behind a pooler in transaction mode; put the pooler in session mode"
    )]
    Pooled,
    #[error("this store was written by a newer agent-steps (format {0}) and was left untouched. Upgrade to open it.")]
    Newer(i64),
    #[error("cannot prepare the store: {0}")]
    Migration(MigrateError),
    #[error("cannot open the store: {0}")]
    Store(#[from] StoreError),
}

impl From<MigrateError> for OpenError {
    fn from(error: MigrateError) -> Self {
        match &error {
            MigrateError::VersionMissing(version) => Self::Newer(*version),
            MigrateError::Execute(cause) | MigrateError::ExecuteMigration(cause, _)
                if let Some(lasting) = StoreError::lasting(cause) =>
            {
                lasting.into()
            }
            _ => Self::Migration(error),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum BackupError {
    #[error(transparent)]
    Source(#[from] OpenError),
    #[error("{0} already holds a store; choose a new directory")]
    Exists(PathBuf),
    #[error("cannot back up to {0}: {1}")]
    Target(PathBuf, StoreError),
}
