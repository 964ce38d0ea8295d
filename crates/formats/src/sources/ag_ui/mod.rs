//! AG-UI events, from a saved stream or a live one. A run is a turn.

mod interrupts;
mod state;
mod thread;

use std::collections::{HashMap, HashSet};

pub use interrupts::resume_entry;
use serde_json::{Value, json};
pub use thread::Thread;
use trace::{Kind, SpanUpdate, Status, TeamRole, Time, Usage, chat};

use super::{
    agno,
    draft::{Drafts, Target},
};
use crate::json::{self, Loose};

/// An attribute of a root that came from a log.
pub const RUN_PRINT: &str = "run_print";
const PREFIXES: [&str; 8] =
    ["RUN_", "TEXT_MESSAGE_", "TOOL_CALL_", "STATE_", "STEP_", "REASONING_", "THINKING_", "SUBAGENT_"];

pub(super) fn is_event(record: &Value) -> bool {
    record["type"].as_str().is_some_and(|kind| PREFIXES.iter().any(|prefix| kind.starts_with(prefix)))
}

pub(super) fn read(events: &[Value]) -> Vec<SpanUpdate> {
    let time = |event: &Value| json::time(&event["timestamp"]).or_else(|| json::time(&event["event"]["created_at"]));
    let mut reader = Reader::default();
    reader.drafts.advance(events.iter().find_map(time));
    for run in events.chunk_by(|_, next| next["type"] != "RUN_STARTED") {
        reader.run_print = print(run);
        for event in run {
            reader.push(event, time(event));
        }
    }
    reader.drafts.into_updates()
}

/// Tells two runs with the same ids apart, and stays the same while a log grows.
fn print(run: &[Value]) -> Option<String> {
    let start = run.first().filter(|first| first["type"] == "RUN_STARTED")?;
    let has_ended = run.iter().any(|event| event["type"] == "RUN_FINISHED" || event["type"] == "RUN_ERROR");
    let telling = match start["input"].present() {
        Some(_) => &run[..1],
        None => has_ended.then_some(run)?,
    };
    Some(blake3::hash(json!(telling).to_string().as_bytes()).to_hex()[..8].into())
}

#[derive(Default)]
pub struct Reader {
    drafts: Drafts,
    target: Option<Target>,
    root: Option<usize>,
    run_print: Option<String>,
    /// By turn id, the print of the first run that had it.
    prints: HashMap<String, String>,
    /// Open steps, innermost last.
    steps: Vec<usize>,
    /// Open messages and reasoning by kind and id. One becomes a span when its first text comes.
    texts: HashMap<(Kind, String), usize>,
    /// The id of the last message, reasoning or call, which later chunks may leave out.
    last_ids: HashMap<Kind, String>,
    /// Calls with no result yet, and their arguments so far.
    calls: HashMap<String, (usize, String)>,
    /// Calls that have their result.
    ended_calls: HashMap<String, usize>,
    /// The messages that have a span. A snapshot repeats them, sometimes under other ids.
    message_spans: Vec<usize>,
    message_ids: HashSet<String>,
    text_followed_calls: bool,
    has_model_calls: bool,
    model_call: Option<usize>,
    state_before: Option<Value>,
    pub state: Option<Value>,
    copied_weight: usize,
}

impl Reader {
    pub fn live(target: Target, state: Value) -> Self {
        let state = state.present().cloned();
        Self { target: Some(target), state_before: state.clone(), state, ..Self::default() }
    }

    pub fn take_changed(&mut self) -> Vec<SpanUpdate> {
        self.drafts.take_changed()
    }

