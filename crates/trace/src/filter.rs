//! Which turns to list. The same names serve the API, the command line and the pages' URLs.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{
    Status, Time,
    condition::{BadCondition, Check, Condition},
    shorten,
    step_values::StepFilter,
};

const MOST_CONDITIONS: usize = 50;
const MOST_IDS: usize = 1_000;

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
    #[error("the filter `{name}` is not valid: {cause}")]
    Condition { name: String, cause: BadCondition },
    #[error("there are too many filters; the limit is {MOST_CONDITIONS}, and {MOST_IDS} ids")]
    TooMany,
    #[error("there is no filter `{0}`; /api/v1/openapi.json lists them")]
    Unknown(String),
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
    pub status: Option<Status>,
    /// Only turns with a failed step, whether or not they recovered.
    pub failed: Option<bool>,
    /// Only turns that repeat one tool call.
    pub looping: Option<bool>,
    /// Whether forks count. They do in a list, and not in Insights.
    pub forks: Option<bool>,
    /// Also the turns of test runs.
    pub tests: Option<bool>,
    /// Only the turns of the test runs with this label.
    pub run: Option<String>,
    pub from: Option<Time>,
    /// Exclusive.
    pub to: Option<Time>,
    pub sort: Option<Sort>,
    /// A list has 50 by default, and at most 1,000.
    pub limit: Option<u32>,
    /// The `next_cursor` of the page before.
    pub cursor: Option<String>,
    /// Any of these turns.
    #[serde(skip)]
    pub ids: Vec<String>,
    #[serde(skip)]
    pub conditions: Vec<Condition>,
    /// The parameters that are no filters.
    #[serde(skip)]
    pub ignored: Vec<String>,
}

impl TurnFilter {
    pub fn of_turn(id: &str) -> Self {
        Self { turn: Some(id.into()), ..Self::default() }
    }

    pub fn parse(query: &str) -> Result<Self, FilterError> {
        Self::of_pairs(serde_urlencoded::from_str(query)?)
    }

    /// An empty value is no filter, as an untouched form field sends it. Of a filter that takes one value, the last counts.
    pub fn of_pairs(pairs: Vec<(String, String)>) -> Result<Self, FilterError> {
        let mut rest = Self::default();
        let mut single = Vec::new();
        let known = serde_json::to_value(&rest).unwrap_or_default();
        for (key, value) in pairs {
            let is_empty = value.trim().is_empty();
            let bad = |cause| FilterError::Condition { name: shorten(&key, 80), cause };
            match Condition::read(&key, &value) {
                Ok(None) if known.get(&key).is_none() && key != "id" => rest.ignored.push(shorten(&key, 80)),
                _ if is_empty => {}
                Ok(None) if key == "id" => rest.ids.push(value),
                Ok(None) => {
                    single.retain(|(earlier, _)| *earlier != key);
                    single.push((key, value));
                }
                read => rest.conditions.extend(read.map_err(bad)?),
            }
        }
        if rest.conditions.len() > MOST_CONDITIONS || rest.ids.len() > MOST_IDS {
            return Err(FilterError::TooMany);
        }
        let read = |pairs: &[(String, String)]| {
            serde_urlencoded::from_str::<Self>(&serde_urlencoded::to_string(pairs).unwrap_or_default())
        };
        let filter = read(&single).map_err(|cause| match single.chunks(1).find(|pair| read(pair).is_err()) {
            Some(pair) => FilterError::One { name: pair[0].0.clone(), cause },
            None => FilterError::All(cause),
        })?;
        Ok(Self { ids: rest.ids, conditions: rest.conditions, ignored: rest.ignored, ..filter })
    }

    /// For a route that takes these parameters beside the filters.
    pub fn allowing(mut self, own: &[&str]) -> Self {
        self.ignored.retain(|name| !own.contains(&name.as_str()));
        self
    }

    /// Where a misspelt filter would act on every turn.
    pub fn strict(self) -> Result<Self, FilterError> {
        self.ignored.first().cloned().map_or(Ok(self), |name| Err(FilterError::Unknown(name)))
    }

    pub fn warnings(&self) -> Vec<String> {
        self.ignored.iter().map(|name| format!("There is no filter `{name}`, so it was ignored.")).collect()
    }

    pub fn to_query(&self) -> String {
        let conditions = self.conditions.iter().map(|it| (it.key.as_str(), it.value.as_str()));
        let repeated: Vec<_> = conditions.chain(self.ids.iter().map(|id| ("id", id.as_str()))).collect();
        let parts = [serde_urlencoded::to_string(self), serde_urlencoded::to_string(repeated)];
        parts.into_iter().flatten().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("&")
    }

    /// Whether answering needs the search index, which is built behind the commits.
    pub fn needs_index(&self) -> bool {
        self.q.is_some() || self.looping.is_some() || !self.conditions.is_empty()
    }

    /// A turn or a conversation that is asked for by its id is given whatever it is.
    pub fn takes_tests(&self) -> bool {
        let names_turns = self.turn.is_some() || self.conversation.is_some() || !self.ids.is_empty();
        self.run.is_some() || self.tests.unwrap_or(names_turns)
    }

    pub fn step_filter(&self) -> Option<StepFilter> {
        let tests = self
            .conditions
            .iter()
            .filter_map(|it| if let Check::Step(test) = &it.check { Some(test.clone()) } else { None });
        let tests: Vec<_> = tests.collect();
        let tool = self.conditions.iter().find(|it| it.key == "tool").map(|it| it.value.as_str());
        if tests.is_empty() { None } else { Some(StepFilter::new(tool, tests)) }
    }
}

/// The values that each label has in recent turns, for suggesting filters.
pub type Labels = BTreeMap<String, BTreeSet<String>>;

/// How far a search that reads turns has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ScanProgress {
    pub read: u64,
    pub candidates: u64,
    pub found: u64,
}
