//! Which turns to list. The same names serve the API, the command line and the pages' URLs.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{Status, Time};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sort {
    #[default]
    Time,
    Duration,
    Cost,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TurnFilter {
    /// Words that must all occur in the turn's inputs, outputs or errors.
    pub q: Option<String>,
    pub turn: Option<String>,
    pub project: Option<String>,
    pub environment: Option<String>,
    pub conversation: Option<String>,
    pub user: Option<String>,
    /// What `user` is stored as, since a pattern began to mask it.
    #[serde(skip)]
    pub pseudonym: Option<String>,
    pub agent: Option<String>,
    pub model: Option<String>,
    pub tool: Option<String>,
    pub status: Option<Status>,
    /// Only turns with a failed step, whether or not they recovered.
    pub failed: Option<bool>,
    /// An error cause, as Insights groups them.
    pub cause: Option<String>,
    /// Only turns that repeat one tool call.
    pub looping: Option<bool>,
    pub from: Option<Time>,
    /// Exclusive.
    pub to: Option<Time>,
    pub sort: Option<Sort>,
    pub limit: Option<u32>,
    pub cursor: Option<String>,
}

impl TurnFilter {
    pub fn of_turn(id: &str) -> Self {
        Self { turn: Some(id.into()), ..Self::default() }
    }

    /// An empty value is no filter, as an untouched form field sends it.
    pub fn parse(query: &str) -> Result<Self, String> {
        let mut pairs: Vec<(String, String)> = serde_urlencoded::from_str(query).map_err(|e| e.to_string())?;
        pairs.retain(|(_, value)| !value.trim().is_empty());
        let read = |pairs: &[(String, String)]| {
            serde_urlencoded::from_str::<Self>(&serde_urlencoded::to_string(pairs).unwrap_or_default())
        };
        read(&pairs).map_err(|error| match pairs.chunks(1).find(|pair| read(pair).is_err()) {
            Some(pair) => format!("the filter `{}` is not valid: {error}", pair[0].0),
            None => format!("the filters are not valid: {error}"),
        })
    }

    pub fn to_query(&self) -> String {
        serde_urlencoded::to_string(self).unwrap_or_default()
    }

    /// Whether answering needs the search index, which is built behind the commits.
    pub fn needs_index(&self) -> bool {
        [&self.q, &self.agent, &self.model, &self.tool, &self.cause].iter().any(|f| f.is_some())
            || self.looping.is_some()
    }
}

/// The names in use in recent turns, for suggesting filters.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Labels {
    pub project: BTreeSet<String>,
    pub environment: BTreeSet<String>,
    pub user: BTreeSet<String>,
    pub agent: BTreeSet<String>,
    pub model: BTreeSet<String>,
    pub tool: BTreeSet<String>,
}
