//! Work that has no events of its own, and is known only from a run's closing figures.

use serde_json::{Value, json};
use trace::{Kind, Status, Usage};

use super::{Reader, Run, usage};
use crate::json::Loose;

fn counts(usage: &mut Usage) -> [&mut Option<u64>; 5] {
    let Usage { input_tokens, output_tokens, cached_tokens, cache_write_tokens, reasoning_tokens } = usage;
    [input_tokens, output_tokens, cached_tokens, cache_write_tokens, reasoning_tokens]
}

/// Takes what they have in common from both.
fn cancel_out(one: &mut Usage, other: &mut Usage) {
    for pair in counts(one).into_iter().zip(counts(other)) {
        if let (Some(one), Some(other)) = pair {
            let common = (*one).min(*other);
            (*one, *other) = (*one - common, *other - common);
        }
    }
}

fn has_tokens(usage: &Usage) -> bool {
    usage.input_tokens > Some(0) || usage.output_tokens > Some(0)
}

impl Reader {
    /// Adds a call for each model in `metrics.details` that used more than the run's own calls show.
    pub(super) fn add_unstreamed_calls(&mut self, run: &mut Run, event: &Value) {
        let mut totals: Vec<(&str, Option<String>, Usage)> = Vec::new();
        for (role, models) in event["metrics"]["details"].as_object().into_iter().flatten() {
            totals.extend(models.items().iter().map(|model| (role.as_str(), model["id"].text(), usage(model))));
        }
        totals.retain(|(.., used)| has_tokens(used));
        totals.sort_by_key(|&(role, ..)| role != "model");
        // The run's own span has these figures, and they count unless a span below it has some.
        if run.calls.is_empty() && totals.len() == 1 && !run.is_silent && event["member_responses"].items().is_empty() {
            return;
        }
        let mut shown = Vec::new();
        for &call in &run.calls {
            // The events of a fallback's call name the model that failed.
            if let Some(("model", fallback, _)) = totals.first()
                && totals.iter().all(|(_, model, _)| *model != self.drafts.get(call).model)
            {
                let span = self.drafts.edit(call);
                (span.name, span.model) = (fallback.clone(), fallback.clone());
            }
            shown.push((self.drafts.get(call).model.clone(), self.drafts.get(call).usage.unwrap_or_default()));
        }
        for same_model_only in [true, false] {
            for (_, model, total) in &mut totals {
                for (_, used) in shown.iter_mut().filter(|(caller, _)| !same_model_only || *caller == *model) {
                    cancel_out(total, used);
                }
            }
        }
        for (role, model, rest) in totals.into_iter().filter(|(.., rest)| has_tokens(rest)) {
            let call = self.drafts.child(run.span, None, Kind::Llm, model.as_deref().unwrap_or("model"));
            let span = self.drafts.edit(call);
            (span.model, span.usage) = (model, Some(rest));
            span.note = Some(if role == "model" { "not streamed".into() } else { role.replace('_', " ") });
            self.drafts.end(call, Status::Ok, None);
            run.calls.push(call);
        }
    }

    /// Adds the members of a completed team that were not seen to end, as with `stream_member_events=False`.
    pub(super) fn add_silent_members(&mut self, team: &Value) {
        for member in team["member_responses"].items().iter().filter(|it| it["parent_run_id"] == team["run_id"]) {
            let Some(id) = member["run_id"].text() else { continue };
            let is_new = self.meet(&id, member);
            let Some(run) = self.runs.get_mut(&id).filter(|run| !self.drafts.status(run.span).is_finished()) else {
                continue;
            };
            run.is_silent = true;
            let mut ending = member.clone();
            ending["event"] = match member["status"].as_str() {
                Some("ERROR") => "RunError",
                Some("CANCELLED") => "RunCancelled",
                _ => "RunCompleted",
            }
            .into();
            self.push(&ending, None);
            // It worked for as long as its delegation lasted.
            let team_run = team["run_id"].as_str().and_then(|id| self.runs.get(id));
            if let Some(&delegation) = team_run.and_then(|run| run.delegated.get(&id)).filter(|_| is_new) {
                let times = (self.drafts.get(delegation).started_at, self.drafts.get(delegation).ended_at);
                for &at in self.runs[&id].calls.iter().chain([&self.runs[&id].span]) {
                    let span = self.drafts.edit(at);
                    (span.started_at, span.ended_at) = times;
                }
            }
        }
    }

    /// A silent member does send events once it is continued, so its paused call must be its own.
    pub(super) fn add_paused_members(&mut self, team: &Value) {
        for need in team["requirements"].items() {
            let Some(id) = need["member_run_id"].text() else { continue };
            let (agent_id, name) = (&need["member_agent_id"], &need["member_agent_name"]);
            self.meet(&id, &json!({"parent_run_id": team["run_id"], "agent_id": agent_id, "agent_name": name}));
        }
    }
}
