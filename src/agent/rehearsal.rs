//! How the tools of a saved test answer.

use std::collections::HashSet;

use formats::rules::unmask::{holds_mask, shows};
use parking_lot::Mutex;
use serde_json::Value;
use trace::shorten;

use crate::journal::{Outcome, ToolCallRecord};

pub struct Recording {
    pub call: ToolCallRecord,
    /// A person rejected the call or gave its result, so it never runs.
    pub is_pinned: bool,
}

#[derive(Clone, Default)]
pub enum RealTools {
    #[default]
    None,
    /// All that need no approval, and those that do and are named here.
    Approving(Vec<String>),
}

pub(super) struct Tool<'a> {
    pub name: &'a str,
    pub needs_approval: bool,
    pub would_get_mask: bool,
}

/// What is to become of a call.
#[expect(clippy::large_enum_variant, reason = "it is made once for a call, and never kept")]
pub(super) enum Course {
    Settled(Outcome),
    Run(Value),
}

#[derive(Default)]
struct Log {
    used: HashSet<usize>,
    notes: Vec<String>,
}

pub struct Rehearsal {
    recordings: Vec<Recording>,
    real_tools: RealTools,
    log: Mutex<Log>,
}

fn brief(arguments: &Value) -> String {
    shorten(&arguments.to_string(), 200)
}

impl Rehearsal {
    pub fn new(recordings: Vec<Recording>, real_tools: RealTools) -> Self {
        Self { recordings, real_tools, log: Mutex::default() }
    }

    /// What a reader of the report should know about how the tools answered.
    pub fn notes(&self) -> Vec<String> {
        self.log.lock().notes.clone()
    }

    /// Whether tools really run, and this one has not been approved for that.
    pub(super) fn withholds(&self, name: &str) -> bool {
        matches!(&self.real_tools, RealTools::Approving(approved) if approved.iter().all(|it| it != name))
    }

    pub(super) fn course(&self, tool: Tool<'_>, arguments: &Value) -> Course {
        let mut log = self.log.lock();
        let name = tool.name;
        let found = self.find(name, arguments, &log.used);
        log.used.extend(found);
        let recording = found.map(|index| &self.recordings[index]);
        let exact = recording.filter(|recording| shows(&recording.call.arguments, arguments));
        if let RealTools::Approving(approved) = &self.real_tools {
            let edited = exact.and_then(|recording| recording.call.outcome.edited_arguments.as_ref());
            let held_back = if recording.is_some_and(|recording| recording.is_pinned) {
                "a person gave its outcome".into()
            } else if tool.needs_approval && !approved.iter().any(|it| it == name) {
                format!("it needs approval; pass --approve {name} to run it")
            } else if tool.would_get_mask || edited.is_some_and(holds_mask) {
                "it would be sent a mask".into()
            } else {
                return Course::Run(edited.unwrap_or(arguments).clone());
            };
            log.notes.push(format!("{name} did not really run, since {held_back}"));
        }
        let Some(Recording { call, .. }) = recording else {
            return Course::Settled(Outcome::failed(format!(
                "The test has no recorded result for {name} {}.",
                brief(arguments)
            )));
        };
        if exact.is_none() {
            let [asked, recorded] = [arguments, &call.arguments].map(brief);
            log.notes
                .push(format!("{name} {asked} was not recorded, and got the result that was recorded for {recorded}"));
        }
        Course::Settled(call.outcome.clone())
    }

    /// The recorded call with these arguments, or else the next one of this tool.
    fn find(&self, name: &str, arguments: &Value, used: &HashSet<usize>) -> Option<usize> {
        let of_tool = || (0..self.recordings.len()).filter(|&index| self.recordings[index].call.name == name);
        let unused = || of_tool().filter(|index| !used.contains(index));
        let is_same = |&index: &usize| shows(&self.recordings[index].call.arguments, arguments);
        unused().find(is_same).or_else(|| of_tool().find(is_same)).or_else(|| unused().next())
    }
}
