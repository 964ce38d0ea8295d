//! Langfuse's attributes, from its SDKs or from anyone who writes for it.

use trace::{SpanUpdate, Status};

use super::{
    super::{contents, time, usage},
    Raw, content, fill, json_content, take_type,
};
use crate::json::{self, Loose};

pub fn read(raw: &Raw, update: &mut SpanUpdate) {
    if !raw.has_prefix("langfuse.") {
        return;
    }
    let text = |names: &[&str]| raw.get(names).text();
    let model = text(&["langfuse.observation.model.name"]);
    if let Some(name) = text(&["langfuse.observation.type"]).or(model.as_ref().map(|_| "generation".into())) {
        // Its processor also passes on other libraries' spans, as plain ones.
        if name != "span" || !raw.has_prefix("gen_ai.") {
            take_type(raw, update, &name);
        }
    }
    fill(&mut update.model, || model);
    fill(&mut update.usage, || {
        usage::read(&content(raw, &["langfuse.observation.usage_details"])?, update.model.as_deref())
    });
    fill(&mut update.cost_usd, || {
        let costs = content(raw, &["langfuse.observation.cost_details"])?;
        let sum = || costs.as_object()?.values().filter_map(Loose::number).reduce(|sum, cost| sum + cost);
        costs.field(&["total", "total_cost"]).number().or_else(sum)
    });
    fill(&mut update.ttft_ms, || {
        let first_token_at = json::time(&json_content(raw, &["langfuse.observation.completion_start_time"])?)?;
        Some(first_token_at.ms_since(time(raw.start_ns)))
    });
    fill(&mut update.environment, || text(&["langfuse.environment"]));
    fill(&mut update.root, || raw.get(&["langfuse.internal.as_root"]).as_bool());
    if raw.get(&["langfuse.observation.level"]) == "ERROR" {
        update.status = Some(Status::Error);
        update.error = text(&["langfuse.observation.status_message"]);
    }
    let side = |own: &str, traces: &str| {
        json_content(raw, &[own]).or_else(|| json_content(raw, &[traces]).filter(|_| !raw.has_parent()))
    };
    contents::fill(
        update,
        || side("langfuse.observation.input", "langfuse.trace.input"),
        || side("langfuse.observation.output", "langfuse.trace.output"),
    );
}
