//! What a run records. These types are a stored format: add fields with defaults, and remove none.
//!
//! A step's name is the id of its span, and a path: `i2.t0` is the first tool call of the second iteration.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use trace::{Object, text_of};

use super::{Refusal, state::State, tools::Outcome};
use crate::{config::Runner, live::Live, store::JournalEntry};

pub const ROOT: &str = "root";
pub const REQUEST: &str = "request";
/// The [`Context`] that the turn began with.
pub const BEFORE: &str = "before";
/// The [`Context`] that the next turn begins with.
pub const AFTER: &str = "after";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Request {
    pub agent: String,
    pub runner: Runner,
    pub conversation_id: String,
    pub user_id: Option<String>,
    pub text: String,
    pub trigger: Option<Fired>,
    pub step_mode: bool,
    pub debug: Option<u8>,
    pub fork: Option<Forked>,
    pub test: Option<TestMode>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fired {
    pub name: String,
    pub event: String,
    pub payload: Value,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Forked {
    pub turn_id: String,
    pub reused: BTreeSet<String>,
    pub edited: Option<String>,
}

/// A saved test never pauses.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TestMode {
    Recorded(Vec<ToolRecord>),
    RealTools,
}

impl Request {
    /// What the model is told that the user said.
    pub fn user_text(&self) -> String {
        match &self.trigger {
            Some(Fired { event, payload, .. }) => {
                format!("{}\n\nEvent {event}: {}", self.text, text_of(payload)).trim().into()
            }
            None => self.text.clone(),
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Context {
    pub agent: String,
    pub user_id: Option<String>,
    /// Exact model messages, with providers' extra fields.
    pub history: Vec<Value>,
    pub state: State,
    /// A fork has its own copy of bot and user state.
    pub isolated: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ToolRecord {
    pub name: String,
    /// As the model gave them, before any edit.
    pub arguments: Value,
    pub outcome: Outcome,
}

/// A run's entries, unredacted as far as they are known. `order` counts up as steps finish.
#[derive(Default)]
pub struct Journal {
    entries: BTreeMap<String, Value>,
    /// Whether unredacted copies are being stored, which only a pause calls for.
    keeps_private: bool,
}

impl Journal {
    pub async fn load(live: &Live, turn_id: &str) -> Result<Self, Refusal> {
        let entries = live.journal(turn_id, None).await?;
        let keeps_private = entries.iter().any(|entry| entry.private.is_some());
        let entries = entries.into_iter().map(|entry| (entry.step, entry.private.unwrap_or(entry.body))).collect();
        Ok(Self { entries, keeps_private })
    }

    pub fn get<T: DeserializeOwned>(&self, step: &str) -> Option<T> {
        value_of(self.entries.get(step)?)
    }

    /// Each step's place in the order of finishing, and its name.
    pub fn steps(&self) -> Vec<(u64, &str)> {
        let mut steps: Vec<_> =
            self.entries.iter().map(|(step, entry)| (entry["order"].as_u64().unwrap_or(0), step.as_str())).collect();
        steps.sort_unstable();
        steps
    }

    /// Whether someone has decided on a call that the run has not yet begun or recorded.
    pub fn has_unused_decision(&self) -> bool {
        let is_unused =
            |call: &str| !self.entries.contains_key(call) && !self.entries.contains_key(&format!("{call}.started"));
        self.entries.keys().filter_map(|step| step.strip_suffix(".decision")).any(is_unused)
    }

    /// Returns the entry to store.
    pub fn put(&mut self, live: &Live, step: &str, value: &impl Serialize) -> JournalEntry {
        let entry = json!({"order": self.entries.len(), "value": value});
        let stored = redacted(live, step, &entry, self.keeps_private);
        self.entries.insert(step.into(), entry);
        stored
    }

    /// Returns the entries to store again, now with what a resumed run will need.
    pub fn keep_private(&mut self, live: &Live) -> Vec<JournalEntry> {
        self.keeps_private = true;
        let entries = self.entries.iter().map(|(step, entry)| redacted(live, step, entry, true));
        entries.filter(|entry| entry.private.is_some()).collect()
    }
}

fn redacted(live: &Live, step: &str, entry: &Value, keep_private: bool) -> JournalEntry {
    let mut body = entry.clone();
    live.rules().redactor.value(&mut body);
    crate::live::flatten_deep(&mut body);
    JournalEntry { step: step.into(), private: (keep_private && body != *entry).then(|| entry.clone()), body }
}

pub fn value_of<T: DeserializeOwned>(entry: &Value) -> Option<T> {
    T::deserialize(entry.get("value")?).ok()
}

pub fn object(value: Value) -> Option<Object> {
    if let Value::Object(fields) = value { Some(fields) } else { None }
}

pub fn is_within(step: &str, ancestor: &str) -> bool {
    step.strip_prefix(ancestor).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}
