//! Agno's tool calls, their confirmations, and the reasoning steps that are made of them.

use serde_json::{Value, json};
use trace::{GivenOutput, Image, Kind, Status, text_of};

use super::{Reader, Run, event_name, is_top_level, requirements};
use crate::json::{self, Loose};

const MOST_PARALLEL: usize = 64;

/// A think or analyze call's arguments, or a reasoning step, with the names that cards read.
fn reasoning(step: &Value) -> Value {
    let mut step = json!({
        "title": step["title"],
        "action": step["action"],
        "reasoning": step.field(&["reasoning", "thought", "analysis"]),
        "result": step["result"],
        "next_action": step["next_action"],
        "confidence": step["confidence"],
    });
    step.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
    step
}

fn image(image: &Value) -> Option<Image> {
    let mime_type = image["mime_type"].text().or_else(|| Some(format!("image/{}", image["format"].text()?)));
    Some(Image { mime_type: mime_type.unwrap_or_else(|| "image/png".into()), data: image["content"].text()? })
}

impl Reader {
    /// The call that an event is about. Some models give every call of a run the same id, even parallel ones.
    fn known_call(&self, calls: &[usize], tool: &Value, is_ending: bool) -> Option<usize> {
        let recent = || calls[calls.len().saturating_sub(MOST_PARALLEL)..].iter().copied();
        let open = || recent().filter(|&at| !self.drafts.status(at).is_finished());
        let is_same = |&at: &usize| {
            let span = self.drafts.get(at);
            (span.kind == Some(Kind::Reasoning) || tool["tool_name"].text().is_none_or(|it| span.name == Some(it)))
                && span.input.as_ref().zip(tool["tool_args"].present()).is_none_or(|(known, given)| known == given)
        };
        // An error is reported again after its result, and a person may edit a paused call's arguments.
        let ended = || recent().rfind(is_same).filter(|_| !tool["result"].is_null());
        let edited = || open().find(|&at| is_ending || self.drafts.status(at) == Status::Paused);
        open().find(is_same).or_else(ended).or_else(edited)
    }

    fn tool_span(&mut self, run: &mut Run, run_id: &Value, tool: &Value, is_ending: bool) -> usize {
        let name = tool["tool_name"].text().unwrap_or_else(|| "tool".into());
        let id = format!("{}.{}", text_of(run_id), tool["tool_call_id"].text().unwrap_or_else(|| name.clone()));
        if let Some(at) = self.known_call(self.drafts.repeats(run.span, &id), tool, is_ending) {
            return at;
        }
        let kind = match name.as_str() {
            "think" | "analyze" => Kind::Reasoning,
            "search_knowledge_base" | "search_knowledge" => Kind::Knowledge,
            _ => Kind::Tool,
        };
        let at = self.drafts.repeat(run.span, &id, kind, &name);
        let span = self.drafts.edit(at);
        span.attributes = json!({"tool_call_id": tool["tool_call_id"]}).as_object().cloned();
        if kind == Kind::Reasoning {
            span.name = tool["tool_args"]["title"].text().or(Some(name));
            span.output = Some(reasoning(&tool["tool_args"]));
            run.reasoning = Some(at);
        } else if name.starts_with("delegate_task") {
            run.delegations.push(at);
        }
        at
    }