    fn start_run(&mut self, event: &Value) -> usize {
        let has_paused = self.calls.values().any(|&(at, _)| self.drafts.status(at) == Status::Paused);
        let same_thread = |root: &usize| self.drafts.get(*root).conversation_id == event["threadId"].text();
        if let Some(root) = self.root.filter(|root| self.target.is_some() || has_paused && same_thread(root)) {
            return root;
        }
        let (drafts, target, state) = (std::mem::take(&mut self.drafts), self.target.take(), self.state.take());
        let (print, prints) = (self.run_print.take(), std::mem::take(&mut self.prints));
        *self = Self {
            drafts,
            target,
            state,
            prints,
            state_before: self.state_before.take(),
            copied_weight: self.copied_weight,
            ..Self::default()
        };
        let root = if let Some(target) = &self.target {
            let root = self.drafts.root(&target.turn_id, &target.root_id);
            self.drafts.edit(root).started_at = None;
            root
        } else {
            // Clients choose run ids, and may use the same one on every thread.
            let ids = [event["threadId"].text(), event.field(&["runId", "messageId", "toolCallId"]).text()];
            let mut turn_id = ids.map(Option::unwrap_or_default).join(".");
            if let Some(print) = &print
                && self.prints.entry(turn_id.clone()).or_insert(print.clone()) != print
            {
                turn_id = format!("{turn_id}.{print}");
            }
            let root = self.drafts.root(&turn_id, "run");
            let span = self.drafts.edit(root);
            span.attributes = print.map(|print| trace::Object::from_iter([(RUN_PRINT.into(), print.into())]));
            (span.kind, span.name, span.conversation_id) =
                (Some(Kind::Handler), Some("run".into()), event["threadId"].text());
            span.input = chat::last_user_text(&event["input"]["messages"]).map(Into::into);
            self.state = event["input"]["state"].present().cloned();
            self.state_before = self.state.clone();
            root
        };
        *self.root.insert(root)
    }

    pub fn push(&mut self, event: &Value, at: Option<Time>) {
        self.drafts.advance(at);
        let kind = event["type"].as_str().unwrap_or_default();
        let root = self.root.filter(|_| kind != "RUN_STARTED").unwrap_or_else(|| self.start_run(event));
        let subagent = event["subagentRunId"].as_str().and_then(|id| self.drafts.find(root, id));
        let parent = subagent.or(self.steps.last().copied()).unwrap_or(root);
        if kind == "RUN_FINISHED" || kind == "RUN_ERROR" {
            self.take_usage(root, event["usage"].items());
        }
        match kind {
            "RUN_FINISHED" => self.finish(root, event),
            "RUN_ERROR" => self.end_run(root, event, Status::Error),
            "STEP_STARTED" => {
                let name = event["stepName"].as_str().unwrap_or("step");
                self.steps.push(self.drafts.child(parent, None, Kind::Other, name));
            }
            "STEP_FINISHED" => {
                let open = self.steps.iter().rposition(|&at| self.drafts.get(at).name == event["stepName"].text());
                open.into_iter().for_each(|index| self.drafts.end(self.steps.remove(index), Status::Ok, None));
            }
            "SUBAGENT_STARTED" => {
                let call = event["parentToolCallId"].as_str().and_then(|id| self.calls.get(id)).map(|call| call.0);
                let name = event["name"].as_str().unwrap_or("subagent");
                let at = self.drafts.child(call.unwrap_or(root), event["subagentRunId"].as_str(), Kind::Agent, name);
                self.drafts.edit(at).agent = Some(name.into());
                self.drafts.edit(at).role = Some(TeamRole::Member);
                self.drafts.edit(at).task = event["description"].text().or_else(|| Some("Delegated work".into()));
            }
            "SUBAGENT_FINISHED" => subagent.into_iter().for_each(|at| self.drafts.end(at, Status::Ok, None)),
            "SUBAGENT_ERROR" => {
                subagent.into_iter().for_each(|at| self.drafts.end(at, Status::Error, event["message"].text()))
            }
            "STATE_SNAPSHOT" => {
                // A snapshot before any step is the state that the run began with.
                if self.state_before.is_none() && self.last_ids.is_empty() {
                    self.state_before = Some(event["snapshot"].clone());
                }
                self.state = Some(event["snapshot"].clone());
            }
            "STATE_DELTA" => {
                state::patch(self.state.get_or_insert_with(|| json!({})), &event["delta"], &mut self.copied_weight)
            }
            "MESSAGES_SNAPSHOT" => self.take_messages(root, &event["messages"]),
            "RAW" if event["source"] == "agno" => self.agno_event(root, parent, &event["event"]),
            _ if kind.starts_with("TEXT_MESSAGE_") => self.text_event(parent, Kind::Message, event),
            _ if kind.starts_with("REASONING_") || kind.starts_with("THINKING_") => {
                self.text_event(parent, Kind::Reasoning, event)
            }
            _ if kind.starts_with("TOOL_CALL_") => self.call_event(parent, kind, event),
            "RUN_STARTED" => {}
            _ => {
                let name = event.field(&["name", "activityType"]).as_str().unwrap_or(kind);
                let at = self.drafts.child(parent, None, Kind::Other, name);
                let span = self.drafts.edit(at);
                (span.attributes, span.folded) = (event.as_object().cloned(), Some(kind != "CUSTOM"));
                span.output = event.field(&["value", "content"]).present().cloned();
                self.drafts.end(at, Status::Ok, None);
            }
        }
    }

