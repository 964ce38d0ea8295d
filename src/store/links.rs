//! The other names of a turn, by which two senders' tellings of it find each other.

use std::collections::HashMap;

use trace::Time;

use super::{
    Key, Store,
    db::{Connection, OnConflict, Sql, sql},
    error::Result,
    tables::LinkRecord,
};

const TURN: &str = "turn:";

#[derive(Clone, Copy)]
pub enum Link<'a> {
    /// The id of a turn that was joined to this one.
    Turn(&'a str),
    /// What a model's provider called a reply or a tool call.
    Provider(&'a str),
}

impl Link<'_> {
    pub fn name(self) -> String {
        match self {
            Self::Turn(id) => format!("{TURN}{id}"),
            Self::Provider(id) => format!("provider:{id}"),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Linked {
    pub turn_id: String,
    pub at: Time,
}

/// An expression for the key of the turn that has this id, or that such a turn was joined to.
pub(super) fn key_of(id: &str) -> Sql {
    let either =
        "COALESCE((SELECT key FROM turns WHERE id = ?), (SELECT MAX(turn_key) FROM turn_links WHERE name = ?))";
    sql!(either, id, Link::Turn(id).name())
}

pub(super) async fn find(db: &mut Connection, names: Vec<String>) -> Result<HashMap<String, Vec<Linked>>> {
    let select = "SELECT l.name, t.id, l.at FROM turn_links l JOIN turns t ON t.key = l.turn_key WHERE l.name IN";
    let mut found = HashMap::<String, Vec<Linked>>::new();
    for row in db.rows_in(select, names.into_iter().map(Into::into).collect(), "").await? {
        found.entry(row.get(0)?).or_default().push(Linked { turn_id: row.get(1)?, at: Time::from_micros(row.get(2)?) });
    }
    Ok(found)
}

pub(super) async fn add(db: &mut Connection, links: Vec<(String, Key, Time)>) -> Result<()> {
    db.put(links.into_iter().map(|(name, turn_key, at)| LinkRecord { name, turn_key, at }), OnConflict::Keep).await
}

impl Store {
    /// The ids of the turns that were joined to this one.
    pub async fn other_ids(&self, turn_id: &str) -> Result<Vec<String>> {
        let select = sql!("SELECT name FROM turn_links JOIN turns ON key = turn_key WHERE turn_key =");
        let rows = self.db.rows(select.and(key_of(turn_id)).and(self.own_rows())).await?;
        let names: Vec<&str> = rows.iter().map(|row| row.get(0)).collect::<Result<_>>()?;
        Ok(names.into_iter().filter_map(|name| name.strip_prefix(TURN)).map(Into::into).collect())
    }
}