    pub(super) fn tool_event(&mut self, run: &mut Run, event: &Value) {
        let tool = &event["tool"];
        let at = self.tool_span(run, &event["run_id"], tool, event_name(event) != "ToolCallStarted");
        let (status, now) = (self.drafts.status(at), self.drafts.now());
        let span = self.drafts.edit(at);
        span.input = tool["tool_args"].present().cloned().or(span.input.take());
        if event_name(event) == "ToolCallStarted" {
            if status == Status::Paused || tool["confirmed"] == true {
                (span.status, span.note) = (Some(Status::Running), Some("confirmed".into()));
            }
            return;
        }
        let failed = tool["tool_call_error"] == true || event_name(event) == "ToolCallError";
        if !failed && span.kind != Some(Kind::Reasoning) {
            span.output = tool["result"].present().map(json::unpacked);
        }
        let images: Vec<Image> = event["images"].items().iter().filter_map(image).collect();
        span.images = (!images.is_empty()).then_some(images).or(span.images.take());
        // Parallel calls are reported together, so only the tool's own figure says when each ended.
        let is_delegation = span.name.as_ref().is_some_and(|name| name.starts_with("delegate_task"));
        let duration = tool["metrics"]["duration"].number().filter(|_| !is_delegation && span.note.is_none());
        let ended_at = span.started_at.zip(duration).map(|(start, seconds)| start.plus_ms(seconds * 1e3)).or(now);
        let error = event["error"].text().or(tool["result"].text()).filter(|_| failed);
        self.drafts.end(at, if failed { Status::Error } else { Status::Ok }, error);
        self.drafts.edit(at).ended_at = ended_at;
        run.delegations.retain(|&open| open != at);
        run.delegated.extend(tool["child_run_id"].text().map(|id| (id, at)));
    }

    pub(super) fn reasoning_step(&mut self, run: &mut Run, step: &Value) {
        let title = step["title"].text().unwrap_or_else(|| "Reasoning".into());
        let repeated = run.reasoning.take().filter(|&at| self.drafts.get(at).name.as_ref() == Some(&title));
        let at = repeated.unwrap_or_else(|| self.drafts.child(run.span, None, Kind::Reasoning, &title));
        self.drafts.edit(at).output = Some(if step.is_object() { reasoning(step) } else { step.clone() });
        self.drafts.end(at, Status::Ok, None);
    }

    pub(super) fn pause(&mut self, run: &mut Run, event: &Value) {
        let required =
            event["requirements"].items().iter().map(|need| (&need["tool_execution"], &need["member_run_id"]));
        for (tool, member_id) in required.chain(event["tools"].items().iter().map(|tool| (tool, &Value::Null))) {
            let Some(arguments) = requirements::waiting_arguments(tool) else { continue };
            let is_in_team =
                !is_top_level(event) || event["event"].as_str().is_some_and(|name| name.starts_with("Team"));
            let pause = requirements::pause(tool, is_in_team);
            let is_paused = |at: usize| {
                let id = self.drafts.get(at).attributes.as_ref().and_then(|attributes| attributes.get("tool_call_id"));
                self.drafts.status(at) == Status::Paused && id == tool.get("tool_call_id")
            };
            if self.drafts.unfinished(run.span).into_iter().any(is_paused) {
                continue;
            }
            let mut member = member_id.as_str().and_then(|id| self.runs.remove_entry(id));
            let (owner, owner_id) =
                member.as_mut().map_or((&mut *run, &event["run_id"]), |(_, member)| (member, member_id));
            let at = self.tool_span(owner, owner_id, tool, false);
            let span = self.drafts.edit(at);
            span.status = Some(Status::Paused);
            span.input = arguments.present().cloned();
            span.pause = Some(Box::new(pause));
            owner.paused.push(at);
            self.runs.extend(member);
        }
    }

    /// A call that was turned down gets no event: the run just goes on. Nor does one that only asked for an answer.
    pub(super) fn reject_paused(&mut self, run: &mut Run) {
        for at in run.paused.drain(..) {
            if self.drafts.status(at) != Status::Paused {
                continue;
            }
            let span = self.drafts.get(at);
            let asks_for_result = span.pause.as_ref().is_some_and(|pause| pause.output == GivenOutput::Required);
            if asks_for_result || span.name.as_deref() == Some(requirements::ASKS_FOR_VALUES) {
                self.drafts.end(at, Status::Ok, None);
            } else {
                self.drafts.edit(at).note = Some("rejected".into());
                self.drafts.end(at, Status::Cancelled, None);
            }
        }
    }
}
