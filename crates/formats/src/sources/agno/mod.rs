//! Agno's run events, from a log or a live stream. A top-level run is a turn; members and steps nest in it.

mod requirements;
mod timing;
mod tools;
mod unstreamed;
mod workflow;

use std::collections::HashMap;

pub use requirements::{Answer, Undeliverable, answer_requirement, answer_tool, waiting_arguments};
use serde_json::Value;
use trace::{Kind, Object, SpanUpdate, Status, Time, Usage, text_of};

use super::draft::{Drafts, Target};
use crate::json::{self, Loose};

/// An audit log wraps each event in a record with a finer time.
fn unwrapped(record: &Value) -> &Value {
    record.get("data").filter(|data| data.is_object()).unwrap_or(record)
}

pub(super) fn is_event(record: &Value) -> bool {
    unwrapped(record)["event"].is_string() && unwrapped(record)["run_id"].is_string()
}

/// A team leader sends an agent's events with a prefix.
pub fn event_name(event: &Value) -> &str {
    let name = event["event"].as_str().unwrap_or_default();
    name.strip_prefix("Team").unwrap_or(name)
}

pub fn is_top_level(event: &Value) -> bool {
    let parent = event.field(&["parent_run_id", "workflow_run_id"]);
    parent.is_null() || *parent == event["run_id"]
}

/// Agno keeps these in the session's state for itself.
pub(super) fn drop_own_keys(state: &mut Object) {
    state.retain(|key, _| !["current_session_id", "current_run_id", "current_user_id"].contains(&key.as_str()));
}

/// An attribute of a root whose log begins after a pause.
pub const CONTINUED: &str = "continued";

/// Agno passes each provider's counts on as they are: Anthropic's input lacks the cache, and Google's output the thinking.
pub(super) fn usage(event: &Value) -> Usage {
    let usage = Usage {
        input_tokens: event["input_tokens"].count(),
        output_tokens: event["output_tokens"].count(),
        cached_tokens: event["cache_read_tokens"].count(),
        cache_write_tokens: event["cache_write_tokens"].count(),
        reasoning_tokens: event["reasoning_tokens"].count(),
    };
    let lower = |names: &[&str]| event.field(names).as_str().unwrap_or_default().to_lowercase();
    let (provider, model) = (lower(&["model_provider", "provider"]), lower(&["model", "id"]));
    let is_served_by = |names: &[&str]| provider.is_empty() || names.iter().any(|name| provider.contains(name));
    if model.contains("claude") && is_served_by(&["anthropic", "bedrock", "vertex", "foundry"]) {
        usage.with_cache_added()
    } else if model.contains("gemini") && is_served_by(&["google", "vertex"]) {
        usage.with_reasoning_added()
    } else {
        usage
    }
}

pub(super) fn read(records: &[Value]) -> Vec<SpanUpdate> {
    let events: Vec<&Value> = records.iter().map(unwrapped).collect();
    let mut reader = Reader::default();
    for ((record, event), estimate) in records.iter().zip(&events).zip(timing::estimate(&events)) {
        let mut at = json::time(&record["timestamp"]);
        // An audit log is in local time with no zone, which the event's own coarse time gives away.
        if let Some((local, coarse)) =
            at.zip(json::time(&event["created_at"])).filter(|_| !has_zone(&record["timestamp"]))
        {
            const QUARTER_HOUR_MS: f64 = 900_000.0;
            at = Some(local.plus_ms(((coarse.millis() - local.millis()) / QUARTER_HOUR_MS).round() * QUARTER_HOUR_MS));
        }
        reader.push(event, at.or(estimate));
        if let Some((message, run)) =
            record["input"].text().zip(event["run_id"].as_str().and_then(|id| reader.runs.get(id)))
        {
            reader.drafts.edit(run.span).input = Some(message.into());
        }
    }
    reader.drafts.into_updates()
}

fn has_zone(timestamp: &Value) -> bool {
    timestamp.as_str().is_none_or(|text| text.parse::<Time>().is_ok())
}