    fn id(&mut self, kind: Kind, given: &Value) -> String {
        let last = self.last_ids.entry(kind).or_default();
        given.text().into_iter().for_each(|id| *last = id);
        last.clone()
    }

    fn text_event(&mut self, parent: usize, kind: Kind, event: &Value) {
        let (previous, name) = (self.last_ids.get(&kind).cloned(), event["type"].as_str().unwrap_or_default());
        let id = self.id(kind, &event["messageId"]);
        let closed = if name.ends_with("_END") {
            Some(id.clone())
        } else {
            previous.filter(|old| name.ends_with("_CHUNK") && *old != id)
        };
        if let Some(at) = closed.and_then(|id| self.texts.remove(&(kind, id))) {
            self.drafts.end(at, Status::Ok, None);
        }
        if let Some(delta) = event["delta"].as_str().filter(|delta| !delta.is_empty()) {
            let name = if kind == Kind::Message { "message" } else { "Thinking" };
            let at = *self.texts.entry((kind, id.clone())).or_insert_with(|| {
                let at = self.drafts.child(parent, None, kind, name);
                self.message_spans.push(at);
                self.message_ids.insert(id);
                at
            });
            self.drafts.append(at, delta);
            self.text_followed_calls |= kind == Kind::Message;
        }
    }

    fn call_event(&mut self, parent: usize, kind: &str, event: &Value) {
        let id = self.id(Kind::Tool, &event["toolCallId"]);
        if kind == "TOOL_CALL_RESULT" {
            return self.take_result(&id, &event["content"]);
        }
        let name = event["toolCallName"].as_str().unwrap_or("tool");
        let is_new = kind == "TOOL_CALL_START" || kind == "TOOL_CALL_CHUNK" && event["toolCallName"].is_string();
        if is_new && !self.calls.contains_key(&id) {
            self.begin_call(parent, &id, name, String::new());
            self.text_followed_calls = false;
        }
        let Some((at, arguments)) = self.calls.get_mut(&id) else { return };
        // A confirmed call is streamed again.
        if kind == "TOOL_CALL_START" && self.drafts.status(*at) == Status::Paused {
            arguments.clear();
            self.drafts.edit(*at).status = Some(Status::Running);
        }
        arguments.push_str(event["delta"].as_str().unwrap_or_default());
        if !arguments.is_empty() && (kind == "TOOL_CALL_END" || arguments.len() < 4_096 && arguments.ends_with('}')) {
            self.drafts.edit(*at).input = Some(json::unpacked(&arguments.as_str().into()));
        }
    }

    fn take_result(&mut self, call_id: &str, content: &Value) {
        let Some((at, arguments)) = self.calls.remove(call_id) else { return };
        let unquoted = content.as_str().and_then(|text| serde_json::from_str::<String>(text).ok()).map(Value::from);
        let span = self.drafts.edit(at);
        span.output = Some(json::unpacked(unquoted.as_ref().unwrap_or(content)));
        span.input = (!arguments.is_empty()).then(|| json::unpacked(&arguments.into())).or(span.input.take());
        self.drafts.end(at, Status::Ok, None);
        self.ended_calls.insert(call_id.into(), at);
    }

