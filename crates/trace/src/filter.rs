//! Which turns to list. The same names serve the API, the command line and the pages' URLs.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{Status, Time};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub enum Sort {
    #[default]
    Time,
    Duration,
    Cost,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum FilterError {
    #[error("the filter `{name}` is not valid: {cause}")]
    One { name: String, cause: serde::de::value::Error },
    #[error("the filters are not valid: {0}")]
    All(#[from] serde::de::value::Error),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
pub struct TurnFilter {
    /// Words that must all occur in the turn's inputs, outputs or errors.
    pub q: Option<String>,
    pub turn: Option<String>,
    pub project: Option<String>,
    pub environment: Option<String>,
    pub conversation: Option<String>,
    pub user: Option<String>,
    /// The pseudonyms that `conversation` may be stored under.
    #[serde(skip)]
    pub conversation_aliases: Vec<String>,
    #[serde(skip)]
    pub user_aliases: Vec<String>,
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
    /// A list has 50 by default, and at most 1,000.
    pub limit: Option<u32>,
    /// The `next_cursor` of the page before.
    pub cursor: Option<String>,
}

impl TurnFilter {
    pub fn of_turn(id: &str) -> Self {
        Self { turn: Some(id.into()), ..Self::default() }
    }

    /// An empty value is no filter, as an untouched form field sends it.
    pub fn parse(query: &str) -> Result<Self, FilterError> {
        let mut pairs: Vec<(String, String)> = serde_urlencoded::from_str(query)?;
        pairs.retain(|(_, value)| !value.trim().is_empty());
        let read = |pairs: &[(String, String)]| {
            serde_urlencoded::from_str::<Self>(&serde_urlencoded::to_string(pairs).unwrap_or_default())
        };
        read(&pairs).map_err(|cause| match pairs.chunks(1).find(|pair| read(pair).is_err()) {
            Some(pair) => FilterError::One { name: pair[0].0.clone(), cause },
            None => FilterError::All(cause),
        })
    }

    /// Whether this is the name of a filter.
    pub fn takes(name: &str) -> bool {
        serde_json::to_value(Self::default()).is_ok_and(|filters| filters.get(name).is_some())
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
