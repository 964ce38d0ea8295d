//! An AG-UI agent, whose client keeps the thread and the state, and sends both with every request.

use formats::sources::ag_ui::{Reader, Thread, resume_entry};
use reqwest::RequestBuilder;
use serde_json::{Value, json};
use trace::{SpanUpdate, Time, Verdict, message::Role, text_of};

use super::dialogue::{Answered, Dialogue, target};
use crate::{
    agent::run::{Run, Stop},
    config::Endpoint,
    http,
    journal::Context,
};

pub struct AgUi<'a> {
    run: &'a Run,
    endpoint: &'a Endpoint,
    reader: Reader,
    thread: Thread,
    answers: Vec<Answered>,
}

/// Where another kind of agent answered last, only what was said is known.
fn thread_so_far(run: &Run) -> Vec<Value> {
    if !run.before.thread.is_empty() {
        return run.before.thread.clone();
    }
    let history = run.before.history.iter();
    let spoken =
        history.filter(|message| matches!(message.role, Role::User | Role::Assistant) && !message.text().is_empty());
    let id = |index: usize| format!("{}-{index}", run.request.conversation_id);
    spoken
        .enumerate()
        .map(|(index, message)| json!({"id": id(index), "role": message.role, "content": message.text()}))
        .collect()
}

impl<'a> AgUi<'a> {
    pub fn new(run: &'a Run, endpoint: &'a Endpoint) -> Self {
        let mut messages = thread_so_far(run);
        messages.push(json!({"id": run.turn_id, "role": "user", "content": run.request.user_text()}));
        // The earlier messages keep their ids even if this turn fails.
        run.state().after.thread.clone_from(&messages);
        let reader = Reader::live(target(run), run.before.state.conversation.clone().into());
        Self { run, endpoint, reader, thread: Thread::new(messages), answers: Vec::new() }
    }
}

impl Dialogue for AgUi<'_> {
    fn push(&mut self, event: &Value, at: Time) {
        self.reader.push(event, Some(at));
        self.thread.push(event);
    }

    fn take_changed(&mut self) -> Vec<SpanUpdate> {
        self.reader.take_changed()
    }

    /// An agent that paused without an interrupt, as AgentOS does, reads the decision from a tool message.
    fn take_answers(&mut self, answers: Vec<Answered>) {
        for answered in answers.iter().filter(|answered| answered.attribute("interrupt_id").is_null()) {
            let decided = &answered.decided;
            let verdict = json!({"accepted": decided.verdict == Verdict::Approve, "note": decided.reason});
            self.thread.answer(answered.attribute("tool_call_id"), &text_of(decided.output().unwrap_or(&verdict)));
        }
        self.answers = answers;
    }

    fn request(&self, leg: u32) -> Result<RequestBuilder, Stop> {
        let mut resume = Vec::new();
        for answered in &self.answers {
            answered.arguments()?;
            let Answered { span, decided } = answered;
            let id = answered.attribute("interrupt_id");
            if !id.is_null() {
                let pause = span.pause.clone().unwrap_or_default();
                resume.push(resume_entry(id, &pause, decided.verdict, decided.reason.as_deref(), decided.output()));
            }
        }
        let mut body = json!({
            "threadId": self.run.request.conversation_id,
            "runId": format!("{}-{leg}", self.run.turn_id),
            "messages": self.thread.messages(),
            "state": self.reader.state.as_ref().unwrap_or(&json!({})),
            "tools": [],
            "context": [],
            "forwardedProps": {},
        });
        if !resume.is_empty() {
            body["resume"] = resume.into();
        }
        Ok(http::post(self.endpoint).map_err(Stop::failed)?.json(&body))
    }

    fn remember(&self, after: &mut Context) {
        after.state.conversation = self.reader.state.as_ref().and_then(Value::as_object).cloned().unwrap_or_default();
        after.thread = self.thread.clone().closed();
    }
}
