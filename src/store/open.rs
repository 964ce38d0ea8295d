//! Opening, migrating, closing and backing up a store.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use sqlx::{
    ConnectOptions, Connection as _, SqlSafeStr,
    migrate::{MigrateError, Migration, MigrationType, Migrator},
    postgres::{PgConnectOptions, PgPoolOptions},
    sqlite::{SqliteAutoVacuum, SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous},
};

use super::{Db, Store};

const FILE_NAME: &str = "agent-steps.db";

/// A released migration is never edited: add the next one to both lists.
const SQLITE_MIGRATIONS: &[&str] = &[include_str!("../../migrations/sqlite/0001_initial.sql")];
const POSTGRES_MIGRATIONS: &[&str] = &[include_str!("../../migrations/postgres/0001_initial.sql")];

#[derive(Clone, Debug)]
pub enum Location {
    Directory(PathBuf),
    Postgres(String),
}

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("cannot write to the data directory {0}: {1}. Choose another with --data-dir.")]
    Directory(PathBuf, String),
    #[error("cannot use the PostgreSQL database: {0}. Check --database-url and that the server is up.")]
    Postgres(sqlx::Error),
    #[error("this store was written by a newer agent-steps (format {0}) and was left untouched. Upgrade to open it.")]
    Newer(i64),
    #[error("cannot prepare the store: {0}")]
    Migration(MigrateError),
}

fn migrator(scripts: &[&'static str]) -> Migrator {
    let migration = |(sql, version): (&&'static str, i64)| {
        Migration::new(version, "".into(), MigrationType::Simple, sql.into_sql_str(), false)
    };
    Migrator::with_migrations(scripts.iter().zip(1..).map(migration).collect())
}

impl From<MigrateError> for OpenError {
    fn from(error: MigrateError) -> Self {
        if let MigrateError::VersionMissing(version) = error { Self::Newer(version) } else { Self::Migration(error) }
    }
}

impl Store {
    pub async fn open(location: &Location) -> Result<Self, OpenError> {
        let db = match location {
            Location::Directory(directory) => open_sqlite(directory).await?,
            Location::Postgres(url) => open_postgres(url).await?,
        };
        Ok(Self { db })
    }

    /// Whether other replicas may be using this store.
    pub fn is_shared(&self) -> bool {
        self.db.is_postgres()
    }

    /// The last SQLite connection to close folds the write-ahead log into the database file.
    pub async fn close(&self) {
        if let Db::Sqlite { readers, writer } = &self.db {
            readers.close().await;
            writer.close().await;
        }
    }
}

/// For its owner alone, since traces hold customers' messages.
pub fn create_private_directory(directory: &Path) -> std::io::Result<()> {
    let mut builder = std::fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(directory)
}

async fn open_sqlite(directory: &Path) -> Result<Db, OpenError> {
    let unwritable = |error: &dyn std::error::Error| OpenError::Directory(directory.into(), error.to_string());
    create_private_directory(directory).map_err(|error| unwritable(&error))?;
    let file = directory.join(FILE_NAME);
    let options = SqliteConnectOptions::new()
        .filename(&file)
        .synchronous(SqliteSynchronous::Normal)
        .busy_timeout(Duration::from_secs(10))
        .row_buffer_size(1024)
        .disable_statement_logging();
    if file.metadata().map_or(true, |metadata| metadata.len() == 0) {
        let new = options.clone().create_if_missing(true).page_size(8192).auto_vacuum(SqliteAutoVacuum::Incremental);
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
    migrator(SQLITE_MIGRATIONS).run(&writer).await?;
    Ok(Db::Sqlite { readers: pool(4).connect_lazy_with(options.pragma("query_only", "ON")), writer })
}

async fn open_postgres(url: &str) -> Result<Db, OpenError> {
    let options = url.parse::<PgConnectOptions>().map_err(OpenError::Postgres)?.disable_statement_logging();
    // A pool retries a refused connection until it times out, which would hide the cause.
    options.connect().await.map_err(OpenError::Postgres)?.close().await.map_err(OpenError::Postgres)?;
    let pool =
        PgPoolOptions::new().max_connections(12).acquire_timeout(Duration::from_secs(5)).after_connect(|db, _| {
            // A replica that freezes while it holds the write lock must not stop the others.
            let setting = sqlx::query("SET idle_in_transaction_session_timeout = '30s'");
            Box::pin(async move { setting.execute(db).await.map(drop) })
        });
    let pool = pool.connect_lazy_with(options);
    migrator(POSTGRES_MIGRATIONS).run(&pool).await?;
    Ok(Db::Postgres(pool))
}

/// Copies the SQLite store in `directory`, which may be in use, into a new data directory.
pub async fn backup(directory: &Path, target: &Path) -> Result<(), String> {
    let (source, copy) = (directory.join(FILE_NAME), target.join(FILE_NAME));
    if !source.exists() {
        return Err(format!("there is no store in {}; name its directory with --data-dir", directory.display()));
    }
    if copy.exists() {
        return Err(format!("{} already holds a store; choose a new directory", target.display()));
    }
    let failed = |error: &dyn std::error::Error| format!("cannot back up to {}: {error}", target.display());
    create_private_directory(target).map_err(|error| failed(&error))?;
    let mut db = SqliteConnectOptions::new().filename(source).connect().await.map_err(|error| failed(&error))?;
    // A copy that was cut short must never look like a store.
    let partial = copy.with_extension("partial");
    std::fs::remove_file(&partial).ok();
    sqlx::query("VACUUM INTO ?")
        .bind(partial.to_string_lossy())
        .execute(&mut db)
        .await
        .map_err(|error| failed(&error))?;
    std::fs::File::open(&partial)
        .and_then(|file| file.sync_all())
        .and_then(|()| std::fs::rename(&partial, copy))
        .map_err(|error| failed(&error))
}
