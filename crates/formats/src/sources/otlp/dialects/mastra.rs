//! What Mastra adds to the GenAI conventions.

use trace::SpanUpdate;

use super::{super::contents, Raw, content, fill};

const PLUMBING: [&str; 6] =
    ["model_step", "model_chunk", "model_generation", "processor_run", "memory_operation", "workflow_conditional_eval"];

pub fn read(raw: &Raw, update: &mut SpanUpdate) {
    if !raw.has_prefix("mastra.") {
        return;
    }
    let span_type = raw.get(&["mastra.span.type"]).as_str().unwrap_or("agent_run");
    fill(&mut update.folded, || (update.kind.is_none() && PLUMBING.contains(&span_type)).then_some(true));
    let side = |side: &str| content(raw, &[&format!("mastra.{span_type}.{side}")]);
    contents::fill(update, || side("input"), || side("output"));
}
