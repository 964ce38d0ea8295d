//! What OpenInference records of CrewAI beyond its own conventions.

use trace::SpanUpdate;

use super::{super::usage, Raw, content, fill};
use crate::json::Loose;

pub fn read(raw: &Raw, update: &mut SpanUpdate) {
    if !raw.scope.contains("crewai") && raw.get(&["crew_tasks"]).is_null() {
        return;
    }
    let output = content(raw, &["output.value"]).unwrap_or_default();
    if let Some(tasks) = content(raw, &["crew_tasks"]) {
        // The finished task has its inputs filled in.
        let first_task = output["tasks_output"].get(0).unwrap_or(&tasks[0]);
        update.input = first_task["description"].present().cloned();
        update.usage = usage::read(&output["token_usage"], None);
        update.folded = Some(false);
        // A crew with no name is called after an id that is new in each run.
        update.name = raw.get(&["crew_id"]).as_str().map(|id| raw.name.replace(&format!("_{id}"), ""));
    } else if raw.get(&["openinference.span.kind"]) == "AGENT" {
        fill(&mut update.agent, || raw.get(&["graph.node.id"]).text().or_else(|| output["agent"].text()));
        update.input = output["description"].present().cloned();
    }
}
