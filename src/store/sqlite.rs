//! The SQLite file: making it, connecting to it and copying it. It is for its owner alone, since traces hold
//! customers' messages.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use sqlx::{
    ConnectOptions, Connection as _, SqlitePool,
    sqlite::{SqliteAutoVacuum, SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous},
};

use super::error::{BackupError, OpenError};

const FILE_NAME: &str = "agent-steps.db";

pub fn create_private_directory(directory: &Path) -> std::io::Result<()> {
    let mut builder = std::fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(directory)
}

/// SQLite gives its log the mode of the database file, so that is set before SQLite first opens it.
fn create_private_file(path: &Path) -> std::io::Result<()> {
    let mut options = std::fs::File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    if !path.exists() {
        options.create(true).append(true).open(path)?;
    }
    // Earlier versions left these open to every local account. Only their owner can change that.
    #[cfg(unix)]
    for suffix in ["db", "db-wal", "db-shm"] {
        let private = std::os::unix::fs::PermissionsExt::from_mode(0o600);
        let file = path.with_extension(suffix);
        if file.metadata().is_ok_and(|it| std::os::unix::fs::MetadataExt::mode(&it) & 0o077 != 0) {
            std::fs::set_permissions(file, private).ok();
        }
    }
    Ok(())
}

pub(super) fn existing_file(directory: &Path) -> Result<PathBuf, OpenError> {
    Some(directory.join(FILE_NAME)).filter(|file| file.exists()).ok_or_else(|| OpenError::NoStore(directory.into()))
}

/// The readers' pool and the writer's.
pub(super) async fn connect(directory: &Path) -> Result<(SqlitePool, SqlitePool), OpenError> {
    let unwritable = |error: &dyn std::error::Error| OpenError::Directory(directory.into(), error.to_string());
    let file = directory.join(FILE_NAME);
    create_private_directory(directory)
        .and_then(|()| create_private_file(&file))
        .map_err(|error| unwritable(&error))?;
    let options = SqliteConnectOptions::new()
        .filename(&file)
        .synchronous(SqliteSynchronous::Normal)
        .busy_timeout(Duration::from_secs(10))
        .row_buffer_size(1024)
        .disable_statement_logging();
    if file.metadata().is_ok_and(|metadata| metadata.len() == 0) {
        let new = options.clone().page_size(8192).auto_vacuum(SqliteAutoVacuum::Incremental);
        let connection =
            new.journal_mode(SqliteJournalMode::Wal).connect().await.map_err(|error| unwritable(&error))?;
        connection.close().await.map_err(|error| unwritable(&error))?;
    }
    let pool = |size| SqlitePoolOptions::new().max_connections(size).test_before_acquire(false).max_lifetime(None);
    let writing = options
        .clone()
        .journal_mode(SqliteJournalMode::Wal)
        .pragma("cache_size", "-8000")
        .pragma("secure_delete", "ON")
        .pragma("wal_autocheckpoint", "2000")
        .pragma("journal_size_limit", "16777216");
    let writer = pool(1).idle_timeout(None).connect_with(writing).await.map_err(|error| unwritable(&error))?;
    Ok((pool(4).connect_lazy_with(options.pragma("query_only", "ON")), writer))
}

/// Copies the store in `directory`, which may be in use, into a new data directory.
pub async fn backup(directory: &Path, target: &Path) -> Result<(), BackupError> {
    let source = existing_file(directory)?;
    if existing_file(target).is_ok() {
        return Err(BackupError::Exists(target.into()));
    }
    copy(&source, target).await.map_err(|error| BackupError::Target(target.into(), error))
}

async fn copy(source: &Path, target: &Path) -> sqlx::Result<()> {
    create_private_directory(target)?;
    // A copy that was cut short must never look like a store.
    let partial = tempfile::NamedTempFile::new_in(target)?;
    let mut db = SqliteConnectOptions::new().filename(source).connect().await?;
    sqlx::query("VACUUM INTO ?").bind(partial.path().to_string_lossy()).execute(&mut db).await?;
    partial.as_file().sync_all()?;
    partial.persist(target.join(FILE_NAME)).map_err(|failure| failure.error)?;
    Ok(())
}
