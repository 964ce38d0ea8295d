//! The project's own JSONL export: one record on a line, with nothing left out.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use trace::{
    Origin, SpanUpdate, Turn,
    commands::CUT_EXPORT,
    evals::{Attempt, RunRecord},
};

use super::{
    Reading,
    repeats::{Folder, LongList, Unfolder},
};
use crate::weight::weight_of;

const VERSION: u64 = 2;
/// A file must not be cut into parts before a line that starts so.
pub const FOLLOWING_LINE: &[u8] = br#"{"agent_steps":2,"follows":true"#;
const MORE: &[u8] = b",\"more\":true}\n";
/// After this many bytes, a line stands on its own again.
const LONGEST_CHAIN: usize = 16 << 20;

/// A turn, or the state that conversations share.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    agent_steps: u64,
    /// Its long lists go on with the numbers of the lines before.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    follows: bool,
    /// The id of a heavy turn on an earlier line, whose spans these fill in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rest_of: Option<String>,
    /// How many more lines its turn has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lines_left: Option<usize>,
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
    /// Of the key that stored the run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run_project: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    long_lists: Vec<LongList>,
    /// Set on every line but the last, so that a file which was cut off shows it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    more: bool,
}

/// Writes records as lines. It keeps the latest back, until it knows whether more follow.
#[derive(Default)]
pub struct Writer {
    folder: Folder,
    chain_bytes: usize,
    latest: Vec<u8>,
}

impl Writer {
    /// Returns the line before.
    pub fn push(&mut self, mut record: Record) -> Vec<u8> {
        if self.chain_bytes > LONGEST_CHAIN || self.folder.is_empty() {
            self.folder = Folder::default();
            self.chain_bytes = 0;
        }
        record.follows = !self.folder.is_empty();
        record.long_lists = self.folder.fold(record.values());
        record.more = true;
        let mut line = serde_json::to_vec(&record).expect("a record is JSON");
        line.push(b'\n');
        self.chain_bytes += line.len();
        std::mem::replace(&mut self.latest, line)
    }

    pub fn finish(self) -> Vec<u8> {
        self.latest.strip_suffix(MORE).map(|line| [line, b"}\n"].concat()).unwrap_or_default()
    }
}

impl Record {
    pub fn of_turn(turn: Turn, mut spans: Vec<SpanUpdate>, journal: BTreeMap<String, Value>) -> Self {
        if let Some(first) = spans.first_mut() {
            first.label_as(&turn);
        }
        Self { agent_steps: VERSION, turn: Some(turn), spans, journal, ..Self::default() }
    }

    pub fn rest_of_turn(id: String, spans: Vec<SpanUpdate>, journal: BTreeMap<String, Value>) -> Self {
        Self { agent_steps: VERSION, rest_of: Some(id), spans, journal, ..Self::default() }
    }

    /// Those that may hold long lists.
    fn values(&mut self) -> impl Iterator<Item = &mut Value> {
        self.spans.iter_mut().filter_map(|span| span.input.as_mut()).chain(self.journal.values_mut())
    }

    pub fn of_shared(shared: Vec<(String, String, Value)>, pseudonym_keys: Vec<String>) -> Self {
        Self { agent_steps: VERSION, shared, pseudonym_keys, ..Self::default() }
    }

    pub fn of_run(run: (RunRecord, Vec<Attempt>), run_project: Option<String>) -> Self {
        Self { agent_steps: VERSION, run: Some(run), run_project, ..Self::default() }
    }

    /// Whether the readers that made its spans are older than today's.
    pub fn is_of_first_format(&self) -> bool {
        self.agent_steps == 1
    }

    /// Whether it holds only what any sender of traces could have sent.
    pub fn is_plain_trace(&self) -> bool {
        self.agent_steps == 0 && self.is_outside_turn()
    }

    pub fn is_run_alone(&self) -> bool {
        self.run.is_some() && self.turn.is_none() && self.shared.is_empty() && self.pseudonym_keys.is_empty()
    }

    /// Whether it holds nothing that belongs to the server's own agents, or to all projects.
    pub fn is_outside_turn(&self) -> bool {
        self.journal.is_empty()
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
    let mut unfolder = Unfolder::default();
    let mut awaits_more = false;
    let mut unfinished: Option<(String, usize)> = None;
    for (index, line) in lines.into_iter().enumerate() {
        awaits_more = false;
        if !reading.has_room(weight_of(line.as_bytes())) {
            continue;
        }
        let mut record = match serde_json::from_str::<Record>(line) {
            Ok(record) => record,
            Err(error) => {
                reading.skip(format!("record {}: {error}", index + 1));
                continue;
            }
        };
        awaits_more = record.more;
        let turn_id = record.turn.as_ref().map(|turn| &turn.id).or(record.rest_of.as_ref());
        if let Some((id, left)) = unfinished.take()
            && (record.rest_of.as_ref() != Some(&id) || record.lines_left.unwrap_or(0) + 1 != left)
        {
            reading.warn(format!(
                "a line of the turn {} is missing, so some of its steps lack their contents",
                trace::shorten(&id, 80)
            ));
        }
        unfinished = turn_id.cloned().zip(record.lines_left);
        if record.agent_steps > VERSION {
            reading.skip("a newer agent-steps wrote this file; upgrade to read it".into());
        } else if record.spans.iter().any(|span| Some(&span.turn_id) != turn_id) {
            reading.skip(format!("record {}: it holds spans of another turn", index + 1));
        } else if let Some(is_read) = unfold(&mut record, &mut unfolder, reading) {
            if record.agent_steps < VERSION {
                record.spans.iter_mut().for_each(trace::upgrade::exported_span);
            }
            reading.records.extend(is_read.then_some(record));
        } else {
            reading
                .skip(format!("record {}: it repeats part of an earlier line, which is missing or changed", index + 1));
        }
    }
    if awaits_more {
        reading.warn(CUT_EXPORT.into());
    }
}

/// `None` if its long lists cannot be made whole, and false if there is no room for them.
fn unfold(record: &mut Record, unfolder: &mut Unfolder, reading: &mut Reading) -> Option<bool> {
    if !record.follows {
        *unfolder = Unfolder::default();
    }
    let lists = std::mem::take(&mut record.long_lists);
    let mut values: Vec<&mut Value> = record.values().collect();
    // Later lines need all the written items, even if this one is refused.
    let weights: Vec<Option<usize>> = lists.iter().map(|list| unfolder.note(list, &values)).collect();
    if !reading.has_room(weights.into_iter().try_fold(0_usize, |sum, weight| sum.checked_add(weight?))?) {
        return Some(false);
    }
    lists.iter().try_for_each(|list| unfolder.unfold(list, &mut values)).map(|()| true)
}
