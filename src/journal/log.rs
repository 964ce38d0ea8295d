//! One run's entries: reading them from the store, looking them up, and writing them masked and sealed.

use std::collections::BTreeMap;

use formats::rules::Identity;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use trace::{Time, message::ToolCall};

use super::{
    entry::{Clock, Context, Decided, Entry, ModelCall, Request},
    mask,
    outcome::ToolCallRecord,
    step::StepId,
    upgrade,
};
use crate::{
    live::{Live, flatten_deep},
    refusal::Refusal,
    store::{JournalRow, Real, StoreError},
};

const VERSION: u64 = 2;

#[derive(Debug, thiserror::Error)]
pub enum JournalError {
    #[error("The record of the step `{0}` cannot be read: {1}.")]
    Unreadable(String, serde_json::Error),
    #[error("A newer agent-steps recorded the step `{0}`; upgrade to read it.")]
    Newer(String),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl From<JournalError> for Refusal {
    fn from(error: JournalError) -> Self {
        match error {
            JournalError::Store(error) => error.into(),
            unreadable => Self::conflict(unreadable),
        }
    }
}

/// An entry as it is stored and exported.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Stored {
    version: u64,
    /// Counts up as steps finish.
    order: u64,
    entry: Entry,
}

/// The names of rows. They are those of the first version, so a run that it began goes on in the same rows.
mod row {
    use super::StepId;

    pub const REQUEST: &str = "request";
    pub const BEFORE: &str = "before";
    pub const AFTER: &str = "after";

    pub fn started(step: &StepId) -> String {
        format!("{step}.started")
    }

    pub fn paused(step: &StepId) -> String {
        format!("{step}.paused")
    }

    pub fn decision(step: &StepId) -> String {
        format!("{step}.decision")
    }

    pub fn clock(step: &StepId) -> String {
        step.child("timeout").to_string()
    }
}

fn row_name(entry: &Entry) -> String {
    match entry {
        Entry::Request(_) => row::REQUEST.into(),
        Entry::Before(_) => row::BEFORE.into(),
        Entry::After(_) => row::AFTER.into(),
        Entry::Model(step, _) | Entry::Tool(step, _) | Entry::Leg(step, _) => step.to_string(),
        Entry::Started(step) => row::started(step),
        Entry::Paused(step) => row::paused(step),
        Entry::Decision(step, _) => row::decision(step),
        Entry::Clock(step, _) => row::clock(step),
    }
}

impl Stored {
    fn read(name: &str, body: &Value) -> Result<Self, JournalError> {
        let read = match body["version"].as_u64() {
            Some(version) if version > VERSION => return Err(JournalError::Newer(name.into())),
            Some(_) => Self::deserialize(body),
            None => {
                let order = body["order"].as_u64().unwrap_or(0);
                upgrade::entry(name, &body["value"]).map(|entry| Self { version: VERSION, order, entry })
            }
        };
        read.map_err(|error| JournalError::Unreadable(name.into(), error))
    }

    fn open(row: &JournalRow) -> Result<Self, JournalError> {
        let mut stored = Self::read(&row.step, if let Real::Differs(real) = &row.real { real } else { &row.body })?;
        if let (Entry::Decision(_, decided), Real::Lost) = (&mut stored.entry, &row.real) {
            decided.is_unreliable = true;
        }
        Ok(stored)
    }

    fn to_row(&self, live: &Live) -> JournalRow {
        let mut masked = self.clone();
        mask::entry(&mut masked.entry, live);
        let [body, real] = [&masked, self].map(|stored| {
            let mut json = serde_json::to_value(stored).expect("an entry is JSON");
            flatten_deep(&mut json);
            json
        });
        JournalRow { step: row_name(&self.entry), real: Real::of(&body, real), body }
    }
}

/// The conversation as its last turn left it.
pub async fn last_context(live: &Live, conversation_id: &str) -> Result<Option<Context>, JournalError> {
    let ids = live.stored_ids(Identity::Conversation, conversation_id);
    let Some(row) = live.latest_journal_row(&ids, row::AFTER).await? else { return Ok(None) };
    Ok(if let Entry::After(context) = Stored::open(&row)?.entry { Some(context) } else { None })
}

#[derive(Default)]
pub struct Journal(BTreeMap<String, Stored>);

impl Journal {
    /// With the real values, as far as they can be opened.
    pub async fn load(live: &Live, turn_id: &str) -> Result<Self, JournalError> {
        Self::of(live.journal(turn_id, None).await?.iter().map(Stored::open))
    }