#[derive(Default)]
struct Run {
    span: usize,
    model_call: Option<usize>,
    message: Option<usize>,
    thinking: Option<usize>,
    /// The last think or analyze call, which a reasoning step repeats.
    reasoning: Option<usize>,
    /// Delegations that no member has taken up yet.
    delegations: Vec<usize>,
    /// Delegations that have ended, by the member's run id.
    delegated: HashMap<String, usize>,
    paused: Vec<usize>,
    /// The model calls that have their usage.
    calls: Vec<usize>,
    /// A member whose events the team keeps to itself.
    is_silent: bool,
    hook: Option<usize>,
    steps: Vec<usize>,
    /// A workflow's pause.
    waiting: Option<usize>,
}

#[derive(Default)]
pub struct Reader {
    drafts: Drafts,
    runs: HashMap<String, Run>,
    target: Option<Target>,
    /// The last state seen in each session.
    states: HashMap<String, Value>,
}

impl Reader {
    pub fn live(target: Target, session_id: &str, state: Value) -> Self {
        Self { target: Some(target), states: [(session_id.to_owned(), state)].into(), ..Self::default() }
    }

    pub fn take_changed(&mut self) -> Vec<SpanUpdate> {
        self.drafts.take_changed()
    }

    pub fn state(&self, session_id: &str) -> Value {
        self.states.get(session_id).cloned().unwrap_or_default()
    }

    pub fn push(&mut self, event: &Value, at: Option<Time>) {
        let Some(run_id) = event["run_id"].text() else { return };
        self.drafts.advance(at);
        self.meet(&run_id, event);
        match event_name(event) {
            "RunCompleted" => self.add_silent_members(event),
            "RunPaused" => self.add_paused_members(event),
            _ => {}
        }
        let Some(mut run) = self.runs.remove(&run_id) else { return };
        self.apply(&mut run, event);
        self.runs.insert(run_id, run);
    }

    /// Starts a run that is new, and says whether it was.
    fn meet(&mut self, run_id: &str, event: &Value) -> bool {
        let is_new = !self.runs.contains_key(run_id);
        if is_new {
            let run = self.start_run(run_id, event);
            self.runs.insert(run_id.into(), run);
        }
        is_new
    }

    fn start_run(&mut self, run_id: &str, event: &Value) -> Run {
        let agent = event.field(&["agent_name", "agent_id", "team_name", "team_id"]).text();
        let name =
            agent.clone().or(event.field(&["workflow_name", "workflow_id"]).text()).unwrap_or_else(|| "run".into());
        let parent = event.field(&["parent_run_id", "workflow_run_id"]).as_str().and_then(|id| self.runs.get_mut(id));
        let span = if let Some(parent) = parent {
            let member_id = event.field(&["agent_id", "team_id"]);
            let arguments = |at: usize| self.drafts.get(at).input.as_ref().unwrap_or(&Value::Null);
            let named = parent.delegations.iter().position(|&at| arguments(at)["member_id"] == *member_id);
            let ended = parent.delegated.get(run_id).copied();
            let delegation = ended
                .or_else(|| named.map(|index| parent.delegations.remove(index)))
                .or(parent.delegations.first().copied());
            let task = delegation.and_then(|at| arguments(at).field(&["task", "task_description"]).text());
            let step = event["step_id"].as_str().and_then(|id| self.drafts.repeats(parent.span, id).last().copied());
            let span = self.drafts.child(delegation.or(step).unwrap_or(parent.span), Some(run_id), Kind::Agent, &name);
            self.drafts.edit(span).role = task.as_ref().map(|_| trace::TeamRole::Member);
            self.drafts.edit(span).task = task;
            span
        } else if let Some(target) = &self.target {
            let root = self.drafts.root(&target.turn_id, &target.root_id);
            self.drafts.edit(root).started_at = None;
            root
        } else {
            let root = self.drafts.root(run_id, run_id);
            let span = self.drafts.edit(root);
            (span.kind, span.name) = (Some(if agent.is_some() { Kind::Agent } else { Kind::Handler }), Some(name));
            (span.conversation_id, span.user_id) = (event["session_id"].text(), event["user_id"].text());
            if event_name(event) == "RunContinued" {
                span.attributes = Some(trace::Object::from_iter([(CONTINUED.into(), true.into())]));
                self.drafts.number_apart(run_id, &blake3::hash(event.to_string().as_bytes()).to_hex()[..8]);
            }
            root
        };
        self.drafts.edit(span).agent = agent;
        Run { span, ..Run::default() }
    }

