//! What can go wrong with a store.

use std::path::PathBuf;

use sqlx::migrate::MigrateError;

pub type Result<T> = std::result::Result<T, StoreError>;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("{0}")]
    Database(#[from] sqlx::Error),
    #[error("stored data could not be read: {0}")]
    Damaged(String),
    #[error("the cursor is not one that this server gave out; start again without it")]
    BadCursor,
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
    #[error("cannot prepare the store: {0}")]
    Store(#[from] StoreError),
}

impl From<MigrateError> for OpenError {
    fn from(error: MigrateError) -> Self {
        if let MigrateError::VersionMissing(version) = error { Self::Newer(version) } else { Self::Migration(error) }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum BackupError {
    #[error(transparent)]
    Source(#[from] OpenError),
    #[error("{0} already holds a store; choose a new directory")]
    Exists(PathBuf),
    #[error("cannot back up to {0}: {1}")]
    Target(PathBuf, sqlx::Error),
}