    fn begin_call(&mut self, parent: usize, id: &str, name: &str, arguments: String) {
        let at = self.drafts.child(parent, None, Kind::Tool, name);
        let span = self.drafts.edit(at);
        span.attributes = json!({"tool_call_id": id}).as_object().cloned();
        if !arguments.is_empty() {
            span.input = Some(json::unpacked(&arguments.as_str().into()));
        }
        self.calls.insert(id.into(), (at, arguments));
    }

    fn fail_call(&mut self, call_id: &str, error: Option<String>) {
        if let Some(&at) = self.ended_calls.get(call_id) {
            let span = self.drafts.edit(at);
            span.status = Some(Status::Error);
            span.error = error;
        }
    }

    /// What follows the user's last message is this run's, and some agents tell of it in no other way.
    fn take_messages(&mut self, root: usize, messages: &Value) {
        let all = messages.items();
        let start = all.iter().rposition(|message| message["role"] == "user").map_or(0, |at| at + 1);
        for message in &all[start..] {
            if message["role"] == "assistant" {
                self.take_reply(root, message);
            } else if let Some(call_id) = message["toolCallId"].as_str() {
                self.take_result(call_id, &message["content"]);
                if let Some(error) = message["error"].text() {
                    self.fail_call(call_id, Some(error));
                }
            }
        }
        if let Some(text) = chat::last_user_text(messages).filter(|_| self.target.is_none()) {
            self.drafts.edit(root).input = Some(text.into());
        }
    }

    fn take_reply(&mut self, root: usize, message: &Value) {
        let text = Value::from(chat::text(message));
        let is_shown = self.message_spans.iter().any(|&at| self.drafts.get(at).output.as_ref() == Some(&text));
        if text != "" && !is_shown && self.message_ids.insert(message["id"].text().unwrap_or_default()) {
            let at = self.drafts.child(root, None, Kind::Message, "message");
            self.drafts.edit(at).output = Some(text);
            self.drafts.end(at, Status::Ok, None);
            self.message_spans.push(at);
            self.text_followed_calls = true;
        }
        for call in message["toolCalls"].items() {
            let id = call["id"].text().unwrap_or_default();
            if !self.calls.contains_key(&id) && !self.ended_calls.contains_key(&id) {
                let function = &call["function"];
                let name = function["name"].as_str().unwrap_or("tool");
                self.begin_call(root, &id, name, function["arguments"].text().unwrap_or_default());
                self.text_followed_calls = false;
            }
        }
    }

    /// AgentOS sends what AG-UI has no event for as its own events.
    fn agno_event(&mut self, root: usize, parent: usize, event: &Value) {
        let agent = event.field(&["agent_name", "team_name"]).text();
        match agno::event_name(event) {
            "RunStarted" if agno::is_top_level(event) && self.target.is_none() => {
                let span = self.drafts.edit(root);
                (span.name, span.agent) = (agent.clone().or(span.name.take()), agent);
            }
            "ModelRequestStarted" => {
                let at = self.drafts.child(parent, None, Kind::Llm, event["model"].as_str().unwrap_or("model"));
                (self.drafts.edit(at).model, self.drafts.edit(at).agent) = (event["model"].text(), agent);
                self.model_call = Some(at);
                self.has_model_calls = true;
            }
            "ModelRequestCompleted" => {
                if let Some(at) = self.model_call.take() {
                    self.drafts.edit(at).usage = Some(agno::usage(event));
                    self.drafts.edit(at).ttft_ms = event["time_to_first_token"].number().map(|seconds| seconds * 1e3);
                    self.drafts.end(at, Status::Ok, None);
                }
            }
            "ToolCallError" => {
                self.fail_call(event["tool"]["tool_call_id"].as_str().unwrap_or_default(), event["error"].text());
            }
            _ => {}
        }
    }

