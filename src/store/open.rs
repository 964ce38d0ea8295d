//! Opening, migrating and closing a store.

use std::{path::PathBuf, sync::Arc};

use sqlx::{
    PgPool, SqlSafeStr,
    migrate::{Migration, MigrationType, Migrator},
};

use super::{
    Store,
    db::{Db, Pools},
    disk::Disk,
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
    include_str!("../../migrations/sqlite/0005_projects_and_keys.sql"),
    include_str!("../../migrations/sqlite/0006_rollups.sql"),
];
const POSTGRES_MIGRATIONS: &[&str] = &[
    include_str!("../../migrations/postgres/0001_initial.sql"),
    include_str!("../../migrations/postgres/0002_sealed_values.sql"),
    include_str!("../../migrations/postgres/0003_turn_links.sql"),
    include_str!("../../migrations/postgres/0004_labels_scores_and_runs.sql"),
    include_str!("../../migrations/postgres/0005_projects_and_keys.sql"),
    include_str!("../../migrations/postgres/0006_rollups.sql"),
];

#[derive(Clone, Debug)]
pub enum Location {
    Directory(PathBuf),
    Postgres(String),
}

#[derive(Clone, Copy, PartialEq)]
pub enum IfMissing {
    Create,
    /// For a command that only reads, which a directory that cannot be written does not stop.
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
        let (mut disk, mut copy) = (None, None);
        let (pools, namespace) = match location {
            Location::Directory(directory) => {
                if if_missing == IfMissing::Refuse {
                    copy = sqlite::copy_if_unwritable(directory)?.map(Arc::new);
                }
                let directory = copy.as_ref().map_or(directory.as_path(), |copy| copy.path());
                let _room = disk.insert(Disk::new(directory)).lend_room();
                let _turn = sqlite::wait_to_open(directory).await?;
                let pools = sqlite::connect(directory).await?;
                if let Pools::Sqlite { writer, .. } = &pools {
                    migrator(SQLITE_MIGRATIONS).run(writer).await?;
                }
                (pools, String::new())
            }
            Location::Postgres(url) => {
                let database = postgres::connect(url).await?;
                if if_missing == IfMissing::Refuse && !database.has_store {
                    return Err(OpenError::NoTables);
                }
                // The pool's connections would not wait for another replica's migration.
                let patient = PgPool::connect_lazy_with(database.pool.connect_options().as_ref().clone());
                migrator(POSTGRES_MIGRATIONS).run(&patient).await?;
                patient.close().await;
                (Pools::Postgres(database.pool), database.channel)
            }
        };
        let db = Db { pools, namespace: namespace.into(), waits: Default::default() };
        let store = Self { db, seal: Arc::new(Seal::new(key)), disk, copy, project: None };
        if store.seal_first_format().await? {
            store.purge().await?;
        }
        Ok(store)
    }

    /// Whether other replicas may be using this store.
    pub fn is_shared(&self) -> bool {
        self.db.is_postgres()
    }

    /// Whether what is written here is lost when the process ends.
    pub fn is_copy(&self) -> bool {
        self.copy.is_some()
    }

    /// The last SQLite connection to close folds the write-ahead log into the database file.
    pub async fn close(&self) {
        if let Pools::Sqlite { readers, writer, checkpointer } = &self.db.pools {
            readers.close().await;
            checkpointer.close().await;
            writer.close().await;
        }
    }
}
