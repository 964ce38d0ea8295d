//! Opening, migrating and closing a store.

use std::{path::PathBuf, sync::Arc};

use sqlx::{
    SqlSafeStr,
    migrate::{Migration, MigrationType, Migrator},
};

use super::{
    Store,
    db::Db,
    error::OpenError,
    postgres,
    seal::{KeySource, Seal},
    sqlite,
};

/// A released migration is never edited: add the next one to both lists.
const SQLITE_MIGRATIONS: &[&str] = &[
    include_str!("../../migrations/sqlite/0001_initial.sql"),
    include_str!("../../migrations/sqlite/0002_sealed_values.sql"),
    include_str!("../../migrations/sqlite/0003_turn_links.sql"),
    include_str!("../../migrations/sqlite/0004_labels_scores_and_runs.sql"),
];
const POSTGRES_MIGRATIONS: &[&str] = &[
    include_str!("../../migrations/postgres/0001_initial.sql"),
    include_str!("../../migrations/postgres/0002_sealed_values.sql"),
    include_str!("../../migrations/postgres/0003_turn_links.sql"),
    include_str!("../../migrations/postgres/0004_labels_scores_and_runs.sql"),
];

#[derive(Clone, Debug)]
pub enum Location {
    Directory(PathBuf),
    Postgres(String),
}

#[derive(Clone, Copy, PartialEq)]
pub enum IfMissing {
    Create,
    Refuse,
}

fn migrator(scripts: &[&'static str]) -> Migrator {
    let migration = |(sql, version): (&&'static str, i64)| {
        Migration::new(version, "".into(), MigrationType::Simple, sql.into_sql_str(), false)
    };
    Migrator::with_migrations(scripts.iter().zip(1..).map(migration).collect())
}

impl Store {
    pub async fn open(location: &Location, if_missing: IfMissing, key: KeySource) -> Result<Self, OpenError> {
        let (db, channel) = match location {
            Location::Directory(directory) => {
                if if_missing == IfMissing::Refuse {
                    sqlite::existing_file(directory)?;
                }
                let (readers, writer) = sqlite::connect(directory).await?;
                // SQLite has no lock for migrations, so each may be lost to another process that opens the same file.
                let mut races_left = SQLITE_MIGRATIONS.len();
                while let Err(error) = migrator(SQLITE_MIGRATIONS).run(&writer).await {
                    races_left = races_left.checked_sub(1).ok_or(error)?;
                }
                (Db::Sqlite { readers, writer }, String::new())
            }
            Location::Postgres(url) => {
                let database = postgres::connect(url).await?;
                if if_missing == IfMissing::Refuse && !database.has_store {
                    return Err(OpenError::NoTables);
                }
                migrator(POSTGRES_MIGRATIONS).run(&database.pool).await?;
                (Db::Postgres(database.pool), database.channel)
            }
        };
        let store = Self { db, seal: Arc::new(Seal::new(key)), channel: channel.into() };
        if store.seal_first_format().await? {
            store.purge().await?;
        }
        Ok(store)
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
