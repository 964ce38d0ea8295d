//! The project's own JSONL export: one record on a line, with nothing left out.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use trace::{
    Origin, SpanDetail, SpanUpdate, Turn,
    evals::{Attempt, RunRecord},
};

use super::Reading;

const VERSION: u64 = 2;

/// A turn, or the state that conversations share.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    agent_steps: u64,
    /// For readers of the file. Importing derives all that it can from the spans instead.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub turn: Option<Turn>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub spans: Vec<SpanUpdate>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub journal: BTreeMap<String, Value>,
    /// Scope, name and value.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub shared: Vec<(String, String, Value)>,
    /// In hex. With these, a raw id finds its pseudonym in the store that imports them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pseudonym_keys: Vec<String>,
    /// A test run. Its turns have lines of their own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<(RunRecord, Vec<Attempt>)>,
}

impl Record {
    pub fn of_turn(turn: Turn, spans: Vec<SpanDetail>, journal: BTreeMap<String, Value>) -> Self {
        let mut spans: Vec<SpanUpdate> = spans.into_iter().map(Into::into).collect();
        if let Some(first) = spans.first_mut() {
            first.label_as(&turn);
        }
        Self { agent_steps: VERSION, turn: Some(turn), spans, journal, ..Self::default() }
    }

    pub fn of_shared(shared: Vec<(String, String, Value)>, pseudonym_keys: Vec<String>) -> Self {
        Self { agent_steps: VERSION, shared, pseudonym_keys, ..Self::default() }
    }

    pub fn of_run(run: (RunRecord, Vec<Attempt>)) -> Self {
        Self { agent_steps: VERSION, run: Some(run), ..Self::default() }
    }

    /// Whether the readers that made its spans are older than today's.
    pub fn is_of_first_format(&self) -> bool {
        self.agent_steps == 1
    }

    /// Whether it holds only what any sender of traces could have sent.
    pub fn is_plain_trace(&self) -> bool {
        self.agent_steps == 0
            && self.journal.is_empty()
            && self.shared.is_empty()
            && self.run.is_none()
            && self.pseudonym_keys.is_empty()
            && !self.turn.as_ref().is_some_and(|turn| turn.origin.is_own())
    }

    pub(super) fn of_updates(id: String, spans: Vec<SpanUpdate>) -> Self {
        Self { turn: Some(Turn { id, origin: Origin::File, ..Turn::default() }), spans, ..Self::default() }
    }
}

pub(super) fn is_record(record: &Value) -> bool {
    record.get("agent_steps").is_some()
}

pub(super) fn read(lines: Vec<&str>, reading: &mut Reading) {
    for (index, line) in lines.into_iter().enumerate() {
        match serde_json::from_str::<Record>(line) {
            Ok(record) if record.agent_steps > VERSION => {
                reading.skip("a newer agent-steps wrote this file; upgrade to read it".into())
            }
            Ok(record)
                if record.spans.iter().any(|span| record.turn.as_ref().is_none_or(|turn| turn.id != span.turn_id)) =>
            {
                reading.skip(format!("record {}: it holds spans of another turn", index + 1));
            }
            Ok(mut record) => {
                if record.agent_steps < VERSION {
                    record.spans.iter_mut().for_each(trace::upgrade::exported_span);
                }
                reading.records.push(record);
            }
            Err(error) => reading.skip(format!("record {}: {error}", index + 1)),
        }
    }
}