    fn close_texts(&mut self, run: &mut Run) {
        for text in [run.thinking.take(), run.message.take()].into_iter().flatten() {
            self.drafts.end(text, Status::Ok, None);
        }
    }

    /// A call that is tried again gets no event for its failure.
    fn fail_open_call(&mut self, run: &mut Run) {
        let Some(call) = run.model_call.take() else { return };
        for text in [run.thinking.take(), run.message.take()].into_iter().flatten() {
            self.drafts.end(text, Status::Incomplete, None);
        }
        self.drafts.end(call, Status::Error, Some("The call failed, and Agno tried again.".into()));
    }

    fn apply(&mut self, run: &mut Run, event: &Value) {
        let error =
            || event.field(&["error", "content", "error_type"]).present().map(|error| text_of(error).into_owned());
        match event_name(event) {
            "RunStarted" => self.fail_open_call(run),
            "ModelRequestStarted" => {
                self.fail_open_call(run);
                self.close_texts(run);
                self.reject_paused(run);
                let model = event["model"].text();
                let call = self.drafts.child(run.span, None, Kind::Llm, model.as_deref().unwrap_or("model"));
                self.drafts.edit(call).model = model;
                run.model_call = Some(call);
            }
            "ModelRequestCompleted" => {
                let text = run.message.and_then(|at| self.drafts.get(at).output.clone());
                self.close_texts(run);
                let call =
                    run.model_call.take().unwrap_or_else(|| self.drafts.child(run.span, None, Kind::Llm, "model"));
                let span = self.drafts.edit(call);
                (span.usage, span.output) = (Some(usage(event)), text);
                span.model = event["model"].text().or(span.model.take());
                span.ttft_ms = event["time_to_first_token"].number().map(|seconds| seconds * 1e3);
                self.drafts.end(call, Status::Ok, None);
                run.calls.push(call);
            }
            "RunContent" | "ReasoningContentDelta" => self.add_text(run, event),
            "RunContentCompleted" => self.close_texts(run),
            "ToolCallStarted" | "ToolCallCompleted" | "ToolCallError" => {
                self.close_texts(run);
                self.tool_event(run, event);
            }
            "ReasoningStep" => self.reasoning_step(run, &event["content"]),
            "RunPaused" => {
                self.close_texts(run);
                self.pause(run, event);
            }
            "PreHookStarted" | "PostHookStarted" | "StepStarted" => self.start_part(run, event),
            name @ ("PreHookCompleted" | "PostHookCompleted" | "StepCompleted" | "StepError") => {
                if let Some(&part) = self.drafts.repeats(run.span, &part_id(event)).last() {
                    let error = event["step_response"]["error"].text().or(error().filter(|_| name == "StepError"));
                    let failed = name == "StepError" || error.is_some();
                    self.drafts.edit(part).output = event["content"].present().cloned();
                    self.drafts.end(part, if failed { Status::Error } else { Status::Ok }, error);
                }
            }
            "StepPaused" | "StepOutputReview" | "RouterPaused" | "ConditionPaused" | "WorkflowPaused" => {
                self.fail_steps(run, event["step_results"].items());
                self.pause_workflow(run, event);
            }
            "StepContinued" => self.resume_workflow(run),
            "RunCompleted" | "WorkflowCompleted" => self.complete(run, event),
            "RunError" | "WorkflowError" => self.end_run(run, Status::Error, error()),
            "RunCancelled" | "WorkflowCancelled" => self.end_run(run, Status::Cancelled, event["reason"].text()),
            "WorkflowStarted"
            | "RunContinued"
            | "ReasoningStarted"
            | "ReasoningCompleted"
            | "RunIntermediateContent" => {}
            other => {
                self.fail_steps(run, event["step_results"].items());
                self.fail_unnamed_step(run, &event["step_output"]);
                let unknown = self.drafts.child(run.span, None, Kind::Other, other);
                let span = self.drafts.edit(unknown);
                (span.attributes, span.folded) = (event.as_object().cloned(), Some(other != "CustomEvent"));
                self.drafts.end(unknown, Status::Ok, None);
            }
        }
    }

