//! Everything that is kept, in SQLite or PostgreSQL. The only SQL in the program.
//!
//! Invariants: one write transaction runs at a time, across replicas too. A turn's key is never used again.
//! Both databases run the same statements, except where [`Db`] is asked which one it is.

mod codec;
mod conditions;
mod db;
mod delete;
mod digests;
mod index;
mod journal;
mod list;
mod open;
mod read;
mod relay;
mod runs;
mod search;
mod write;

pub use codec::Key;
use db::Db;
pub use journal::JournalEntry;
pub use open::{Location, OpenError, backup, create_private_directory};
pub use read::StoredTurn;
pub use relay::{Notice, Notices};
pub use runs::{Run, RunChange, SharedValue};
pub use search::{document as distinct_words, push_text as push_searched_text};
pub use write::{TurnRow, Writing};

#[derive(Clone)]
pub struct Store {
    db: Db,
}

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

type Result<T> = std::result::Result<T, StoreError>;
