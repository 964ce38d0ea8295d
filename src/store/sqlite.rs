//! The SQLite file: making it, connecting to it and copying it. It is for its owner alone, since traces hold
//! customers' messages.

use std::{
    fs::File,
    path::{Path, PathBuf},
    time::Duration,
};

use sqlx::{
    ConnectOptions, Connection as _,
    sqlite::{SqliteAutoVacuum, SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous},
};
use tempfile::TempDir;

use super::{
    db::Pools,
    error::{BackupError, OpenError, StoreError},
};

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

fn existing_file(directory: &Path) -> Result<PathBuf, OpenError> {
    Some(directory.join(FILE_NAME)).filter(|file| file.exists()).ok_or_else(|| OpenError::NoStore(directory.into()))
}

/// SQLite cannot read a store with a log unless it may write beside it, and an older format must be migrated.
pub(super) fn copy_if_unwritable(directory: &Path) -> Result<Option<TempDir>, OpenError> {
    let file = existing_file(directory)?;
    if tempfile::tempfile_in(directory).is_ok() && File::options().append(true).open(&file).is_ok() {
        return Ok(None);
    }
    let copy = || -> std::io::Result<TempDir> {
        let folder = tempfile::Builder::new().prefix("agent-steps-").tempdir()?;
        for suffix in ["db", "db-wal"].into_iter().filter(|suffix| file.with_extension(suffix).exists()) {
            let target = folder.path().join(FILE_NAME).with_extension(suffix);
            create_private_file(&target)?;
            std::io::copy(&mut File::open(file.with_extension(suffix))?, &mut File::create(target)?)?;
        }
        Ok(folder)
    };
    copy().map(Some).map_err(|error| OpenError::NoCopy(directory.into(), error))
}

/// Processes that open a store at once take turns, since SQLite has no lock for migrations.
pub(super) async fn wait_to_open(directory: &Path) -> Result<File, OpenError> {
    let path = directory.join("opening.lock");
    let lock = async {
        create_private_directory(directory)?;
        create_private_file(&path)?;
        let file = File::options().append(true).open(&path)?;
        tokio::task::spawn_blocking(move || file.lock().map(|()| file)).await?
    };
    lock.await.map_err(|error: std::io::Error| OpenError::Directory(directory.into(), error.to_string()))
}

pub(super) async fn connect(directory: &Path) -> Result<Pools, OpenError> {
    let unwritable = |error: &dyn std::error::Error| OpenError::Directory(directory.into(), error.to_string());
    let unopened =
        |error: sqlx::Error| StoreError::lasting(&error).map_or_else(|| unwritable(&error), OpenError::Store);
    let file = directory.join(FILE_NAME);
    create_private_file(&file).map_err(|error| unwritable(&error))?;
    let options = SqliteConnectOptions::new()
        .filename(&file)
        .synchronous(SqliteSynchronous::Full)
        .busy_timeout(Duration::from_secs(10))
        .row_buffer_size(1024)
        .disable_statement_logging();
    if file.metadata().is_ok_and(|metadata| metadata.len() == 0) {
        let new = options.clone().page_size(8192).auto_vacuum(SqliteAutoVacuum::Incremental);
        let connection = new.journal_mode(SqliteJournalMode::Wal).connect().await.map_err(unopened)?;
        connection.close().await.map_err(unopened)?;
    }
    let pool = |size| SqlitePoolOptions::new().max_connections(size).test_before_acquire(false).max_lifetime(None);
    let writing = options
        .clone()
        .journal_mode(SqliteJournalMode::Wal)
        .pragma("cache_size", "-8000")
        .pragma("secure_delete", "ON")
        // Each statement of many rows keeps a journal of its own, which would otherwise go to a temporary file.
        .pragma("temp_store", "MEMORY")
        .pragma("wal_autocheckpoint", "2000")
        .pragma("journal_size_limit", "16777216");
    let writer = pool(1).idle_timeout(None).connect_with(writing).await.map_err(unopened)?;
    // It must never wait for a reader, since no write can begin meanwhile.
    let checkpointer = pool(1).connect_lazy_with(options.clone().busy_timeout(Duration::ZERO));
    Ok(Pools::Sqlite { readers: pool(4).connect_lazy_with(options.pragma("query_only", "ON")), writer, checkpointer })
}

/// Copies the store in `directory`, which may be in use, into a new data directory.
pub async fn backup(directory: &Path, target: &Path) -> Result<(), BackupError> {
    let readable = copy_if_unwritable(directory)?;
    let source = existing_file(readable.as_ref().map_or(directory, TempDir::path))?;
    if existing_file(target).is_ok() {
        return Err(BackupError::Exists(target.into()));
    }
    copy(&source, target).await.map_err(|error| BackupError::Target(target.into(), error.into()))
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