    /// Each entry is for one model, and is priced by it. A run that pauses has a list for each of its legs.
    fn take_usage(&mut self, root: usize, entries: &[Value]) {
        // Model calls that were reported one by one have been counted.
        if self.has_model_calls {
            return;
        }
        for entry in entries {
            let at = self.drafts.child(root, None, Kind::Other, "usage");
            let span = self.drafts.edit(at);
            span.folded = Some(true);
            span.model = entry["model"].text();
            span.usage = Some(Usage {
                input_tokens: entry["inputTokens"].count(),
                output_tokens: entry["outputTokens"].count(),
                cached_tokens: entry["cachedInputTokens"].count(),
                cache_write_tokens: entry["cacheWriteInputTokens"].count(),
                reasoning_tokens: entry["reasoningTokens"].count(),
            });
            self.drafts.end(at, Status::Ok, None);
        }
    }

    fn finish(&mut self, root: usize, event: &Value) {
        let outcome = event["outcome"]["type"].as_str().or(event["outcome"].as_str());
        let interrupts = event["outcome"].get("interrupts").unwrap_or(&event["interrupts"]).items();
        let mut waiting = Vec::new();
        for interrupt in interrupts {
            let call_id = interrupt.field(&["toolCallId", "id"]).text().unwrap_or_default();
            let name = interrupt["reason"].as_str().unwrap_or("interrupt");
            let asked = || (self.drafts.child(root, None, Kind::Tool, name), String::new());
            let at = self.calls.entry(call_id.clone()).or_insert_with(asked).0;
            let span = self.drafts.edit(at);
            span.attributes = json!({"tool_call_id": call_id, "interrupt_id": interrupt["id"]}).as_object().cloned();
            span.thought = interrupt["message"].text();
            span.pause = Some(Box::new(interrupts::pause(&interrupt["responseSchema"])));
            waiting.push(at);
        }
        // AgentOS pauses by ending the run on a call that has no result.
        if outcome.is_none() && !self.text_followed_calls {
            waiting
                .extend(self.calls.values().map(|call| call.0).filter(|&at| self.drafts.status(at) == Status::Running));
        }
        for id in event["outcome"]["pendingToolCallIds"].items().iter().filter_map(Value::as_str) {
            if let Some(&(at, _)) = self.calls.get(id) {
                self.drafts.end(at, Status::Incomplete, Some("The agent left this call for its client to run.".into()));
            }
        }
        if waiting.is_empty() {
            self.drafts.edit(root).output = event["result"].present().cloned();
            return self.end_run(
                root,
                event,
                if outcome == Some("cancelled") { Status::Cancelled } else { Status::Ok },
            );
        }
        for at in self.drafts.unfinished(root).into_iter().filter(|&at| at != root) {
            if waiting.contains(&at) {
                let span = self.drafts.edit(at);
                span.status = Some(Status::Paused);
                span.pause.get_or_insert_with(|| Box::new(interrupts::pause(&Value::Null)));
            } else {
                self.drafts.end(at, Status::Ok, None);
            }
        }
    }

    fn end_run(&mut self, root: usize, event: &Value, status: Status) {
        if let Some(state) = self.state.as_mut().and_then(Value::as_object_mut) {
            agno::drop_own_keys(state);
        }
        let is_empty = |state: &Option<Value>| state.as_ref().is_none_or(|state| *state == json!({}));
        if self.state != self.state_before && !(is_empty(&self.state) && is_empty(&self.state_before)) {
            let at = self.drafts.child(root, None, Kind::State, "conversation");
            let span = self.drafts.edit(at);
            (span.input, span.output) = (self.state_before.take(), self.state.clone());
            self.drafts.end(at, Status::Ok, None);
        }
        for at in self.drafts.unfinished(root) {
            let is_cause = at == root || Some(at) == self.model_call;
            let status = match (self.drafts.status(at), status) {
                (Status::Paused, _) if self.drafts.get(at).input.is_some() => Status::Cancelled,
                (_, Status::Error) if !is_cause => Status::Incomplete,
                _ => status,
            };
            self.drafts.end(at, status, event["message"].text().filter(|_| is_cause));
        }
        self.last_ids.clear();
    }
}