    fn add_text(&mut self, run: &mut Run, event: &Value) {
        if let Some(delta) = event["reasoning_content"].text() {
            let span =
                *run.thinking.get_or_insert_with(|| self.drafts.child(run.span, None, Kind::Reasoning, "Thinking"));
            self.drafts.append(span, &delta);
        }
        if let Some(delta) = event["content"].present().map(text_of).filter(|delta| !delta.is_empty()) {
            run.thinking.take().into_iter().for_each(|thinking| self.drafts.end(thinking, Status::Ok, None));
            let span = *run.message.get_or_insert_with(|| self.drafts.child(run.span, None, Kind::Message, "message"));
            self.drafts.append(span, &delta);
        }
    }

    fn start_part(&mut self, run: &mut Run, event: &Value) {
        self.resume_workflow(run);
        let name =
            event.field(&["pre_hook_name", "post_hook_name", "step_name"]).text().unwrap_or_else(|| "step".into());
        // A loop runs the same step again.
        let id = part_id(event);
        let open =
            self.drafts.repeats(run.span, &id).last().copied().filter(|&at| !self.drafts.status(at).is_finished());
        let part = open.unwrap_or_else(|| self.drafts.repeat(run.span, &id, Kind::Other, &name));
        let is_step = event_name(event) == "StepStarted";
        self.drafts.edit(part).note = Some(if is_step { "workflow step" } else { "hook" }.into());
        if is_step {
            run.steps.push(part);
        } else {
            run.hook = Some(part);
        }
        if let Some(message) = event["run_input"]["input_content"].present() {
            self.drafts.edit(run.span).input = Some(message.clone());
        }
    }

    fn complete(&mut self, run: &mut Run, event: &Value) {
        let session = event["session_id"].text().unwrap_or_default();
        if let Some(mut state) = event["session_state"].as_object().filter(|_| is_top_level(event)).cloned() {
            drop_own_keys(&mut state);
            let before = self.states.insert(session, state.clone().into()).filter(Value::is_object);
            if before.as_ref().and_then(Value::as_object).map_or(!state.is_empty(), |before| *before != state) {
                let change = self.drafts.child(run.span, None, Kind::State, "conversation");
                (self.drafts.edit(change).input, self.drafts.edit(change).output) = (before, Some(state.into()));
                self.drafts.end(change, Status::Ok, None);
            }
        }
        self.fail_steps(run, event["step_results"].items());
        // A cancelled run is completed too, with a notice in place of an answer.
        if !self.drafts.status(run.span).is_finished() {
            self.add_unstreamed_calls(run, event);
            let span = self.drafts.edit(run.span);
            span.output = event["content"].present().map(|content| text_of(content).into_owned().into());
            (span.usage, span.cost_usd) = (Some(usage(&event["metrics"])), event["metrics"]["cost"].number());
            span.model = event["metrics"]["details"]["model"][0]["id"].text();
            if let Some(message) = event["step_executor_runs"][0]["input"]["input_content"].text() {
                span.input.get_or_insert(message.into());
            }
        }
        self.end_run(run, Status::Ok, None);
    }

    fn end_run(&mut self, run: &mut Run, status: Status, error: Option<String>) {
        self.reject_paused(run);
        self.resume_workflow(run);
        // A guardrail blocks by raising in its hook.
        run.hook.take().into_iter().for_each(|hook| self.drafts.end(hook, status, error.clone()));
        for open in [run.thinking.take(), run.message.take()].into_iter().flatten() {
            self.drafts.end(open, if status == Status::Error { Status::Incomplete } else { status }, None);
        }
        run.model_call.take().into_iter().for_each(|call| self.drafts.end(call, status, error.clone()));
        if self.drafts.get(run.span).parent_id.is_none() {
            for open in self.drafts.unfinished(run.span).into_iter().filter(|&at| at != run.span) {
                self.drafts.end(open, if status == Status::Cancelled { status } else { Status::Incomplete }, None);
            }
        }
        self.drafts.end(run.span, status, error);
    }
}

fn part_id(event: &Value) -> String {
    let hook = event.field(&["pre_hook_name", "post_hook_name"]).text();
    let hook = hook.map(|name| format!("{}.{name}", text_of(&event["run_id"])));
    // Inside a Parallel, only the response has the step's id.
    let step = event["step_id"].text().or(event["step_response"]["step_id"].text());
    hook.or(step).or(event["step_name"].text()).unwrap_or_else(|| "step".into())
}
