//! An agent or a team of Agno's AgentOS, which keeps the session's history and state itself.

use formats::sources::agno::{self, Answer, Reader};
use reqwest::RequestBuilder;
use serde_json::Value;
use trace::{SpanUpdate, Time, text_of};

use super::dialogue::{Answered, Dialogue, target};
use crate::{
    agent::run::{Run, Stop},
    config::Endpoint,
    http,
    journal::Context,
};

pub struct Agno<'a> {
    run: &'a Run,
    endpoint: &'a Endpoint,
    reader: Reader,
    /// The event of the top-level run's latest pause, or else its first event.
    run_event: Value,
    answers: Vec<Answered>,
}

impl<'a> Agno<'a> {
    pub fn new(run: &'a Run, endpoint: &'a Endpoint) -> Self {
        let reader =
            Reader::live(target(run), &run.request.conversation_id, run.before.state.conversation.clone().into());
        Self { run, endpoint, reader, run_event: Value::Null, answers: Vec::new() }
    }

    fn post(&self, path: &str) -> Result<RequestBuilder, Stop> {
        let base = self.endpoint.url.trim_end_matches('/').trim_end_matches("/runs");
        http::post(&Endpoint { url: format!("{base}{path}"), ..self.endpoint.clone() }).map_err(Stop::failed)
    }

    fn post_to_run(&self, action: &str) -> Result<RequestBuilder, Stop> {
        self.post(&format!("/runs/{}/{action}", text_of(&self.run_event["run_id"])))
    }

    /// The name and the value of the form field that carries the decisions.
    fn answered_field(&self) -> Result<(&'static str, String), Stop> {
        let is_team = self.run_event["event"].as_str().is_some_and(|name| name.starts_with("Team"));
        let field = if is_team { "requirements" } else { "tools" };
        let mut items = self.run_event[field].clone();
        let mut unused: Vec<&Answered> = self.answers.iter().collect();
        for item in items.as_array_mut().into_iter().flatten() {
            let tool = if is_team { &item["tool_execution"] } else { &*item };
            let Some(answered) = take_answer_for(tool, &mut unused) else { continue };
            let Answered { decided, .. } = answered;
            let arguments = answered.arguments()?;
            let answer = Answer {
                verdict: decided.verdict,
                reason: decided.reason.as_deref(),
                arguments: &arguments,
                output: decided.output(),
            };
            if is_team {
                // Stopping the run is the only way left to keep that tool from running.
                agno::answer_requirement(item, &answer).map_err(|_| Stop::Cancelled)?;
            } else {
                agno::answer_tool(item, &answer);
            }
        }
        Ok((field, items.to_string()))
    }
}

/// Some models give parallel calls the same id, so the arguments decide among those.
fn take_answer_for<'a>(tool: &Value, unused: &mut Vec<&'a Answered>) -> Option<&'a Answered> {
    let shown = agno::waiting_arguments(tool)?;
    let has_id = |answered: &&Answered| *answered.attribute("tool_call_id") == tool["tool_call_id"];
    let is_same =
        |answered: &&Answered| has_id(answered) && answered.span.input.as_ref().unwrap_or(&Value::Null) == &shown;
    let at = unused.iter().position(is_same).or_else(|| unused.iter().position(has_id))?;
    Some(unused.remove(at))
}

impl Dialogue for Agno<'_> {
    fn push(&mut self, event: &Value, at: Time) {
        self.reader.push(event, Some(at));
        if agno::is_top_level(event) && (self.run_event.is_null() || agno::event_name(event) == "RunPaused") {
            self.run_event = event.clone();
            self.run.state().stop_notice = self.post_to_run("cancel").ok();
        }
    }

    fn take_changed(&mut self) -> Vec<SpanUpdate> {
        self.reader.take_changed()
    }

    fn take_answers(&mut self, answers: Vec<Answered>) {
        self.answers = answers;
    }

    fn request(&self, _leg: u32) -> Result<RequestBuilder, Stop> {
        let request = &self.run.request;
        let mut form = vec![("session_id", request.conversation_id.clone()), ("stream", "true".into())];
        form.extend(request.user_id.clone().map(|user| ("user_id", user)));
        if self.answers.is_empty() {
            form.push(("message", request.user_text()));
            return Ok(self.post("/runs")?.form(&form));
        }
        form.push(self.answered_field()?);
        Ok(self.post_to_run("continue")?.form(&form))
    }

    fn remember(&self, after: &mut Context) {
        let state = self.reader.state(&self.run.request.conversation_id);
        after.state.conversation = state.as_object().cloned().unwrap_or_default();
    }
}
