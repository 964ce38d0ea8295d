//! Everything that is kept, in SQLite or PostgreSQL. The only SQL in the program.
//!
//! Invariants: one write transaction runs at a time, across replicas too. A turn's key is never used again.
//! Both databases run the same statements, except where [`Db`] is asked which one it is.

mod claims;
mod codec;
mod conditions;
mod conversations;
mod count;
mod db;
mod delete;
mod digests;
mod early_scores;
mod error;
mod evals;
mod index;
mod journal;
mod labels;
mod links;
mod list;
mod open;
mod postgres;
mod pseudonym_keys;
mod read;
mod relay;
mod rereading;
mod runs;
mod scan;
mod seal;
mod search;
mod shared;
mod size;
mod sqlite;
mod tables;
mod write;

use std::sync::Arc;

pub use claims::Alert;
pub use codec::Key;
use db::Db;
pub use db::Durability;
pub use delete::{Selection, TurnRef};
use error::Result;
pub use error::{OpenError, StoreError};
pub use journal::{JournalRow, Real};
pub use links::{Link, Linked};
pub use list::Listing;
pub use open::{IfMissing, Location};
pub use read::StoredTurn;
pub use relay::{Notice, Notices};
pub use runs::{Lease, LeaseState, RunChange};
pub use seal::KeySource;
use seal::Seal;
pub use search::passages_in;
pub use shared::SharedValue;
pub use size::Gauge;
pub use sqlite::{backup, create_private_directory};
pub use write::{Indexing, TurnRow, Writing};

#[derive(Clone)]
pub struct Store {
    db: Db,
    seal: Arc<Seal>,
    /// What this store's replicas notify each other on. Other stores in the same database have their own.
    channel: Arc<str>,
}