    /// With the masks, for what is served.
    pub async fn load_masked(live: &Live, turn_id: &str) -> Result<Self, JournalError> {
        Self::of(live.journal(turn_id, None).await?.iter().map(|row| Stored::read(&row.step, &row.body)))
    }

    /// From an export, by the names of rows.
    pub fn read(bodies: &BTreeMap<String, Value>) -> Result<Self, JournalError> {
        Self::of(bodies.iter().map(|(name, body)| Stored::read(name, body)))
    }

    fn of(entries: impl Iterator<Item = Result<Stored, JournalError>>) -> Result<Self, JournalError> {
        entries.map(|stored| stored.map(|stored| (row_name(&stored.entry), stored))).collect::<Result<_, _>>().map(Self)
    }

    pub async fn stored_decision(live: &Live, turn_id: &str, step: &StepId) -> Result<Option<Decided>, JournalError> {
        let rows = live.journal(turn_id, Some(&row::decision(step))).await?;
        Ok(Self::of(rows.iter().map(Stored::open))?.decision(step).cloned())
    }

    /// Adds the entry or replaces its earlier form. Returns the row to store.
    pub fn put(&mut self, entry: Entry, live: &Live) -> JournalRow {
        let name = row_name(&entry);
        self.add(entry);
        self.0[&name].to_row(live)
    }

    /// For a journal that is stored whole afterwards.
    pub fn add(&mut self, entry: Entry) {
        let name = row_name(&entry);
        let order = self.0.get(&name).map_or(self.0.len() as u64, |earlier| earlier.order);
        self.0.insert(name, Stored { version: VERSION, order, entry });
    }

    pub fn retain(&mut self, is_kept: impl Fn(&Entry) -> bool) {
        self.0.retain(|_, stored| is_kept(&stored.entry));
    }

    pub fn rows(&self, live: &Live) -> Vec<JournalRow> {
        self.0.values().map(|stored| stored.to_row(live)).collect()
    }

    /// In the order in which they were written.
    pub fn entries(&self) -> Vec<&Entry> {
        let mut stored: Vec<&Stored> = self.0.values().collect();
        stored.sort_by_key(|stored| stored.order);
        stored.into_iter().map(|stored| &stored.entry).collect()
    }

    pub fn entries_mut(&mut self) -> impl Iterator<Item = &mut Entry> {
        self.0.values_mut().map(|stored| &mut stored.entry)
    }

    fn get(&self, name: &str) -> Option<&Entry> {
        self.0.get(name).map(|stored| &stored.entry)
    }

    pub fn request(&self) -> Option<&Request> {
        if let Entry::Request(request) = self.get(row::REQUEST)? { Some(request) } else { None }
    }

    pub fn before(&self) -> Option<&Context> {
        if let Entry::Before(context) = self.get(row::BEFORE)? { Some(context) } else { None }
    }

    pub fn model_call(&self, step: &StepId) -> Option<&ModelCall> {
        if let Entry::Model(_, call) = self.get(step.as_str())? { Some(call) } else { None }
    }

    pub fn tool_call(&self, step: &StepId) -> Option<&ToolCallRecord> {
        if let Entry::Tool(_, call) = self.get(step.as_str())? { Some(call) } else { None }
    }

    /// The call that a model asked for at this step, whether or not it has run.
    pub fn asked_call(&self, step: &StepId) -> Option<&ToolCall> {
        self.model_call(&step.parent()?.model_call())?.message.calls().nth(step.call_index()?)
    }

    pub fn leg(&self, step: &StepId) -> Option<&[(Time, Value)]> {
        if let Entry::Leg(_, events) = self.get(step.as_str())? { Some(events) } else { None }
    }

    pub fn decision(&self, step: &StepId) -> Option<&Decided> {
        if let Entry::Decision(_, decided) = self.get(&row::decision(step))? { Some(decided) } else { None }
    }

    pub fn clock(&self, step: &StepId) -> Clock {
        if let Some(Entry::Clock(_, clock)) = self.get(&row::clock(step)) { *clock } else { Clock::default() }
    }

    pub fn has_started(&self, step: &StepId) -> bool {
        self.0.contains_key(&row::started(step))
    }

    pub fn has_paused(&self, step: &StepId) -> bool {
        self.0.contains_key(&row::paused(step))
    }

    /// Whether someone here has decided on a call that the run has not yet begun or recorded.
    pub fn has_unused_decision(&self) -> bool {
        self.0.values().any(|stored| {
            let Entry::Decision(step, decided) = &stored.entry else { return false };
            !decided.is_unreliable && self.tool_call(step).is_none() && !self.has_started(step)
        })
    }
}
