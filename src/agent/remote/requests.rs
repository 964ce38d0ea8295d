//! The request that starts a leg: a new message, or the answers to a pause.

use serde_json::{Value, json};
use trace::{Decision, SpanUpdate, Verdict, chat, text_of};

use super::Session;
use crate::{
    agent::{run::Stop, tools::request_to, unmask::unmask},
    config::Protocol,
};

impl Session<'_> {
    pub(super) fn post(&self, path: &str) -> Result<reqwest::RequestBuilder, Stop> {
        let mut endpoint = self.remote.endpoint.clone();
        if self.remote.protocol == Protocol::Agno {
            endpoint.url = format!("{}{path}", endpoint.url.trim_end_matches('/').trim_end_matches("/runs"));
        }
        Ok(request_to(&self.run.agents.http().map_err(Stop::Failed)?, &endpoint).header("accept", "text/event-stream"))
    }

    pub(super) fn agno_request(&self, decisions: &[(SpanUpdate, Decision)]) -> Result<reqwest::RequestBuilder, Stop> {
        let request = &self.run.request;
        let mut form = vec![("session_id", request.conversation_id.clone()), ("stream", "true".into())];
        form.extend(request.user_id.clone().map(|user| ("user_id", user)));
        if decisions.is_empty() {
            form.push(("message", request.user_text()));
            return Ok(self.post("/runs")?.form(&form));
        }
        let is_team = self.is_team();
        let field = if is_team { "requirements" } else { "tools" };
        let mut answers = self.run_event[field].clone();
        for answer in answers.as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut) {
            let tool = if is_team {
                answer.get_mut("tool_execution").and_then(Value::as_object_mut)
            } else {
                Some(&mut *answer)
            };
            let Some(tool) = tool else { continue };
            let Some((_, decision)) =
                decisions.iter().find(|(span, _)| attribute(span, "tool_call_id") == tool.get("tool_call_id"))
            else {
                continue;
            };
            let verdict = [json!(decision.decision == Verdict::Approve), json!(decision.reason)];
            tool.extend(["confirmed".into(), "confirmation_note".into()].into_iter().zip(verdict.clone()));
            if let Some(edited) = &decision.input {
                let asked = tool.get("tool_args").unwrap_or(&Value::Null);
                let whole = unmask(edited, asked, &self.run.agents.live.rules().redactor).map_err(Stop::Failed)?;
                tool.insert("tool_args".into(), whole);
            }
            if is_team {
                answer.extend(["confirmation".into(), "confirmation_note".into()].into_iter().zip(verdict));
            }
        }
        form.push((field, answers.to_string()));
        Ok(self.post(&format!("/runs/{}/continue", text_of(&self.run_event["run_id"])))?.form(&form))
    }

    pub(super) fn ag_ui_request(
        &self,
        leg: u32,
        decisions: &[(SpanUpdate, Decision)],
        state: &Value,
    ) -> Result<reqwest::RequestBuilder, Stop> {
        let (run, mut resume) = (self.run, Vec::new());
        let spoken = |message: &&Value| {
            (message["role"] == "user" || message["role"] == "assistant") && !chat::text(message).is_empty()
        };
        let history = run.after.lock().history.clone();
        let mut messages: Vec<Value> =
            history.iter().filter(spoken).map(|m| json!({"role": m["role"], "content": chat::text(m)})).collect();
        for (span, decision) in decisions {
            let (call_id, approved) = (attribute(span, "tool_call_id"), decision.decision == Verdict::Approve);
            if let Some(id) = attribute(span, "interrupt_id") {
                resume.push(json!({"interruptId": id, "status": "resolved", "payload": {"approved": approved, "reason": decision.reason}}));
                continue;
            }
            let function = json!({"name": span.name, "arguments": span.input.as_ref().map_or("{}".into(), text_of)});
            let answer = json!({"accepted": approved, "note": decision.reason}).to_string();
            let at = messages.iter().position(|message| message["role"] == "tool").unwrap_or(messages.len());
            messages.insert(
                at,
                json!({"role": "assistant", "toolCalls": [{"id": call_id, "type": "function", "function": function}]}),
            );
            messages.push(json!({"role": "tool", "toolCallId": call_id, "content": answer}));
        }
        messages
            .iter_mut()
            .enumerate()
            .for_each(|(index, message)| message["id"] = format!("{}-{index}", run.request.conversation_id).into());
        let mut body = json!({
            "threadId": run.request.conversation_id, "runId": format!("{}-{leg}", run.turn_id), "messages": messages,
            "state": state, "tools": [], "context": [], "forwardedProps": {},
        });
        if !resume.is_empty() {
            body["resume"] = resume.into();
        }
        Ok(self.post("")?.json(&body))
    }
}

fn attribute<'a>(span: &'a SpanUpdate, name: &str) -> Option<&'a Value> {
    span.attributes.as_ref()?.get(name)
}
