//! Answers a run's model calls and tool calls from a recording.

use std::collections::HashSet;

use formats::{
    rules::unmask::shows,
    traffic::{Miss, RecordedRequest, Recordings},
};
use parking_lot::Mutex;
use serde_json::Value;
use tokio_util::sync::CancellationToken;
use trace::{
    message::{Message, Role},
    text_of,
};

use super::{
    recorded::{RecordedModelCall, result_value},
    rewrite::Rewrite,
};
use crate::journal::ToolCallRecord;

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Fork,
    /// Of a turn from an imported file, whose calls nobody here has chosen to let run.
    ImportedFork,
    Test {
        is_offline: bool,
        has_real_tools: bool,
    },
}

pub struct PlayedReply {
    pub recorded: RecordedModelCall,
    /// It comes before a fork's step. In a test all do.
    pub is_reused: bool,
    /// It was made within a wrapped function, which will not run.
    pub may_be_skipped: bool,
}

pub struct PlayedTool {
    pub call: ToolCallRecord,
    /// It comes before a fork's step. In a test all do.
    pub is_reused: bool,
    /// A fork gave it this result.
    pub is_edited: bool,
}

#[derive(Default)]
struct Progress {
    recordings: Recordings,
    used_tools: HashSet<usize>,
    has_passed_step: bool,
    miss: Option<Miss>,
    notes: Vec<String>,
    failures: Vec<String>,
}

pub struct Playback {
    pub purpose: Purpose,
    pub rewrite: Rewrite,
    /// Cancelled at the first miss.
    pub missed: CancellationToken,
    replies: Vec<PlayedReply>,
    tools: Vec<PlayedTool>,
    progress: Mutex<Progress>,
}

fn newest_results(messages: &[Message]) -> impl Iterator<Item = &str> {
    let newest = messages.iter().rev().take_while(|message| message.role != Role::Assistant);
    newest.flat_map(Message::results).map(|result| result.text.as_str())
}

impl Playback {
    pub fn new(purpose: Purpose, replies: Vec<PlayedReply>, tools: Vec<PlayedTool>, rewrite: Rewrite) -> Self {
        let request = |PlayedReply { recorded, .. }: &PlayedReply| {
            let mut request = RecordedRequest::of(recorded.asked_model.as_deref(), &recorded.request);
            request.real_print.clone_from(&recorded.call.request_print);
            request
        };
        let progress =
            Progress { recordings: Recordings::new(replies.iter().map(request).collect()), ..Progress::default() };
        Self { purpose, rewrite, missed: CancellationToken::new(), replies, tools, progress: Mutex::new(progress) }
    }

    pub fn is_test(&self) -> bool {
        matches!(self.purpose, Purpose::Test { .. })
    }

    pub fn has_real_tools(&self) -> bool {
        matches!(self.purpose, Purpose::Test { has_real_tools: true, .. })
    }

    fn awaited_replies(&self, progress: &Progress) -> usize {
        let unused = progress.recordings.unused().map(|at| &self.replies[at]);
        unused.filter(|reply| reply.is_reused && !reply.may_be_skipped).count()
    }

    /// The recorded reply, with a warning if it is an inexact match. `None` means that the model is to be asked.
    pub fn reply_to(&self, live: &RecordedRequest) -> Result<Option<(&RecordedModelCall, Option<String>)>, Miss> {
        let progress = &mut *self.progress.lock();
        if let Some(miss) = &progress.miss {
            return Err(miss.clone());
        }
        if matches!(self.purpose, Purpose::Test { is_offline: false, .. }) {
            return Ok(None);
        }
        match progress.recordings.take(live) {
            Ok(found) if self.replies[found.position].is_reused => {
                Ok(Some((&self.replies[found.position].recorded, found.warning)))
            }
            Err(miss) if self.is_test() || self.awaited_replies(progress) > 0 && !self.follows_step(progress, live) => {
                progress.miss = Some(miss.clone());
                self.missed.cancel();
                Err(miss)
            }
            _ => {
                progress.has_passed_step = true;
                Ok(None)
            }
        }
    }

    /// Work that ran beside the fork's step may still be waiting for its recordings.
    fn follows_step(&self, progress: &Progress, live: &RecordedRequest) -> bool {
        let awaited = progress.recordings.unused().filter(|&at| self.replies[at].is_reused);
        progress.has_passed_step && !awaited.into_iter().any(|at| progress.recordings.begins_like(at, live))
    }

    pub fn miss(&self) -> Option<Miss> {
        self.progress.lock().miss.clone()
    }

    /// Whether a fork's program left out model calls that came before the step.
    pub fn fell_short(&self) -> bool {
        !self.is_test() && self.awaited_replies(&self.progress.lock()) > 0
    }

    /// Takes the first unused recording of this very call. A test may use one again.
    pub fn take_tool(&self, name: &str, arguments: &Value) -> Option<usize> {
        let used = &mut self.progress.lock().used_tools;
        let is_same =
            |&at: &usize| self.tools[at].call.name == name && shows(&self.tools[at].call.arguments, arguments);
        let mut same = (0..self.tools.len()).filter(is_same);
        let found = same.clone().find(|at| !used.contains(at)).or_else(|| same.next_back().filter(|_| self.is_test()));
        used.extend(found);
        found
    }

    pub fn tool(&self, position: usize) -> &PlayedTool {
        &self.tools[position]
    }

    /// A result as the model was sent it, to the byte. Providers bind their caches and their signed thinking to that.
    pub fn text_of_result(&self, result: &Value) -> String {
        let requests = self.replies.iter().map(|reply| &reply.recorded.request);
        let mut sent = requests.flat_map(|request| newest_results(&request.messages));
        let exact = sent.find(|text| !result.is_string() && result_value(text) == *result);
        exact.map_or_else(|| text_of(result).into_owned(), Into::into)
    }

    pub fn is_offline(&self) -> bool {
        matches!(self.purpose, Purpose::Test { is_offline: true, .. })
    }

    /// Whether some call must be kept from the program, or changed, as it was when it was recorded.
    pub fn steps_in(&self) -> bool {
        let was_decided = |tool: &PlayedTool| {
            let outcome = &tool.call.outcome;
            tool.is_reused && (outcome.rejected || outcome.is_given || outcome.edited_arguments.is_some())
        };
        self.purpose == Purpose::ImportedFork || self.tools.iter().any(was_decided)
    }

    pub fn note(&self, note: String) {
        let notes = &mut self.progress.lock().notes;
        if !notes.contains(&note) {
            notes.push(note);
        }
    }

    /// Fails a test, whatever the program makes of the error that it gets.
    pub fn fail(&self, failure: String) {
        self.progress.lock().failures.push(failure);
    }

    pub fn failures(&self) -> Vec<String> {
        let progress = self.progress.lock();
        progress.miss.iter().map(ToString::to_string).chain(progress.failures.iter().cloned()).collect()
    }

    /// What a reader of a test's report should know.
    pub fn notes(&self) -> Vec<String> {
        self.progress.lock().notes.clone()
    }
}
