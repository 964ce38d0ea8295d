//! Everything that is kept, in SQLite or PostgreSQL. The only SQL in the program.
//!
//! Invariants: one transaction at a time writes a turn, across replicas too. A turn's key is never used again. A store
//! [in a project](Store::in_project) finds no other project's turns.
//! Both databases run the same statements, except where [`Db`] is asked which one it is.

mod chunks;
mod claims;
mod codec;
mod conditions;
mod conversations;
mod count;
mod db;
mod delete;
mod digests;
mod disk;
mod early_scores;
mod error;
mod evals;
mod index;
mod journal;
mod keys;
mod labels;
mod links;
mod list;
mod locks;
mod open;
mod periods;
mod postgres;
mod pseudonym_keys;
mod purge;
mod read;
mod record;
mod relay;
mod rereading;
mod rollups;
mod runs;
mod scan;
mod seal;
mod search;
mod shared;
mod size;
mod snippets;
mod sqlite;
mod tables;
mod tally;
mod totals;
mod waits;
mod write;

use std::sync::Arc;

pub use claims::Alert;
pub use codec::Key;
use db::{Db, Sql, sql};
pub use delete::{Deleted, Place, Selection, TurnRef};
use error::Result;
pub use error::{OpenError, StoreError};
pub use index::{Fresh, Gathered, IndexPass, Indexed, packed_payload};
pub use journal::{JournalRow, Real};
pub use links::{Link, Linked};
pub use list::Listing;
pub use locks::Lock;
pub use open::{IfMissing, Location};
pub use read::{OpenedTurn, StoredTurn};
pub use record::{Record, unpacked_payload};
pub use relay::{Bell, Inbox, Notice};
pub use runs::{Lease, LeaseState, RunChange};
use seal::Seal;
pub use seal::{KeySource, random_bytes};
pub use search::passages_in;
pub use shared::SharedValue;
pub use size::Gauge;
pub use sqlite::{backup, create_private_directory};
pub use write::{Indexing, TurnRow, Writing};

#[derive(Clone)]
pub struct Store {
    db: Db,
    seal: Arc<Seal>,
    /// Only for SQLite.
    disk: Option<Arc<disk::Disk>>,
    /// Set where the data directory cannot be written, and this is a copy of its store.
    copy: Option<Arc<tempfile::TempDir>>,
    project: Option<Arc<str>>,
}

impl Store {
    /// The same store, as far as it is that project's. With none, all of it.
    pub fn in_project(&self, project: Option<&str>) -> Self {
        Self { project: project.map(Into::into), ..self.clone() }
    }

    fn reaches(&self, project: Option<&str>) -> bool {
        self.project.is_none() || self.project.as_deref() == project
    }

    /// A condition on `project`, for a query that is led by another index.
    fn own_rows(&self) -> Sql {
        self.project.as_deref().map(|name| sql!("AND project || '' = ?", name)).unwrap_or_default()
    }

    fn lend_room(&self) -> Option<disk::Loan> {
        self.disk.as_ref().map(disk::Disk::lend_room)
    }

    /// Fails if the disk has no room for anything new.
    pub fn hold_room(&self) -> Result<()> {
        self.disk.as_ref().map_or(Ok(()), |disk| disk.hold_room())
    }

    pub fn is_nearly_full(&self) -> bool {
        self.disk.as_ref().is_some_and(|disk| disk.is_nearly_full())
    }

    /// Of the statements of writes that are under way.
    pub fn longest_wait(&self) -> std::time::Duration {
        self.db.waits.longest()
    }
}
